"""Values per point, from training through prediction to the exported model."""

import jax
import numpy as np
import pytest

import composite_jax as cj
from composite_jax.inference.export import export
from tests.support import TINY, blob, tiny_config, write_pack


@pytest.mark.slow
def test_classes_that_differ_only_in_a_scalar(tmp_path):
    def heat(points, labels):
        return 500 * (points[..., 0] + 2 * labels[:, None] - 1)

    pack = write_pack(tmp_path / "pack", classes=dict.fromkeys(["cold", "hot"], (1, 0.7, 0.4)), heat=heat)
    run = cj.train(tiny_config(pack, data__scalars="heat", augment__rotation="so3"), tmp_path / "run", TINY)
    model, points = cj.load(run.workdir, TINY), np.stack([blob(9, 150)] * 2)
    heats = heat(points, np.arange(2)).astype(np.float32)
    chances = model.predict([cj.Shape(points[row], scalars={"heat": heats[row]}) for row in range(2)])
    assert run.results["none"]["accuracy"] == 1 and np.diag(chances).min() > 0.8
    export(model, tmp_path / "model.jax")
    artifact = jax.export.deserialize(bytearray((tmp_path / "model.jax").read_bytes()))
    np.testing.assert_allclose(artifact.call(np.dstack([points, heats])), chances, atol=1e-4)
    with pytest.raises(cj.InputError, match="lacks the per-point values 'heat'"):
        model.predict(points)
