import json
import re

import pytest

from composite_jax.config import flatten, make_config
from tests.support import ROOT, python


def test_every_setting_is_documented():
    page = (ROOT / "docs/configs.md").read_text()
    assert [key for key in flatten(make_config({})) if f"`{key}`" not in page] == []


def test_links_between_pages_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [page.parent / link for page in pages for link in re.findall(r"\]\(([^):#]+)[#)]", page.read_text())]
    assert links and [link for link in links if not link.exists()] == []


@pytest.mark.slow
@pytest.mark.parametrize("notebook", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_run(notebook):
    cells = [
        "".join(cell["source"]) for cell in json.loads(notebook.read_text())["cells"] if cell["cell_type"] == "code"
    ]
    result = python("-c", "\n".join(cells), MPLBACKEND="Agg")
    assert result.returncode == 0, result.stderr
