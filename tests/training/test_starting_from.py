import shutil

import pytest

import composite_jax as cj
from tests.support import CLASSES, TINY, records, tiny_config, write_pack


@pytest.mark.slow
def test_a_run_gains_a_class_and_keeps_what_it_knew(run, tmp_path):
    config = tiny_config(write_pack(tmp_path / "pack", 1, classes={"bar": (1, 0.1, 0.1)} | CLASSES), train__epochs=3)
    later, fresh = (cj.train(config, tmp_path / name, TINY, start) for name, start in (("a", run.workdir), ("b", None)))
    assert records(later.workdir)[0]["accuracy"] > records(fresh.workdir)[0]["accuracy"] + 0.15
    assert cj.load(later.workdir, TINY).class_names == ["bar", *CLASSES]


def test_changed_data_points_to_it_and_a_missing_run_is_named(run, tmp_path):
    config = tiny_config(write_pack(tmp_path / "pack", 1))
    with pytest.raises(cj.InputError, match="--from"):
        cj.train(config, shutil.copytree(run.workdir, tmp_path / "copy"), TINY)
    with pytest.raises(cj.InputError, match=r"no run in .*absent"):
        cj.train(config, tmp_path / "new", TINY, tmp_path / "absent")
