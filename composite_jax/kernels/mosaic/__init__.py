"""Pallas kernels for Mosaic GPU, in the subset that every architecture has: no TMA, tensor cores or atomics."""
