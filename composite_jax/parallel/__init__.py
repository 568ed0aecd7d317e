"""Spreading work over cores, devices and processes."""
