"""A command replaces only what it wrote itself, and never leaves half of it."""

import shutil

import pytest

import composite_jax as cj
from composite_jax.inference.predictor import Predictor
from tests.data import writers as w
from tests.support import CLASSES, TINY, blob, command, load, tiny_config

USERS_FILES = {
    "labels.csv": "file,label\nball/0.xyz,ball\n",
    "checked.csv": "file,label,probability\nball/0.xyz,ball,certain\n",
    "broken.step": "ISO-10303-21;\n",
    "first.stl": w.stl(),
    "notes": "Mine.\n",
    "cloud.npz": b"PK not ours",
}


@pytest.fixture
def tree(tmp_path):
    for name, axes in CLASSES.items():
        for seed in range(2):
            w.write(tmp_path / "tree" / name / f"{seed}.xyz", w.rows(blob(seed, 96, axes)))
    return tmp_path / "tree"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("name", USERS_FILES)
@pytest.mark.parametrize("action", ["predict", "embed", "duplicates", "export"])
def test_a_users_file_at_the_output_is_refused_by_name(model, tree, action, name, capsys):
    file = w.write(tree / name, USERS_FILES[name])
    before = contents(tree)
    assert command(action, *[tree] * (action != "export"), "--output", file, model=model) == 1
    assert str(file) in capsys.readouterr().err.splitlines()[-1] and contents(tree) == before


def test_a_users_file_beside_an_export_is_kept(model, tmp_path):
    description = w.write(tmp_path / "model.json", '{"mine": 1}')
    assert command("export", "--output", tmp_path / "model", model=model) == 1
    assert contents(tmp_path) == {description: b'{"mine": 1}'}


def test_a_name_that_promises_another_format_is_refused(model, tmp_path, capsys):
    assert command("export", "--output", tmp_path / "model.onnx", model=model) == 1
    assert "model.jax" in capsys.readouterr().err and not contents(tmp_path)


def test_an_earlier_output_is_replaced_unless_it_was_corrected(model, tree, tmp_path):
    output = tmp_path / "answers.csv"
    for shapes, rows in ((tree, 7), (tree / "rod", 3)):
        assert command("predict", shapes, "--output", output, model=model) == 0
        assert output.read_text().count("\n") == rows
    output.write_text(corrected := output.read_text().replace(",rod,", ",disc,", 1))
    assert command("predict", tree, "--output", output, model=model) == 1
    assert output.read_text() == corrected


def test_an_interrupted_command_keeps_the_earlier_output(model, tree, tmp_path, monkeypatch):
    def interrupted(self, clouds, head):
        yield next(whole(self, clouds, head))
        raise KeyboardInterrupt

    assert command("predict", tree, "--output", tmp_path / "answers.csv", model=model) == 0
    before, whole = contents(tmp_path), Predictor.predict_each
    monkeypatch.setattr(Predictor, "predict_each", interrupted)
    assert command("predict", tree, "--output", tmp_path / "answers.csv", model=model) == 130
    assert contents(tmp_path) == before


def test_outputs_and_runs_inside_the_data_are_not_data(run, model, segmenter, tree):
    before = load(tree)
    assert command("predict", tree / "rod", "--output", tree / "predictions.csv", model=model) == 0
    assert command("embed", tree, "--output", tree / "rod/vectors.npz", model=model) == 0
    assert command("predict", tree / "rod", "--output", tree / "coloured", model=segmenter) == 0
    shutil.copytree(run.workdir, tree / "runs/first")
    after = load(tree)
    assert (after.info, after.names, after.skipped) == (before.info, before.names, [])


@pytest.mark.parametrize("name", ["run.json", "config.json", "results.json", "report.html", "checkpoints/mine.txt"])
def test_a_users_file_in_the_workdir_is_refused_by_name(pack, tmp_path, name):
    file = w.write(tmp_path / name, '{"format_version": 1}')
    with pytest.raises(cj.InputError, match=f"would overwrite its {name.split('/')[0]}"):
        cj.train(tiny_config(pack), tmp_path, TINY)
    assert contents(tmp_path) == {file: b'{"format_version": 1}'}
