"""STEP, 3MF, glTF, E57, VTU, XYZN and gzipped files, with their placements and units."""

import base64
import gzip
import io
import json
import struct
import sys
import zipfile

import numpy as np
import pytest

import composite_jax as cj
from composite_jax.data.files import limits
from composite_jax.errors import UnavailableError
from tests import support
from tests.data import writers as w
from tests.data.writers import CLOUD, read

# A quarter turn about z, then a shift.
TURN, SHIFT = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]), np.array([10, 20, 30])
PLACED = w.VERTICES @ TURN.T + SHIFT


def assert_solids(shape, *solids, scale=1):
    """The mesh is the prism once for each array of vertices in `solids`, enlarged by `scale`."""
    expected = np.unique(np.concatenate(solids), axis=0)
    np.testing.assert_array_equal(np.unique((shape.points / scale).round(3), axis=0), expected)
    assert w.area(shape) == pytest.approx(len(solids) * w.AREA * scale**2, rel=1e-5)


def step(unit):
    """An assembly with the prism at rest, and again turned and shifted. `unit` is a prefix of metres, or `inch`."""
    records = []

    def add(text):
        records.append(f"#{len(records) + 1}={text};")
        return f"#{len(records)}"

    def triple(kind, values):
        return add(f"{kind}('',({','.join(f'{value:.6f}' for value in values)}))")

    def axes(origin=(0, 0, 0), z=(0, 0, 1), x=(1, 0, 0)):
        parts = triple("CARTESIAN_POINT", origin), triple("DIRECTION", z), triple("DIRECTION", x)
        return add(f"AXIS2_PLACEMENT_3D('',{','.join(parts)})")

    def product(name, representation):
        item = add(f"PRODUCT('{name}','{name}','',({product_context}))")
        formation = add(f"PRODUCT_DEFINITION_FORMATION('','',{item})")
        definition = add(f"PRODUCT_DEFINITION('','',{formation},{definition_context})")
        shape = add(f"PRODUCT_DEFINITION_SHAPE('','',{definition})")
        add(f"SHAPE_DEFINITION_REPRESENTATION({shape},{representation})")
        return definition

    application = add("APPLICATION_CONTEXT('design')")
    product_context = add(f"PRODUCT_CONTEXT('',{application},'mechanical')")
    definition_context = add(f"PRODUCT_DEFINITION_CONTEXT('part definition',{application},'design')")
    length = add(f"(LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT({'.MILLI.' if unit == 'inch' else unit},.METRE.))")
    if unit == "inch":
        measure = add(f"LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(25.4),{length})")
        exponents = add("DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.)")
        length = add(f"(CONVERSION_BASED_UNIT('INCH',{measure}) LENGTH_UNIT() NAMED_UNIT({exponents}))")
    angle = add("(NAMED_UNIT(*) PLANE_ANGLE_UNIT() SI_UNIT($,.RADIAN.))")
    context = add(
        f"(GEOMETRIC_REPRESENTATION_CONTEXT(3) GLOBAL_UNIT_ASSIGNED_CONTEXT(({length},{angle})) "
        "REPRESENTATION_CONTEXT('',''))"
    )
    points, faces = [triple("CARTESIAN_POINT", vertex) for vertex in w.VERTICES], []
    for polygon in [w.POLYGONS[0][::-1], *w.POLYGONS[1:]]:
        corners = w.VERTICES[polygon]
        plane = axes(corners[0], np.cross(corners, np.roll(corners, -1, 0)).sum(0), corners[1] - corners[0])
        loop = add(f"POLY_LOOP('',({','.join(points[corner] for corner in polygon)}))")
        bound, surface = add(f"FACE_OUTER_BOUND('',{loop},.T.)"), add(f"PLANE('',{plane})")
        faces.append(add(f"FACE_SURFACE('',({bound}),{surface},.T.)"))
    shell = add(f"CLOSED_SHELL('',({','.join(faces)}))")
    solid, origin, places = add(f"FACETED_BREP('',{shell})"), axes(), [axes(), axes(SHIFT, x=TURN[:, 0])]
    part_shape = add(f"FACETED_BREP_SHAPE_REPRESENTATION('',({solid},{origin}),{context})")
    whole_shape = add(f"SHAPE_REPRESENTATION('',({','.join(places)}),{context})")
    part, whole = product("prism", part_shape), product("pair", whole_shape)
    for place in places:
        use = add(f"NEXT_ASSEMBLY_USAGE_OCCURRENCE('{place[1:]}','','',{whole},{part},$)")
        move = add(f"ITEM_DEFINED_TRANSFORMATION('','',{origin},{place})")
        relation = add(
            f"(REPRESENTATION_RELATIONSHIP('','',{part_shape},{whole_shape}) "
            f"REPRESENTATION_RELATIONSHIP_WITH_TRANSFORMATION({move}) SHAPE_REPRESENTATION_RELATIONSHIP())"
        )
        use_shape = add(f"PRODUCT_DEFINITION_SHAPE('','',{use})")
        add(f"CONTEXT_DEPENDENT_SHAPE_REPRESENTATION({relation},{use_shape})")
    header = "FILE_DESCRIPTION((''),'2;1');\nFILE_NAME('','',(''),(''),'','','');\nFILE_SCHEMA(('AUTOMOTIVE_DESIGN'));"
    return "\n".join(["ISO-10303-21;", "HEADER;", header, "ENDSEC;", "DATA;", *records, "ENDSEC;", "END-ISO-10303-21;"])


@pytest.mark.parametrize(
    ("name", "unit", "millimetres"), [("a.step", ".MILLI.", 1), ("a.STP", "$", 1000), ("größe.stp", "inch", 25.4)]
)
def test_a_step_assembly_is_placed_and_in_millimetres(tmp_path, capfd, name, unit, millimetres):
    assert_solids(read(tmp_path, name, step(unit)), w.VERTICES, PLACED, scale=millimetres)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("contents", "reason"),
    [
        (step("$")[:-99], "cut short"),
        (w.obj(), "does not begin"),
        (step("$").replace("FACETED_BREP", "X"), "no surfaces|no triangles"),
    ],
    ids=["cut", "other", "no solid"],
)
def test_a_bad_step_file_is_refused(tmp_path, contents, reason):
    with pytest.raises(cj.InputError, match=reason):
        read(tmp_path, "a.step", contents)


@pytest.mark.parametrize(
    ("name", "unit", "millimetres"),
    [("a.3mf", "", 1), ("a.3MF", 'unit="inch"', 25.4), ("a.3mf", 'unit="micron"', 1e-3)],
)
def test_a_nested_3mf_assembly_is_placed_and_in_millimetres(tmp_path, name, unit, millimetres):
    objects = w.components(2, '<component objectid="1" transform="0 1 0 -1 0 0 0 0 1 0 0 0"/>')
    items = '<item objectid="1"/><item objectid="2" transform="1 0 0 0 1 0 0 0 1 10 20 30"/>'
    assert_solids(read(tmp_path, name, w.threemf(objects, items, unit)), w.VERTICES, PLACED, scale=millimetres)


def test_meshing_has_a_time_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "STEP_SECONDS", 0.001)
    with pytest.raises(cj.InputError, match="takes longer to mesh"):
        read(tmp_path, "a.step", step("$"))


def test_a_3mf_part_may_lie_in_another_model_and_be_mirrored(tmp_path):
    production = 'xmlns:p="http://schemas.microsoft.com/3dmanufacturing/production/2015/06"'
    objects = w.components(2, '<component p:path="/3D/Part.model" objectid="1" transform="-1 0 0 0 1 0 0 0 1 0 0 0"/>')
    stream = io.BytesIO(w.threemf(objects, '<item objectid="2"/>', production))
    with zipfile.ZipFile(stream, "a") as archive:
        archive.writestr("3D/Part.model", w.threemf_model(vertices=w.VERTICES + 5))
    shape = read(tmp_path, "a.3mf", stream.getvalue())
    assert_solids(shape, (w.VERTICES + 5) * [-1, 1, 1])
    np.testing.assert_array_equal(shape.faces, w.TRIANGLES[:, ::-1])


@pytest.mark.parametrize("inner", [2, 9])
def test_a_3mf_part_that_is_missing_or_in_itself_is_refused(tmp_path, inner):
    with pytest.raises(cj.InputError, match="missing, or contains itself"):
        read(tmp_path, "a.3mf", w.threemf(w.components(2, f'<component objectid="{inner}"/>'), '<item objectid="2"/>'))


BUFFER = w.VERTICES.astype("<f4").tobytes() + w.TRIANGLES.astype("<u2").tobytes()
EMBEDDED = "data:application/octet-stream;base64," + base64.b64encode(BUFFER).decode()


def gltf(uri=EMBEDDED, primitive=None, **changes):
    """The prism at rest, and again turned within a node that is shifted. The last node is not in the scene."""
    tree = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0, 1]}],
        "nodes": [
            {"mesh": 0, "name": "prism"},
            {"children": [2], "matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, *SHIFT.tolist(), 1]},
            {"mesh": 0, "name": "prism", "rotation": [0, 0, 0.5**0.5, 0.5**0.5]},
            {"mesh": 0, "scale": [9, 9, 9]},
        ],
        "meshes": [{"primitives": [primitive or {"attributes": {"POSITION": 0}, "indices": 1}]}],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "count": 12, "type": "VEC3"},
            {"bufferView": 1, "componentType": 5123, "count": 60, "type": "SCALAR"},
        ],
        "bufferViews": [{"buffer": 0, "byteLength": 144}, {"buffer": 0, "byteOffset": 144, "byteLength": 120}],
        "buffers": [{"byteLength": len(BUFFER)} | ({"uri": uri} if uri else {})],
    }
    return json.dumps(tree | changes).encode()


def glb():
    text = gltf(uri=None)
    text += b" " * (-len(text) % 4)
    body = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(BUFFER), b"BIN") + BUFFER
    return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


SCENES = {
    "embedded.gltf": gltf(),
    "notepad.gltf": b"\xef\xbb\xbf" + gltf(),
    "beside.gltf": gltf("my%20parts.bin"),
    "beside.gltf.gz": gzip.compress(gltf("my parts.bin")),
    "binary.glb": glb(),
}


@pytest.mark.parametrize("name", SCENES)
def test_a_gltf_scene_is_placed_and_in_metres(tmp_path, name):
    w.write(tmp_path / "my parts.bin", BUFFER)
    assert_solids(read(tmp_path, name, SCENES[name]), w.VERTICES, PLACED)


def test_gltf_points_are_a_cloud(tmp_path):
    shape = read(tmp_path, "a.gltf", gltf(primitive={"attributes": {"POSITION": 0}, "mode": 0}))
    assert shape.faces is None and len(shape.points) == 24


BAD_SCENES = {
    "draco.gltf": (gltf(extensionsRequired=["KHR_draco_mesh_compression"]), "uncompressed triangles"),
    "fans.gltf": (gltf(primitive={"attributes": {"POSITION": 0}, "mode": 6}), "triangle fans"),
    "lines.gltf": (gltf(primitive={"attributes": {"POSITION": 0}, "mode": 1}), "no triangles or points"),
    "loop.gltf": (gltf(nodes=[{"mesh": 0}, {"children": [1]}]), "is its own"),
    "old.gltf": (gltf(asset={"version": "1.0"}), "not glTF 2"),
    "above.gltf": (gltf("../parts.bin"), "outside its own folder"),
    "alone.gltf": (gltf("parts.bin"), "put that file beside it"),
    "cut.glb": (glb()[:-9], "cut short"),
}


@pytest.mark.parametrize("name", BAD_SCENES)
def test_gltf_that_would_be_misread_is_refused(tmp_path, name):
    with pytest.raises(cj.InputError, match=BAD_SCENES[name][1]):
        read(tmp_path, name, BAD_SCENES[name][0])


def test_e57_scans_are_joined_in_their_poses_without_invalid_points(tmp_path):
    pye57 = pytest.importorskip("pye57")
    fields = dict(zip(("cartesianX", "cartesianY", "cartesianZ"), CLOUD.T.copy(), strict=True))
    fields |= {"intensity": np.arange(40.0), "cartesianInvalidState": 2 * (np.arange(40) == 0)}
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        file.write_scan_raw(fields)
        file.write_scan_raw(fields, rotation=np.array([1, 0, 0, 1]) * 0.5**0.5, translation=SHIFT * 1.0)
    shape = cj.read_shape(tmp_path / "a.e57")
    np.testing.assert_allclose(shape.points, np.r_[CLOUD[1:], CLOUD[1:] @ TURN.T + SHIFT], atol=1e-4)
    np.testing.assert_array_equal(shape.scalars["intensity"], np.tile(np.arange(1, 40), 2))


def vtu():
    """Two unit cubes side by side, with a value on each point and on each cube."""

    def array(name, kind, values, more=""):
        return f'<DataArray Name="{name}" type="{kind}" format="ascii" {more}>{w.rows([np.ravel(values)])}</DataArray>'

    points = np.array([(x, y, z) for x in range(3) for y, z in ((0, 0), (1, 0), (1, 1), (0, 1))])
    coordinates = array("Points", "Float32", points, 'NumberOfComponents="3"')
    cells = array("connectivity", "Int32", [range(8), range(4, 12)]) + array("offsets", "Int32", [8, 16])
    return (
        '<VTKFile type="UnstructuredGrid" version="0.1"><UnstructuredGrid><Piece NumberOfPoints="12" NumberOfCells="2">'
        f"<PointData>{array('heat', 'Float32', points[:, 0])}</PointData>"
        f"<CellData>{array('label', 'Int32', [5, 7])}</CellData>"
        f"<Points>{coordinates}</Points><Cells>{cells}{array('types', 'UInt8', [12, 12])}</Cells>"
        "</Piece></UnstructuredGrid></VTKFile>"
    )


@pytest.mark.parametrize("mode", ["text", "Binary", "Appended"])
def test_solid_vtu_cells_give_their_outside_with_its_values(tmp_path, mode):
    shape = read(tmp_path, "a.vtu", vtu())
    if mode != "text":
        xml = pytest.importorskip("vtkmodules.vtkIOXML")
        reader, writer = xml.vtkXMLUnstructuredGridReader(), xml.vtkXMLUnstructuredGridWriter()
        reader.SetFileName(str(tmp_path / "a.vtu"))
        writer.SetInputConnection(reader.GetOutputPort())
        writer.SetFileName(str(tmp_path / "compressed.vtu"))
        getattr(writer, f"SetDataModeTo{mode}")()
        writer.Write()
        shape = cj.read_shape(tmp_path / "compressed.vtu")
    assert w.area(shape) == pytest.approx(10)
    np.testing.assert_array_equal(shape.scalars["heat"], shape.points[:, 0])
    np.testing.assert_array_equal(shape.face_scalars["label"], 5 + 2 * (shape.points[shape.faces, 0].mean(1) > 1))


def test_xyzn_has_normals(tmp_path):
    normals = CLOUD / np.linalg.norm(CLOUD, axis=1, keepdims=True)
    np.testing.assert_allclose(read(tmp_path, "a.xyzn", w.rows(np.c_[CLOUD, normals])).normals, normals)


PLAIN = {
    "a.STL": w.stl(),
    "a.ply": w.ply("binary_big_endian"),
    "a.b.off": w.off().encode("utf-16"),
    "a.xyz": w.rows(CLOUD).encode(),
    "a.npy": w.npy(CLOUD),
    "a.pcd": w.pcd(CLOUD).encode(),
    "a.vtu": vtu().encode(),
    "a.glb": glb(),
}


@pytest.mark.parametrize("name", PLAIN)
def test_a_gzipped_file_gives_what_it_holds(tmp_path, name):
    packed = gzip.compress(PLAIN[name])
    plain, unpacked = read(tmp_path, name, PLAIN[name]), read(tmp_path, f"{name}.GZ", packed)
    np.testing.assert_equal(vars(unpacked), vars(plain))
    with pytest.raises(cj.InputError, match="cut short"):
        read(tmp_path, f"{name}.gz", packed[:-12])


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("a.step", "cascadio", "cad"),
        ("a.e57", "pye57", "scans"),
        ("a.pcd", "pypcd4", "scans"),
        ("a.laz", "laspy", "scans"),
        ("a.vtu", "vtkmodules.vtkIOXML", "vtk"),
    ],
)
def test_a_missing_extra_is_named_and_the_file_is_not_blamed(tmp_path, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UnavailableError, match=f"install the '{extra}' extra"):
        cj.read_shape(w.write(tmp_path / name, "?"))


WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["cascadio", "laspy", "pye57", "pypcd4", "vtkmodules", "lxml", "networkx", "PIL"]))
import composite_jax as cj
print(*(len(cj.read_shape(path).faces) for path in sys.argv[1:]))
"""


def test_3mf_and_gltf_need_no_extra(tmp_path):
    files = w.write(tmp_path / "a.3mf", w.threemf()), w.write(tmp_path / "a.glb", glb())
    assert support.python("-c", WITHOUT_EXTRAS, *files).stdout == "20 40\n"
