"""Comparing shapes with each other, without training."""
