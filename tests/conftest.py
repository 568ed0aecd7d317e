import os
import tempfile

# Set before JAX or TFDS is imported, and inherited by the commands that tests start.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["COMPOSITE_JAX_CACHE"] = (_cache := tempfile.TemporaryDirectory()).name
os.environ["NO_PROXY"] = "127.0.0.1"
# Compiling takes most of the time. Many tests train the same tiny network, so all workers share what they compile.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{_cache.name}/compiled")
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")

import hypothesis
import pytest

import composite_jax as cj
from tests import support

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
hypothesis.settings.load_profile("seeded")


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


@pytest.fixture(scope="session")
def segmenter(tmp_path_factory):
    """Trained on the upper and lower halves, which are labelled 700 and 3."""
    pack = support.write_pack(tmp_path_factory.mktemp("halves"), parts=lambda points, _: 3 + 697 * (points[..., 2] > 0))
    run = cj.train(support.tiny_config(pack), tmp_path_factory.mktemp("segmenter"), support.TINY)
    return cj.load(run.workdir, support.TINY)
