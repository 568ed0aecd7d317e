"""Scoring a trained run, and its report."""
