"""glTF and GLB, through trimesh. It trusts counts and misreads some features in silence, so those are checked first."""

import base64
import collections
import io
import json
import struct
import urllib.parse
from pathlib import Path
from typing import Any

from composite_jax.data.files.assemblies import shape_from_scene
from composite_jax.data.files.counts import check_count
from composite_jax.data.files.limits import check_assembly, check_size, check_unpacked
from composite_jax.data.files.opening import ShapeFile
from composite_jax.data.shape import Shape
from composite_jax.errors import InputError, UnavailableError, optional_import

_VALUES = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT2": 4, "MAT3": 9, "MAT4": 16}
_TRIANGLE_STRIP, _TRIANGLE_FAN = 5, 6
_KEPT_KEYS = ("scene", "scenes", "nodes", "accessors", "bufferViews")
_GEOMETRY_EXTENSIONS = ("draco", "meshopt", "instancing")


def read_gltf(file: ShapeFile) -> Shape:
    """Reads the default scene as one shape, in metres."""
    return shape_from_gltf(file.path.read_bytes(), file.folder, file.disk_bytes)


def shape_from_gltf(data: bytes, folder: Path, disk_bytes: int) -> Shape:
    """Returns the default scene of a glTF or GLB file's bytes. Further buffers may come only from `folder`."""
    trimesh = optional_import("trimesh", "cad")
    tree, embedded = _split(data)
    if not str(tree["asset"]["version"]).startswith("2"):
        raise InputError("is not glTF 2; export it again in that version")
    if not tree.get("meshes"):
        raise InputError("holds no triangles or points")
    _check_features(tree)
    buffers, beside_bytes = _buffers(tree, embedded, folder)
    _check_sizes(tree, disk_bytes + beside_bytes)
    # trimesh is given the geometry alone, and can reach no file but these buffers.
    geometry = {key: value for key, value in tree.items() if key in _KEPT_KEYS}
    geometry["meshes"] = [{"primitives": list(map(_bare, mesh["primitives"]))} for mesh in tree["meshes"]]
    geometry["buffers"] = [{"uri": str(number)} for number in range(len(buffers))]
    scene = trimesh.load_scene(
        io.BytesIO(json.dumps(geometry).encode()),
        "gltf",
        resolver={str(number): buffer for number, buffer in enumerate(buffers)},
        process=False,
    )
    return shape_from_scene(scene)


def _split(data: bytes) -> tuple[dict[str, Any], bytes]:
    """Returns the description, and a GLB file's own buffer."""
    if not data.startswith(b"glTF"):
        return json.loads(data), b""
    version, length, text_length = struct.unpack_from("<III", data, 4)
    if version != 2:
        raise InputError("is not glTF 2; export it again in that version")
    check_count(length, len(data), "bytes")
    return json.loads(data[20 : 20 + text_length]), data[28 + text_length : length]


def _bare(primitive: dict[str, Any]) -> dict[str, Any]:
    kept = {key: primitive[key] for key in ("indices", "mode") if key in primitive}
    return kept | {"attributes": {"POSITION": primitive["attributes"]["POSITION"]}}


def _accessors(tree: dict[str, Any], primitive: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns the descriptions of a primitive's positions and, if it has them, its indices."""
    numbers = (primitive["attributes"]["POSITION"], primitive.get("indices"))
    return [tree["accessors"][number] for number in numbers if number is not None]


def _check_features(tree: dict[str, Any]) -> None:
    used = [
        *tree.get("extensionsRequired", ()),
        *(key for n in tree.get("nodes", ()) for key in n.get("extensions", ())),
    ]
    unread = [name for name in used if any(word in name for word in _GEOMETRY_EXTENSIONS)]
    for primitive in (primitive for mesh in tree["meshes"] for primitive in mesh["primitives"]):
        if primitive.get("mode") == _TRIANGLE_FAN:
            unread.append("triangle fans")
        if any("sparse" in a or a.get("normalized") or "bufferView" not in a for a in _accessors(tree, primitive)):
            unread.append("sparse or quantised vertices")
    if unread:
        raise InputError(f"uses {unread[0][:60]}, which cannot be read; export it as plain, uncompressed triangles")
    parents = collections.Counter(child for node in tree.get("nodes", ()) for child in node.get("children", ()))
    parents.update(tree["scenes"][tree.get("scene", 0)].get("nodes", ()) if tree.get("scenes") else ())
    if max(parents.values(), default=0) > 1:
        raise InputError("is damaged: one of its nodes has several parents, or is its own")


def _buffers(tree: dict[str, Any], embedded: bytes, folder: Path) -> tuple[list[bytes], int]:
    """Returns each buffer's contents, and the size of those that are files of their own."""
    buffers: list[bytes] = []
    beside: dict[Path, bytes] = {}
    for description in tree.get("buffers", ()):
        uri = description.get("uri")
        if uri is None:
            buffers.append(embedded)
        elif uri.startswith("data:"):
            buffers.append(base64.b64decode(uri.partition(",")[2]))
        else:
            path = _file_beside(uri, folder)
            if path not in beside:
                check_size(path.stat().st_size + sum(map(len, beside.values())))
                beside[path] = path.read_bytes()
            buffers.append(beside[path])
        check_count(description["byteLength"], len(buffers[-1]), "bytes of geometry")
    return buffers, sum(map(len, beside.values()))


def _file_beside(uri: str, folder: Path) -> Path:
    path = (folder / urllib.parse.unquote(uri)).resolve()
    if urllib.parse.urlsplit(uri).scheme or not path.is_relative_to(folder.resolve()):
        raise InputError(f"keeps its geometry outside its own folder, in {uri[:80]!r}; export it as one GLB file")
    if not path.is_file():
        raise UnavailableError(f"keeps its geometry in {uri[:80]!r}, which is missing; put that file beside it")
    return path


def _check_sizes(tree: dict[str, Any], disk_bytes: int) -> None:
    # trimesh copies every view and accessor, and many of them may share the same bytes.
    views = sum(abs(view["byteLength"]) for view in tree.get("bufferViews", ()))
    check_unpacked(views + sum(4 * abs(a["count"]) * _VALUES[a["type"]] for a in tree["accessors"]), disk_bytes)
    uses = collections.Counter(node.get("mesh") for node in tree.get("nodes", ()))
    placements = rows = 0
    for number, mesh in enumerate(tree["meshes"]):
        for primitive in mesh["primitives"]:
            counts = [accessor["count"] for accessor in _accessors(tree, primitive)]
            triangles = counts[-1] if primitive.get("mode") == _TRIANGLE_STRIP else counts[-1] // 3
            placements += max(uses[number], 1)
            rows += max(uses[number], 1) * (counts[0] + triangles)
    check_assembly(placements, rows, disk_bytes)
