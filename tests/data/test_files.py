import re
import sys

import hypothesis
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import composite_jax as cj
from composite_jax.data.files import limits
from tests.data import writers as w
from tests.data.writers import CLOUD, npy, npz, read

NORMALS = np.round(CLOUD / np.linalg.norm(CLOUD, axis=1, keepdims=True), 3)

MESHES = {
    "concave.off": w.off(),
    "glued.off": w.off().replace("OFF\n", "OFF"),
    "comments.off": "# made by hand\n" + w.off().replace("\n", " # note\r\n\r\n"),
    "colours.off": "C" + w.off(np.c_[w.VERTICES, np.full((12, 4), 255)]),
    "triangles.off": w.off(polygons=w.TRIANGLES),
    "bom_tabs.obj": "\ufeff" + w.obj().replace(" ", "\t"),
    "negative.obj": w.rows(w.VERTICES, prefix="v ")
    + w.rows((np.subtract(p, 12) for p in w.POLYGONS), prefix="g a\nf "),
    "textured.obj": "mtllib no.mtl\nvt 0 0\n" + re.sub(r"(?<= )(\d+)(?=\s)", r"\1/1/1", w.obj()),
    "continued.obj": w.obj().replace("f 1 2 ", "f 1 2 \\\n"),
    "UPPER.STL": w.stl(),
    "solid_header_and_tail.stl": w.stl(header=b"solid part") + b"\r\n",
    "latin1.stl": w.ascii_stl("träger vertex").encode("latin-1"),
    "utf16.stl": w.ascii_stl("part").upper().encode("utf-16"),
    "mixed_ascii.ply": w.ply("ascii"),
    "mixed_little.ply": w.ply("binary_little_endian"),
    "uniform_big.ply": w.ply("binary_big_endian", w.TRIANGLES),
    "mesh.npz": npz(vertices=w.VERTICES, faces=w.TRIANGLES),
    "polygons.vtk": w.vtk(),
}


@pytest.mark.parametrize("name", MESHES)
def test_meshes_keep_their_area_and_vertex_order(tmp_path, name):
    mesh = read(tmp_path, name, MESHES[name])
    assert w.area(mesh) == pytest.approx(w.AREA)
    in_file = w.VERTICES[w.TRIANGLES].reshape(-1, 3) if name.lower().endswith("stl") else w.VERTICES
    np.testing.assert_array_equal(mesh.points, in_file)


@given(
    separator=st.sampled_from([" ", "   ", "\t", ",", ", ", ";", "|"]),
    decimal_comma=st.booleans(),
    quoted=st.booleans(),
    title=st.sampled_from(["", "Scan 2 of 3\n\n", "Scan 2 of 3\n", "# Größe in mm\n"]),
    names=st.sampled_from([None, ["x", "y", "z"], ["X[mm]", "Y[mm]", "Z[mm]"], ["pos_x", "pos_y", "pos_z"]]),
    indexed=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    ending=st.sampled_from(["", "\n\n"]),
)
@hypothesis.settings(max_examples=300)
def test_a_table_reads_the_same_however_it_was_saved(
    tmp_path_factory, separator, decimal_comma, quoted, title, names, indexed, encoding, newline, ending
):
    quoted = quoted or (decimal_comma and "," in separator)
    table = [[str(value).replace(".", ",") if decimal_comma else str(value) for value in row] for row in CLOUD]
    table = [[str(row), *cells] for row, cells in enumerate(table)] if indexed else table
    table = [["id"] * indexed + names, *table] if names else table
    text = title + w.rows([[f'"{cell}"' for cell in row] for row in table] if quoted else table, separator) + ending
    shape = read(tmp_path_factory.getbasetemp(), "cloud.csv", text.replace("\n", newline).encode(encoding))
    np.testing.assert_array_equal(shape.points, CLOUD)


CLOUDS = {
    "unit_columns.xyz": (w.rows(np.c_[CLOUD, NORMALS]), True),
    "colours.xyz": (w.rows(np.c_[CLOUD, np.abs(NORMALS) * 255]), False),
    "colours_then_normals.txt": (w.rows(np.c_[CLOUD, np.abs(NORMALS) * 255, NORMALS]), True),
    "named_and_reordered.csv": (
        "Nx,Ny,Nz,z,y,x,note\n" + w.rows(([*row, "ok"] for row in np.c_[NORMALS * 7, CLOUD[:, ::-1]]), ","),
        True,
    ),
    "two_blocks.pts": (f"15\n{w.rows(CLOUD[:15])}25\n{w.rows(CLOUD[15:])}", False),
    "empty_rows.csv": (w.rows(CLOUD[:9], ";") + ";;\n" + w.rows(CLOUD[9:], ";"), False),
    "not_finite.xyz": (w.rows([[np.nan] * 3, *CLOUD]), False),
    "organised.pcd": (w.pcd([*CLOUD, [np.nan] * 3]), False),
    "channels_first.npy": (npy(np.c_[CLOUD, NORMALS].T), True),
    "batch_of_one.npy": (npy(CLOUD[None]), False),
    "zero_normals.npz": (npz(points=CLOUD, normals=CLOUD * 0), False),
    "vertices_only.obj": (w.obj(CLOUD, []), False),
}


@pytest.mark.parametrize("name", CLOUDS)
def test_clouds_and_which_columns_are_normals(tmp_path, name):
    contents, has_normals = CLOUDS[name]
    shape = read(tmp_path, name, contents)
    np.testing.assert_array_equal(shape.points, CLOUD)
    assert shape.faces is None and (shape.normals is not None) == has_normals
    if has_normals:
        np.testing.assert_allclose(shape.normals, NORMALS, atol=2e-3)


def test_las_keeps_survey_precision_and_notices_truncation(tmp_path):
    laspy = pytest.importorskip("laspy")
    scan = laspy.create(point_format=3, file_version="1.2")
    scan.header.offsets, scan.header.scales = [5e5, 5.4e6, 0], [1e-3] * 3
    scan.x, scan.y, scan.z = (CLOUD + scan.header.offsets).T
    scan.write(tmp_path / "scan.las")
    np.testing.assert_allclose(cj.read_shape(tmp_path / "scan.las").points - scan.header.offsets, CLOUD, atol=1e-6)
    with pytest.raises(cj.InputError, match="30 of the 40"):
        read(tmp_path, "cut.las", (tmp_path / "scan.las").read_bytes()[:-340])


BAD = {
    "empty.off": ("", "is empty"),
    "page.stl": ("<!DOCTYPE html><html>", "web page"),
    "pointer.obj": ("version https://git-lfs.github.com/spec/v1", "LFS pointer"),
    "part.igs": ("S      1", "export it as STEP or STL"),
    "part.blend": ("?", "readable are .off"),
    "cut.off": (w.off().rsplit("\n", 3)[0], "6 of the 8 faces"),
    "huge.off": (w.off().replace("12 8", "2000000000 8"), "2,000,000,000"),
    "index.off": (w.off(polygons=[[0, 1, 2, 99]]), "index 99"),
    "negative.off": (w.off(polygons=[[0, 1, -7]]), "negative"),
    "line.off": (w.off(w.VERTICES * [1, 0, 0]), "no surface"),
    "cut.stl": (w.stl(header=b"solid part")[:-60], "18 of the 20"),
    "cut_ascii.stl": (w.ascii_stl("part")[:900], "endsolid"),
    "no_facets.stl": ("solid a\nendsolid a\n", "no triangles"),
    "cut.ply": (w.ply("binary_little_endian")[:-20], "of the 8 faces"),
    "huge.ply": (w.ply("ascii").replace(b"vertex 12", b"vertex 2000000000"), "2,000,000,000"),
    "cut.obj": (w.obj()[:-7], "no face"),
    "no_vertex_indices.obj": (w.obj(w.VERTICES, w.TRIANGLES) + "\nf /1 /2 /3", "no face"),
    "cut.xyz": (w.rows(CLOUD) + "1.5 2", "line 41"),
    "cut.pts": (f"50\n{w.rows(CLOUD)}", "add up to 50"),
    "gap.csv": (w.rows(CLOUD, ",") + "1.5,,2\n", "line 41"),
    "error_cell.csv": (w.rows(CLOUD, ",") + "#N/A,1,2\n", "line 41"),
    "first_row.csv": ("n/a,1.5,2\n" + w.rows(CLOUD, ","), "line 1 "),
    "flat.csv": (w.rows(CLOUD[:, :2], ","), "three coordinates"),
    "thousands.csv": (w.rows([["1.234,5", "2,5", "3,5"]] * 20, ";"), "thousands"),
    "all_commas.csv": (w.rows(CLOUD, ",").replace(".", ",") + "1,050,2,000,3,125\n", "decimal points"),
    "which_columns.csv": ("a,b,c,d\n" + w.rows(np.c_[CLOUD, CLOUD[:, 0]], ","), "name the coordinates"),
    "equal.xyz": ("1 2 3\n" * 30, "no extent"),
    "cut.npy": (npy(CLOUD)[:-9], "cut short"),
    "objects.npy": (npy(np.array([[1], [2, 3]], object)), "object arrays"),
    "batch.npy": (npy(np.stack([CLOUD] * 2)), r"\[2, 40, 3\]"),
    "which_array.npz": (npz(a=CLOUD, b=CLOUD), "name the coordinates"),
    "huge.pcd": (w.pcd(CLOUD, 2_000_000_000), "2,000,000,000"),
    "huge.vtk": (w.vtk().replace("POINTS 12", "POINTS 2000000000"), "2,000,000,000"),
    "cut.vtk": (w.vtk().partition("POINT_DATA")[0][:-20], "cut short"),
    "index.vtk": (w.vtk(polygons=[[0, 1, 2, 99999]]), "index 99999"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_files_are_refused_by_name_and_reason(tmp_path, name):
    with pytest.raises(cj.InputError, match=f"{name}: .*{BAD[name][1]}"):
        read(tmp_path, name, BAD[name][0])


@given(st.sampled_from([name for name in MESHES if not name.endswith("vtk")]), st.randoms(use_true_random=False))
@hypothesis.settings(max_examples=300)
def test_damage_gives_a_valid_shape_or_an_input_error(tmp_path_factory, name, random):
    data = bytearray(MESHES[name] if isinstance(MESHES[name], bytes) else MESHES[name].encode())
    start = random.randrange(len(data))
    data[start : start + random.choice([1, 9, len(data)])] = random.randbytes(1)
    try:
        shape = read(tmp_path_factory.getbasetemp(), name, bytes(data))
    except cj.InputError as error:
        assert name in str(error)
    else:
        assert np.isfinite(shape.points if shape.faces is None else shape.points[shape.faces]).all()


def test_the_size_limit_and_a_missing_extra_are_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "laspy", None)
    with pytest.raises(cj.InputError, match=r"\.\[scans\]"):
        cj.read_shape(w.write(tmp_path / "scan.las", "LASF"))
    monkeypatch.setattr(limits, "MOST_BYTES", 3)
    with pytest.raises(cj.InputError, match="limit"):
        cj.read_shape(tmp_path / "scan.las")
