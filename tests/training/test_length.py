import jax
import numpy as np
import pytest

import composite_jax as cj
from composite_jax.data.loading import DataRequest, load_dataset
from composite_jax.data.preprocess import Preprocessor
from composite_jax.data.resolution import FEWEST, needed_points
from composite_jax.training.length import adaptive_fall, decided_length
from tests.support import TINY, records, tiny_config, write_pack


def length(errors):
    fall = adaptive_fall(0, 50)

    def step(state, error):
        factor, state = fall.update(1.0, state, error=error)
        return state, factor

    state, factors = jax.lax.scan(step, fall.init(None), np.float32(errors))
    last = decided_length(state)
    assert factors[0] == 1 and 0 < factors[last - 1] < 0.05 and factors[last] == 0
    return last


def test_training_lasts_for_as_long_as_it_pays():
    steps = np.arange(30_000)
    learnt, stuck, improving = (
        length(0.9 * np.exp(-steps / pace) + floor) for pace, floor in ((15, 0), (15, 0.3), (2000, 0.1))
    )
    assert learnt <= 150 < stuck < 1500 and improving > 6000


@pytest.mark.slow
def test_an_open_length_ends_and_is_not_trained_again(pack, tmp_path):
    config = tiny_config(pack, train__epochs=0, train__schedule="adaptive", train__min_steps_per_epoch=20)
    results = cj.train(config, tmp_path, TINY).results
    epochs = records(tmp_path)
    assert results["none"]["accuracy"] == 1 and len(epochs) < 12
    assert cj.train(config, tmp_path, TINY).results == results and records(tmp_path) == epochs


@pytest.mark.parametrize(("stripes", "more"), [(1, False), (12, True)])
def test_fine_segments_get_more_points(tmp_path, stripes, more):
    pack = write_pack(
        tmp_path, sizes=[("train", 3)], count=1024, parts=lambda p, _: np.int32(stripes * (p[..., 0] + 2))
    )
    dataset = load_dataset(DataRequest("custom", str(pack), Preprocessor(1024, "auto")))
    assert (needed_points(dataset.select(np.ones(3, bool))) > FEWEST) == more
