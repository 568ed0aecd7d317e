"""Mesh formats."""

from pathlib import Path

from composite_jax.data.shape import Shape


def read_off(path: Path) -> Shape:
    import trimesh

    mesh = trimesh.load_mesh(path, process=False)
    return Shape(mesh.vertices, mesh.faces)
