"""Commands that reproduce tables and timings. Run them from the checkout: `python -m experiments.NAME`."""
