import json

import numpy as np
import pytest

import composite_jax as cj
from composite_jax.evaluation.damage import ADDED, KINDS, Damaged, _directions, _one_side, damage_names, damaged
from tests.support import TINY, blob, tiny_config, write_pack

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
def test_training_on_damage_helps_with_floors_clumps_and_few_points(tmp_path):
    def scores(damage):
        config = tiny_config(pack, augment__damage=damage, data__kept_points=256, train__epochs=20)
        run = cj.train(config, tmp_path / str(damage), TINY)
        found = cj.evaluate(run.workdir, None, "none", TINY, damage="floor,add_local,sparse")["none"]
        return found["accuracy"], np.mean([scores["accuracy"] for scores in found["damage"].values()])

    pack = write_pack(tmp_path / "pack", sizes=[("train", 240), ("test", 90)], count=256)
    (_, without), (clean, with_damage) = scores(0.0), scores(0.6)
    assert clean > 0.95 and with_damage > without + 0.05
