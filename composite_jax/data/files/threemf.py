"""3MF. trimesh leaves out parts of nested assemblies in silence, so the archive's XML is read here."""

import array
import functools
import urllib.parse
import zipfile
from collections.abc import Iterator
from typing import IO, NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np

from composite_jax.data.files.assemblies import Placement, assemble
from composite_jax.data.files.limits import check_assembly, check_size, check_unpacked
from composite_jax.data.files.opening import ShapeFile
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError

_MILLIMETRES = {"micron": 0.001, "millimeter": 1, "centimeter": 10, "inch": 25.4, "foot": 304.8, "meter": 1000}
_OTHER_MODEL = "http://schemas.microsoft.com/3dmanufacturing/production/2015/06}path"
_MOST_NESTING = 100

# The name of a model in the archive, and an object's number in it.
_Key = tuple[str, str]


class _Object(NamedTuple):
    """A mesh, and the objects within it with their matrices `[4, 4]`. Lengths are millimetres."""

    points: np.ndarray
    faces: np.ndarray
    components: list[tuple[_Key, np.ndarray]]


def read_3mf(file: ShapeFile) -> Shape:
    """Reads everything that the file builds as one mesh, in millimetres. Supports for printing are left out."""
    with zipfile.ZipFile(file.path) as archive:
        members = {_normal(member.filename): member for member in archive.infolist()}
        unpacked = sum(member.file_size for name, member in members.items() if name.endswith((".model", ".rels")))
        check_unpacked(unpacked, file.disk_bytes)
        check_size(unpacked)
        with archive.open(members["_rels/.rels"]) as stream:
            relations = ElementTree.parse(stream).getroot()
        root = next(_normal(r.attrib["Target"]) for r in relations if r.get("Type", "").endswith("/3dmodel"))
        objects: dict[_Key, _Object] = {}
        for name, member in members.items():
            if name.endswith(".model"):
                with archive.open(member) as stream:
                    objects |= _read_model(name, stream)
    build = (root, "build")
    check_assembly(*_size(objects, build), file.disk_bytes)
    return assemble(list(_placements(objects, build, np.eye(4))))


def _normal(name: str) -> str:
    return urllib.parse.unquote(name).lstrip("/").lower()


def _read_model(name: str, stream: IO[bytes]) -> dict[_Key, _Object]:
    """Returns the objects of one model. Its list of items to build counts as the object `build`."""
    objects, scale = {}, 1.0
    coordinates, indices, components = array.array("d"), array.array("q"), []
    # Element by element, because a tree of them takes ten times the text's size.
    parser = expat.ParserCreate(namespace_separator="}")
    key, is_wanted = "", True

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal scale, key, is_wanted
        kind = tag.rpartition("}")[2]
        if kind == "vertex":
            coordinates.extend(float(attributes[axis]) for axis in "xyz")
        elif kind == "triangle":
            indices.extend(int(attributes[corner]) for corner in ("v1", "v2", "v3"))
        elif kind in ("component", "item"):
            target = (_normal(attributes.get(_OTHER_MODEL, name)), attributes["objectid"])
            components.append((target, _matrix(attributes.get("transform"), scale)))
            check_assembly(len(components), 0, 0)
        elif kind in ("object", "build"):
            key, is_wanted = attributes.get("id", kind), "support" not in attributes.get("type", "")
            del coordinates[:], indices[:], components[:]
        elif kind == "model":
            scale = _MILLIMETRES[attributes.get("unit", "millimeter")]

    def end(tag: str) -> None:
        if tag.rpartition("}")[2] in ("object", "build"):
            faces = np.array(indices if is_wanted else [], np.int64).reshape(-1, 3)
            objects[name, key] = _Object(np.array(coordinates).reshape(-1, 3) * scale, faces, list(components))

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.ParseFile(stream)
    return objects


def _matrix(transform: str | None, scale: float) -> np.ndarray:
    matrix = np.eye(4)
    if transform:
        matrix[:3] = np.array(transform.split(), np.float64).reshape(4, 3).T
        matrix[:3, 3] *= scale
    return matrix


def _size(objects: dict[_Key, _Object], build: _Key) -> tuple[int, int]:
    """Returns how many objects `build` places, and their vertices and triangles in all, without placing any."""

    @functools.cache
    def size(key: _Key, depth: int) -> tuple[int, int]:
        if key not in objects or depth > _MOST_NESTING:
            raise InputError("is damaged: one of its parts is missing, or contains itself")
        points, faces, components = objects[key]
        inner = [size(component, depth + 1) for component, _ in components]
        return 1 + sum(count for count, _ in inner), len(points) + len(faces) + sum(rows for _, rows in inner)

    return size(build, 0)


def _placements(objects: dict[_Key, _Object], key: _Key, matrix: np.ndarray) -> Iterator[Placement]:
    points, faces, components = objects[key]
    if len(faces):
        yield Placement(points, faces, matrix)
    for component, inner in components:
        yield from _placements(objects, component, matrix @ inner)
