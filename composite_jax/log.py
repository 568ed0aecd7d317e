"""The package's logger. Libraries that log through absl keep their own level."""

import logging

logger = logging.getLogger("composite_jax")
