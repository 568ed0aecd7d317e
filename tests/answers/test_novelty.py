import jax
import numpy as np
import pytest
import trimesh

import composite_jax as cj
from composite_jax.evaluation.damage import damaged
from composite_jax.inference.export import export
from tests.support import CLASSES, ROOT, TINY, blob, command, rotation, table, tiny_config, write_pack

FAMILIAR = np.stack([blob([3, row], 96, list(CLASSES.values())[row % 3]) for row in range(60)])
STRANGE = np.stack([trimesh.sample.sample_surface(trimesh.creation.torus(1, 0.1), 96, seed=n)[0] for n in range(20)])


def test_rings_are_unknown_in_any_pose_and_familiar_shapes_mostly_are_not(model):
    assert (model.novelty(FAMILIAR) > 1).mean() < 0.15 and (model.novelty(STRANGE) > 1).mean() > 0.8
    np.testing.assert_allclose(model.novelty(FAMILIAR[:6] @ rotation(0)), model.novelty(FAMILIAR[:6]), rtol=0.02)


def test_predict_and_the_export_say_so_too(model, tmp_path, capsys):
    clouds = np.float32([FAMILIAR[model.novelty(FAMILIAR).argmin()], STRANGE[model.novelty(STRANGE).argmax()]])
    for number, cloud in enumerate(clouds):
        np.save(tmp_path / str(number), cloud)
    command("predict", tmp_path, model=model)
    assert ["unknown" in row["note"] for row in table(capsys.readouterr().out)] == [False, True]
    export(model, tmp_path / "model", novelty=True)
    _, novelty = jax.export.deserialize(bytearray((tmp_path / "model").read_bytes())).call(clouds)
    np.testing.assert_allclose(novelty, model.novelty(clouds), rtol=0.02)


@pytest.mark.slow
def test_a_floor_makes_a_known_shape_unknown_only_to_a_run_that_never_met_damage(tmp_path):
    def flagged(damage):
        config = tiny_config(pack, augment__damage=damage, data__kept_points=256, train__epochs=10)
        model = cj.load(cj.train(config, tmp_path / str(damage), TINY).workdir, TINY)
        return [(model.novelty(clouds) > 1).mean() for clouds in (on_floors, rings)]

    pack = write_pack(tmp_path / "pack", sizes=[("train", 240), ("test", 3)], count=256)
    on_floors = [damaged("floor", blob([3, n], 256, list(CLASSES.values())[n % 3]), n).points for n in range(60)]
    rings = [trimesh.sample.sample_surface(trimesh.creation.torus(1, 0.1), 256, seed=n)[0] for n in range(20)]
    (without, _), (with_damage, of_rings) = flagged(0.0), flagged(0.6)
    assert without > 0.7 and with_damage < 0.3 and of_rings > 0.7


def test_an_older_run_says_how_to_gain_it():
    with pytest.raises(cj.InputError, match="Repeat its train command"):
        cj.load(ROOT / "tests/runs/format2_classifier", TINY).novelty(FAMILIAR)
