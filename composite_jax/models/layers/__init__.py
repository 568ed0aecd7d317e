"""Layers that the backbones and heads are built from."""
