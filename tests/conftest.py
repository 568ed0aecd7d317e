import os
import tempfile

# Set before JAX or TFDS is imported, and inherited by the commands that tests start.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["COMPOSITE_JAX_CACHE"] = (_cache := tempfile.TemporaryDirectory()).name
os.environ["NO_PROXY"] = "127.0.0.1"

import hypothesis
import jax
import pytest

import composite_jax as cj
from tests import support

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
hypothesis.settings.load_profile("seeded")
# Many tests train the same tiny network.
jax.config.update("jax_compilation_cache_dir", os.path.join(_cache.name, "compiled"))  # noqa: PTH118
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


@pytest.fixture(scope="session")
def reference():
    if not support.REFERENCE.is_dir():
        pytest.skip("the reference material (../shared or $COMPOSITE_JAX_REFERENCE) is absent")
    return support.REFERENCE


@pytest.fixture(scope="session")
def pack(tmp_path_factory):
    return support.write_pack(tmp_path_factory.mktemp("pack"))


@pytest.fixture(scope="session")
def run(pack, tmp_path_factory):
    return cj.train(support.tiny_config(pack), tmp_path_factory.mktemp("run"), support.TINY)


@pytest.fixture(scope="session")
def model(run):
    return cj.load(run.workdir, support.TINY)
