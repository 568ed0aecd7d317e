import jax
import numpy as np
import pytest

import composite_jax as cj
from composite_jax.inference.export import export
from tests.support import CLASSES, TINY, blob, tiny_config, write_pack

SIZES = {"small": (4, 3, 2), "large": (5, 3.75, 2.5), "rod": (1, 1.5, 5)}
LABELS = np.arange(30) % 3
CLOUDS = np.stack([blob([5, row], 96, list(SIZES.values())[label]) for row, label in enumerate(LABELS)])


@pytest.fixture(scope="module")
def sized(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sizes")
    return cj.load(
        cj.train(tiny_config(write_pack(folder / "pack", classes=SIZES)), folder / "run", TINY).workdir, TINY
    )


def test_size_tells_classes_of_one_form_apart(sized):
    assert (sized.predict(CLOUDS).argmax(1) == LABELS).mean() > 0.95
    assert (sized.predict(CLOUDS, "joint").argmax(1) == LABELS).mean() < 0.9


def test_other_units_are_noted_and_judged_by_form(sized):
    found = list(sized.predict_each(CLOUDS * 25.4))
    assert all("check-units" in one.notes for one in found)
    assert [one.probabilities.argmax() == 2 for one in found] == (LABELS == 2).tolist()
    assert not any("check-units" in one.notes for one in sized.predict_each(CLOUDS))
    np.testing.assert_allclose(sized.embed(CLOUDS * 25.4), sized.embed(CLOUDS), atol=1e-4)


@pytest.mark.slow
def test_the_export_knows_sizes(sized, tmp_path):
    export(sized, tmp_path / "model")
    exported = jax.export.deserialize(bytearray((tmp_path / "model").read_bytes())).call(CLOUDS[:6])
    np.testing.assert_allclose(exported, sized.predict(CLOUDS[:6]), atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("arbitrary", [False, True])
def test_size_stays_out_if_it_is_turned_off_or_arbitrary(tmp_path, arbitrary):
    pack = write_pack(tmp_path / "pack", classes=CLASSES if arbitrary else SIZES)
    arrays = dict(np.load(pack / "train.npz"))
    arrays["points"] *= np.exp(arbitrary * np.random.default_rng(0).normal(size=(36, 1, 1)))
    np.savez(pack / "train.npz", **arrays)
    model = cj.load(cj.train(tiny_config(pack, model__use_size=arbitrary), tmp_path / "run", TINY).workdir, TINY)
    np.testing.assert_allclose(model.predict(CLOUDS * 1.25), model.predict(CLOUDS), atol=1e-3)
