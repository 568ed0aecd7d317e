import json

import pytest

import composite_jax as cj
from composite_jax.config import bundled_configs, validate
from composite_jax.main import main
from tests.support import python, records


def test_help_lists_the_commands_without_importing_jax():
    result = python("-c", "import sys, composite_jax.main as m; m.main(['--help']); sys.exit('jax' in sys.modules)")
    assert result.returncode == 0 and "evaluate" in result.stdout and "modelnet40" in result.stdout


@pytest.mark.parametrize(
    ("name", "own", "other"), [("predict", "--head", "--rotation"), ("evaluate", "--rotation", "--head")]
)
def test_each_command_has_its_own_help(name, own, other, capsys):
    assert main([name, "--help"]) == 0
    page = capsys.readouterr().out
    assert own in page and other not in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "Unknown command 'trian'"),
        ("train", "required: --config"),
        ("--config=nothing", "Unknown config 'nothing'"),
        ("--config=some/where.py", "no config file"),
        ("--config=modelnet40:huge", "Unknown config variant 'huge'"),
        ("--config=demo --config.train.epoch=3", "epoch"),
        ("--config=demo --config.train.epochs=many", "many"),
        ("--config=demo --config.train.epochs=0", "train.epochs must be positive"),
        ("--config=demo --config.model.head_widths=(-4,)", "head_widths must hold positive integers"),
        ("--config=demo --config.seed=99999999999999999999", "seed must be below"),
        ("--config=demo --config.train.last_rate=-0.1", "last_rate must be finite and not negative"),
        ("--config=demo --config.augment.jitter=nan", "jitter must be finite"),
        ("--config=demo --config.data.task=regression", "Unknown data.task 'regression'"),
        ("--config=demo --config.data.task=segmentation", "labelled for classification"),
        ("--config=demo --config.augment.rotation=all", "Unknown rotation 'all'"),
        ("--config=demo --config.data.path=/no/where", "no data at /no/where"),
        ("--config=demo --rotation=so3", "rotation"),
        ("--config=demo stray", "no argument 'stray'"),
        ("--config=custom", "--config.data.path"),
        ("--config=demo --config.train.kernels=pallas", "Pallas kernels need"),
        ("--config=demo --cluster=127.0.0.1:1", "--processes=N"),
        ("--config=demo --process=0", "--cluster=slurm"),
        ("predict --workdir=run", "required: PATH"),
        ("duplicates .", "no shape files"),
        ("evaluate --workdir=/no/where", "not a run folder"),
    ],
)
def test_a_mistake_gives_one_line(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) == 1
    output = capsys.readouterr()
    assert message in output.err and output.err.count("\n") == 1 and not output.out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", bundled_configs())
def test_bundled_configs_load_by_name_from_anywhere(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = cj.load_config(f"configs/{name}.py:small")
    validate(config)
    assert config == cj.load_config(f"{name}:small") and config.name == f"{name}-small"


@pytest.mark.slow
def test_train_then_evaluate(pack, tmp_path):
    overrides = ["--config.train.epochs=1", "--config.model.invariant=", "--config.augment.scale=(0.9, 1.1)"]
    command = ["-m", "composite_jax.main"]
    trained = python(*command, *overrides, "--config", "demo", f"--config.data.path={pack}", f"--workdir={tmp_path}")
    assert trained.returncode == 0, trained.stderr
    assert trained.stdout.startswith("Test accuracy") and len(records(tmp_path)) == 1
    evaluated = python(*command, "evaluate", f"--workdir={tmp_path}")
    assert json.loads(evaluated.stdout) == json.loads((tmp_path / "results.json").read_text())
    with pytest.raises(cj.InputError, match="no rotation-invariant backbone"):
        cj.load(tmp_path).embed([])


@pytest.mark.slow
def test_the_demo_shows_the_papers_point(tmp_path):
    aligned, rotated = (result["heads"] for result in cj.train("demo", tmp_path).results.values())
    assert aligned["joint"]["accuracy"] > max(0.8, aligned["invariant"]["accuracy"])
    assert rotated["regular"]["accuracy"] + 0.1 < rotated["joint"]["accuracy"]
    assert rotated["invariant"]["accuracy"] == pytest.approx(aligned["invariant"]["accuracy"], abs=0.02)
