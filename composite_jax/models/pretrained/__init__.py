"""Weights that were published for PyTorch."""
