import json
import re
import shlex

import numpy as np
import pytest
import trimesh

from composite_jax import config
from composite_jax.data import loading
from composite_jax.data.sources import furniture
from composite_jax.main import main
from composite_jax.models import BACKBONES
from tests.support import CLASSES, ROOT, TINY, needs_reader, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = re.compile(r"^(?:composite-jax|python -m composite_jax\.main) (.*)", re.MULTILINE)


def test_every_setting_is_documented():
    page = (ROOT / "docs/configs.md").read_text()
    assert [key for key in config.flatten(config.make_config({})) if f"`{key}`" not in page] == []


def test_links_between_pages_lead_somewhere():
    links = [page.parent / link for page in PAGES for link in re.findall(r"\]\(([^):#]+)[#)]", page.read_text())]
    assert links and [link for link in links if not link.exists()] == []


def test_the_experiments_that_pages_name_exist():
    names = {name for page in PAGES for name in re.findall(r"-m experiments\.(\w+)", page.read_text())}
    assert names and [name for name in names if not (ROOT / f"experiments/{name}.py").exists()] == []


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """The files that examples speak of, with training cut to a few steps of tiny backbones, and no downloads."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COMPOSITE_JAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.delattr(loading, "download")
    monkeypatch.setattr(furniture, "_TRAIN_PER_CLASS", 10)
    monkeypatch.setattr(furniture, "_TEST_PER_CLASS", 2)
    whole, brief = config.make_config, {"train.epochs": 1, "train.min_steps_per_epoch": 1, "train.batch_size": 4}
    monkeypatch.setattr(config, "make_config", lambda settings, *variants: whole(settings | brief, *variants))
    for name, tiny in {"pointmlp_small": "tiny_regular", "ri_far": "tiny_invariant"}.items():
        monkeypatch.setitem(BACKBONES, name, TINY[tiny].clone)
    rng = np.random.default_rng(0)
    for name, sides in CLASSES.items():
        for file in [f"parts/{name}/0.stl", f"parts/{name}/1.stl", f"parts/{name}/2.stl", f"new_scans/{name}.stl"]:
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            trimesh.creation.box(sides * rng.uniform(0.8, 1.2, 3)).export(file)
    trimesh.creation.box((1, 2, 3)).export("new_part.stl")


@pytest.mark.slow
def test_the_examples_run(readers_folder):
    """Every `python` block, and our commands in every `bash` block. `sh` blocks need a cluster, data or hours."""
    ran = set()
    for page in PAGES:
        names = {"__name__": page.stem}
        for language, code in re.findall(r"^```(bash|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
            if language == "python":
                exec(compile(code, page, "exec"), names)
            for arguments in COMMAND.findall(code):
                assert main(shlex.split(arguments, comments=True)) == 0, f"{page.name}: {arguments}"
            ran.add(page.stem)
    assert {"README", "commands", "python", "your-data", "any-pose", "answers", "matching"} <= ran


@pytest.mark.slow
@pytest.mark.parametrize("notebook", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_run(notebook, tmp_path):
    cells = [cell for cell in json.loads(notebook.read_text())["cells"] if cell["cell_type"] == "code"]
    if notebook.stem == "which_part":
        needs_reader("any.step")
    result = python("-c", "\n".join("".join(cell["source"]) for cell in cells), MPLBACKEND="Agg", TMPDIR=str(tmp_path))
    assert result.returncode == 0, result.stderr
    assert any("image/png" in output.get("data", ()) for cell in cells for output in cell["outputs"])
