import ast
import graphlib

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
