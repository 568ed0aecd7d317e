import ast
import graphlib
import re

from composite_jax.runs import layout
from tests.support import ROOT

PACKAGE = ROOT / "composite_jax"


def imports_by_part():
    """Each top-level module or package, with the others that it imports anywhere."""
    graph = {}
    for file in PACKAGE.rglob("*.py"):
        part = file.relative_to(PACKAGE).with_suffix("").parts[0]
        statements = [node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.ImportFrom)]
        paths = [f"{node.module}.{name.name}".split(".") for node in statements for name in node.names]
        graph.setdefault(part, set()).update({path[1] for path in paths if path[0] == "composite_jax"} - {part})
    return graph


def test_imports_go_one_way():
    graph = imports_by_part()
    graphlib.TopologicalSorter(graph).prepare()  # Raises on a cycle.
    assert {"models", "data"} <= graph["training"] and "training" not in graph["inference"]
    assert graph["geometry"] == {"errors", "kernels"} and "models" not in graph["data"]


def files_with(pattern):
    files = [file for file in PACKAGE.rglob("*.py") if re.search(pattern, file.read_text())]
    return {file.relative_to(PACKAGE).as_posix() for file in files}


def test_the_run_folders_names_stand_once():
    assert files_with("|".join(f'"{re.escape(name)}"' for name in layout.REPLACED)) == {"runs/layout.py"}


def test_only_entry_points_see_a_whole_config():
    entry_points = {"cli/parser.py", "cli/train.py", "training/train.py", "training/plan.py", "inference/trained.py"}
    assert files_with(r"\bConfigDict\b") == {"config.py", *entry_points}
