"""A config file for the real command, with backbones that compile quickly."""

from composite_jax.models import BACKBONES
from tests.support import TINY, tiny_config

BACKBONES.update({name: module.clone for name, module in TINY.items()})


def get_config():
    # Adam would magnify the rounding noise in gradients that are zero.
    return tiny_config("", train__optimizer="sgd", train__epochs=3, test__rotations="none", augment__rotation="so3")
