import json

import numpy as np
import pytest
import trimesh

import composite_jax as cj
from composite_jax.evaluation.damage import ADDED, KINDS, Damaged, _directions, _one_side, damage_names, damaged
from tests.support import CLASSES, TINY, blob, tiny_config, write_pack

BALL = blob(0, 1024, (1, 1, 1)).astype(float)
BALL /= np.linalg.norm(BALL, axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("kind", "kept", "added"),
    [
        ("far_strays", [1024] * 2, [3] * 2),
        ("near_strays", [1024] * 2, [31] * 2),
        ("holes", [718] * 2, [0] * 2),
        ("sparse", [300] * 2, [0] * 2),
        ("floor", [1024] * 2, [204] * 2),
        ("drop_global", [768, 256], [0] * 2),
        ("drop_local", [924, 524], [0] * 2),
        ("add_global", [1024] * 2, [10, 50]),
        ("add_local", [1024] * 2, [100, 500]),
    ],
)
def test_the_mildest_and_worst_levels_keep_and_add_their_numbers_of_points(kind, kept, added):
    for number, counts in zip((0, 4), zip(kept, added, strict=True), strict=True):
        points, rows = damaged(kind, BALL, number)
        assert ((rows != ADDED).sum(), (rows == ADDED).sum()) == counts
        np.testing.assert_array_equal(points[rows != ADDED], BALL[rows[rows != ADDED]])


def test_noise_has_its_deviation():
    deviations = [(damaged(kind, BALL, 4).points - BALL).std() for kind in ("noise", "jitter")]
    assert deviations == pytest.approx([0.02, 0.05], rel=0.05)


def test_one_side_is_what_an_eye_above_the_horizon_sees():
    for number in range(10):
        towards_eye = _directions(np.random.default_rng(number), 1)[0]
        towards_eye[2] = abs(towards_eye[2])
        facing, seen = BALL @ towards_eye, _one_side(np.random.default_rng(number), Damaged(BALL, np.arange(1024))).rows
        assert facing[seen].min() > 0.15 and set(np.flatnonzero(facing > 1 / 3)) <= set(seen)


def test_groups_are_spelled_out_and_unknown_kinds_refused():
    assert damage_names("noise, all") == ["noise", *(kind for kind in KINDS if kind != "noise")]
    assert len(damage_names("scans")) == 8 and len(damage_names(["modelnet_c"])) == 7
    with pytest.raises(cj.InputError, match="Unknown damage 'rust'"):
        damage_names("rust")


def test_evaluate_and_the_report_score_each_kind(run):
    scores = cj.evaluate(run.workdir, rotations="none", backbones=TINY, damage="scans")["none"]
    by_kind = json.loads(json.dumps(scores.pop("damage")))
    assert scores == run.results["none"] and by_kind["far_strays"]["heads"] == scores["heads"]
    assert by_kind["one_side"]["calibration_error"] != pytest.approx(scores["calibration_error"], abs=1e-3)
    assert min(kind["heads"]["joint"]["accuracy"] for kind in by_kind.values()) < scores["heads"]["joint"]["accuracy"]
    assert all(f"<th>{kind}</th>" in (run.workdir / "report.html").read_text() for kind in KINDS)


@pytest.mark.slow
def test_training_on_damage_helps_with_floors_clumps_and_few_points_and_keeps_them_known(tmp_path):
    def scores(damage):
        config = tiny_config(pack, augment__damage=damage, data__kept_points=256, train__epochs=20)
        run = cj.train(config, tmp_path / str(damage), TINY)
        found, model = (
            cj.evaluate(run.workdir, None, "none", TINY, damage="floor,add_local,sparse"),
            cj.load(run.workdir, TINY),
        )
        flagged = [(model.novelty(clouds) > 1).mean() for clouds in (on_floors, rings)]
        return (
            found["none"]["accuracy"],
            np.mean([kind["accuracy"] for kind in found["none"]["damage"].values()]),
            *flagged,
        )

    pack = write_pack(tmp_path / "pack", sizes=[("train", 240), ("test", 90)], count=256)
    on_floors = [damaged("floor", blob([3, n], 256, list(CLASSES.values())[n % 3]), n).points for n in range(60)]
    rings = [trimesh.sample.sample_surface(trimesh.creation.torus(1, 0.1), 256, seed=n)[0] for n in range(20)]
    _, without, floors_unknown_without, _ = scores(0.0)
    clean, with_damage, floors_unknown, rings_unknown = scores(0.6)
    assert clean > 0.95 and with_damage > without + 0.05
    assert floors_unknown_without > 0.7 and floors_unknown < 0.3 and rings_unknown > 0.7
