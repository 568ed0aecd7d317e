"""Kinds of file that are easily misread, each in several formats."""

import io
import re
import struct

import numpy as np
import pytest

import composite_jax as cj
from tests.data import writers as w
from tests.data.writers import CLOUD, npy, npz, read
from tests.support import blob

IDS = 100 + np.cumsum(np.arange(len(CLOUD)) % 3 + 1)
SURVEY = CLOUD / 100 + [652_300, 4_870_900, 85]
DEGREES = CLOUD * [1e-5, 1e-5, 1] + [-73.9, 40.7, 60]
HEIGHTS = np.round(np.random.default_rng(0).uniform(3, 9, (20, 24)), 2)
SOLID = w.VERTICES + 0.25
LITTLE = w.ply("binary_little_endian", w.TRIANGLES)


def ply(properties, body, count=40, encoding="ascii"):
    lines = "".join(f"property {line}\n" for line in properties)
    header = f"ply\nformat {encoding} 1.0\nelement vertex {count}\n{lines}end_header\n"
    return header + body if isinstance(body, str) else header.encode() + body


XYZ = ["double x", "double y", "double z"]


def binary_pcd(records, fields="x y z", sizes="8 8 8", types="F F F", counts="1 1 1"):
    header = f"VERSION .7\nFIELDS {fields}\nSIZE {sizes}\nTYPE {types}\nCOUNT {counts}\nWIDTH 40\nHEIGHT 1\n"
    return f"{header}POINTS 40\nDATA binary\n".encode() + records.tobytes()


def numbered(table, numbers=IDS):
    return [[number, *row] for number, row in zip(numbers, table, strict=True)]


def with_commas(text):
    return re.sub(r"(?<!(?i:version) \d)(?<!ascii \d)\.", ",", text)


def strips(encoding):
    """The prism's sides are one strip, and each triangle of its ends is another."""
    indices = [*(corner for i in (0, 1, 2, 3, 4, 5, 0) for corner in (i, i + 6))]
    indices += [corner for triangle in w.TRIANGLES[:8] for corner in (-1, *triangle)]
    start = w.ply(encoding, []).replace(b"face 0\nproperty list uchar", b"tristrips 1\nproperty list int")
    return start + (
        w.counted([indices]).encode() if encoding == "ascii" else np.array([len(indices), *indices], ">i4").tobytes()
    )


CLOUDS = {
    "survey_names.csv": "Point,Northing (m),Easting (m),Elevation (m)\n" + w.rows(numbered(CLOUD[:, [1, 0, 2]]), ","),
    "survey_letters.csv": "P,N,E,Z,D\n"
    + w.rows([[*row, "kerb"] for row in numbered(CLOUD[:, [1, 0, 2]], range(40))], ","),
    "survey_letters_alone.txt": "N E H\n" + w.rows(CLOUD[:, [1, 0, 2]]),
    "names_in_a_comment.txt": "# height north east\n" + w.rows(CLOUD[:, ::-1]),
    "units_in_names.csv": "Northing_m,Easting_m,Height_m\n" + w.rows(CLOUD[:, [1, 0, 2]], ","),
    "last_name_missing.txt": "X Y Z\n" + w.rows(np.c_[CLOUD, IDS]),
    "last_name_in_two_words.txt": "//X Y Z Scalar field\n" + w.rows(np.c_[CLOUD, IDS]),
    "caption.txt": "# Columns: x y z, then intensity\n" + w.rows(np.c_[CLOUD, IDS]),
    "ids_with_names.xyz": "id x y z\n" + w.rows(numbered(CLOUD)),
    "pandas_index.csv": ",0,1,2\n" + w.rows(numbered(CLOUD, range(40)), ","),
    "pandas_filtered.tsv": "\t0\t1\t2\n" + w.rows(numbered(CLOUD), "\t"),
    "pandas_twice.csv": ",Unnamed: 0,x,y,z\n" + w.rows(numbered(numbered(CLOUD), range(40)), ","),
    "r_row_names.txt": '"x" "y" "z"\n' + w.rows(numbered(CLOUD, [f'"{number}"' for number in IDS])),
    "windows_nan.csv": w.rows([*CLOUD, ["1.#INF00", 2, 3], [4, "-1.#IND", 5]], ","),
    "windows_nan.pts": "41\n" + w.rows([["-nan(ind)"] * 3, *CLOUD]),
    "windows_nan.obj": w.obj([["1.#QNAN0"] * 3, *CLOUD], []),
    "windows_nan.pcd": w.pcd([*CLOUD, [1, 2, "1.#QNAN"]]),
    "windows_nan.ply": ply(XYZ, w.rows([*CLOUD, ["-1.#IND00e+000"] * 3]), 41),
    "windows_nan.vtk": w.vtk(np.r_[CLOUD, [[777] * 3]], []).partition("POLYGONS")[0].replace("777.0", "1.#QNAN"),
    "old_header.pcd": "COLUMNS x y z\nSIZE 8 8 8\nPOINTS 40\nDATA ascii\n" + w.rows(CLOUD),
    "tabs_and_comments.pcd": "# .PCD v.7\n" + w.pcd(CLOUD).replace(" ", "\t ").replace("\n", " \r\n"),
    "no_points_line.pcd": w.pcd(CLOUD).replace("POINTS 40\n", "").replace("WIDTH 40\nHEIGHT 1", "WIDTH 8\nHEIGHT 5"),
    "padding.pcd": binary_pcd(np.c_[CLOUD, CLOUD[:, :2]], "x y z _ _", "8 8 8 1 1", "F F F U U", "1 1 1 12 4"),
    "histogram.pcd": binary_pcd(np.c_[CLOUD, CLOUD], "x y z bins", "8 8 8 8", "F F F F", "1 1 1 3"),
    "decimal_commas.pcd": with_commas(w.pcd(CLOUD)),
    "list_first.ply": ply(
        ["list uchar int views", *XYZ], w.rows([n % 3, *range(n % 3), *p] for n, p in enumerate(CLOUD))
    ),
    "binary_list.ply": ply(
        [*XYZ, "list uchar uchar views"],
        b"".join(point.tobytes() + bytes([n % 3, *range(n % 3)]) for n, point in enumerate(CLOUD)),
        encoding="binary_little_endian",
    ),
    "a_face_for_each_point.off": w.off(CLOUD, [[row] * 3 for row in range(40)]),
}


@pytest.mark.parametrize("name", CLOUDS)
def test_clouds_give_exactly_their_points(tmp_path, name):
    shape = read(tmp_path, name, CLOUDS[name])
    np.testing.assert_array_equal(shape.points, CLOUD)
    assert shape.faces is None


MESHES = {
    "strips.ply": strips("ascii"),
    "binary_strips.ply": strips("binary_big_endian"),
    "decimal_commas.off": with_commas(w.off(SOLID)),
    "decimal_commas.obj": with_commas(w.obj(SOLID)),
    "decimal_commas.stl": with_commas(w.ascii_stl("part")),
    "decimal_commas.ply": with_commas(w.ply("ascii").decode()),
    "edge_among_faces.off": w.off(polygons=[[0, 1], *w.POLYGONS, [3, 3, 3]]),
    "edge_among_faces.ply": w.ply("binary_little_endian", [[4], *w.POLYGONS]),
    "edge_among_faces.obj": w.obj(polygons=[[0, 1], *w.POLYGONS]),
    "nan_triangle.stl": w.stl(np.r_[w.VERTICES, [[np.nan] * 3]], np.r_[w.TRIANGLES, [[0, 1, 12]]]),
    "nan_vertex.obj": w.obj([*w.VERTICES, ["-1.#IND"] * 3], [*w.POLYGONS, [0, 1, 12]]),
    "nan_normals.stl": w.ascii_stl("part").replace("normal 0 0 0", "normal -1.#IND00 nan(ind) NaN"),
    "one_line.off": w.off().replace("\n", " "),
    "one_number_a_line.off": "OFF\n12 8 0\n" + "\n".join(w.off().split()[4:]),
    "no_count.stl": w.stl()[:80] + bytes(4) + w.stl()[84:],
    "old_mac.ply": w.ply("ascii").replace(b"\n", b"\r"),
    "old_mac.obj": w.obj().replace("\n", "\r"),
    "old_mac.stl": w.ascii_stl("part").replace("\n", "\r"),
    "old_mac.vtk": w.vtk().replace("\n", "\r"),
    "notepad.vtk": w.vtk().replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell.vtk": w.vtk().encode("utf-16"),
    "repeated_heading.vtk": w.vtk().replace("SCALARS Normal", "POINT_DATA 12\nSCALARS Normal"),
}


@pytest.mark.parametrize("name", MESHES)
def test_meshes_give_their_whole_surface_in_silence(tmp_path, name, capfd, caplog):
    assert w.area(read(tmp_path, name, MESHES[name])) == pytest.approx(w.AREA)
    assert "Traceback" not in capfd.readouterr().err + caplog.text


REFUSED = {
    "ids_with_gaps.csv": (w.rows(numbered(CLOUD), ","), "could be x or the points' numbers"),
    "ids_in_any_order.txt": (w.rows(numbered(CLOUD, IDS[::-1])), "could be x or the points' numbers"),
    "ids_with_gaps.npy": (npy(np.c_[IDS, CLOUD]), "could be x or the points' numbers"),
    "x_in_steps.txt": (w.rows(np.c_[np.arange(40), CLOUD[:, 1:], IDS]), "could be x or the points' numbers"),
    "point_or_header.txt": (w.rows([[0, 1, 2], *CLOUD.astype(int)]), "could be a point or the columns' numbers"),
    "point_or_header.csv": (w.rows([[0, 1, 2], [4, 1.5, 3], *CLOUD], ","), "could be a point"),
    "name_in_two_words.txt": ("Time stamp X Y Z\n" + w.rows(np.c_[IDS / 8, CLOUD]), "5 names for 4 columns"),
    "axes_out_of_order.txt": ("//Z Y X Scalar field\n" + w.rows(np.c_[CLOUD, IDS]), "5 names for 4 columns"),
    "empty_face.ply": (w.ply("binary_little_endian", [[], *w.POLYGONS]), "faces are empty"),
    "log.csv": ("gpsLat,gpsLon,gpsAlt\n" + w.rows(CLOUD, ","), "angles"),
    "ragged.txt": (w.rows([*CLOUD, [1, 2, 3, 4, 5]]), "line 41 has 5 values"),
    "two_units.csv": ("x [m],y [m],z [mm]\n" + w.rows(CLOUD, ","), "different units"),
    "two_units.txt": ("X (ft) Y (ft) Z (m)\n" + w.rows(CLOUD), "different units"),
    "undeclared_property.ply": (ply(XYZ, np.c_[CLOUD, IDS].tobytes(), encoding="binary_little_endian"), "longer than"),
    "undeclared_field.pcd": (binary_pcd(np.c_[CLOUD, IDS]), "longer than"),
    "undeclared_column.ply": (ply(XYZ, w.rows(numbered(CLOUD))), "should be 3 numbers"),
    "blank_after_header.ply": (ply(XYZ, b"\n" + CLOUD.tobytes(), encoding="binary_big_endian"), "longer than"),
    "copied_as_text.ply": (LITTLE.replace(b"\n", b"\r\n"), "longer than|damaged"),
    "wide_records.stl": (w.stl()[:84] + b"".join(w.stl()[n : n + 50] + b"\0\0" for n in range(84, 1084, 50)), "longer"),
    "low_count.stl": (w.stl()[:80] + struct.pack("<I", 19) + w.stl()[84:], "longer than"),
    "low_count.off": (w.off().replace("12 8", "12 6"), "longer than"),
    "low_count.ply": (ply(XYZ, w.rows(CLOUD), 30), "longer than"),
    "low_count.pcd": (w.pcd(CLOUD, 30), "longer than"),
    "low_count.vtk": (w.vtk(CLOUD, []).partition("POLYGONS")[0].replace("POINTS 40", "POINTS 30"), "do not match"),
    "low_count.npy": (npy(CLOUD).replace(b"(40, 3)", b"(30, 3)"), "longer than"),
    "gps.csv": ("Lat;Lon;Alt\n" + w.rows(DEGREES, ";"), "angles"),
    "gps.xyz": (w.rows(DEGREES), "degrees"),
    "gps.ply": (ply(XYZ, w.rows(DEGREES)), "degrees"),
    "gps.npz": (npz(lon=DEGREES[:, 0], lat=DEGREES[:, 1], height=DEGREES[:, 2]), "angles"),
    "scanner.txt": ("range azimuth elevation\n" + w.rows(np.abs(CLOUD)), "angles"),
    "axes_in_degrees.csv": ("x (deg),y (deg),z (m)\n" + w.rows(CLOUD, ","), "angles"),
    "esri.txt": ("NCOLS 4\nNROWS 20\nXLLCENTER 0\nYLLCENTER 0\nCELLSIZE 1\n" + w.rows(HEIGHTS[:, :4]), "grid"),
    "grass.asc": ("north: 9\nsouth: 0\neast: 9\nwest: 0\nrows: 20\ncols: 5\n" + w.rows(HEIGHTS[:, :5]), "grid"),
    "profilometer.csv": (w.rows(HEIGHTS, ","), "grid of heights"),
    "depth_image.npy": (npy(HEIGHTS), r"not \[20, 24\]"),
    "organised.npz": (npz(points=CLOUD.reshape(5, 8, 3)), "reshape"),
    "binary.off": (b"OFF BINARY\n" + struct.pack(">3i", 12, 8, 0), "binary OFF"),
    "decimal_commas.vtk": (with_commas(w.vtk(SOLID)), "do not match"),
    "voxels.vtk": ("# vtk DataFile Version 3.0\nct\nASCII\nDATASET STRUCTURED_POINTS\nDIMENSIONS 9 9 9\n", "voxels"),
    "not_packed.obj.gz": (w.obj(), "not a readable OBJ.GZ file"),
    "no_archive.3mf": ("solid", "not a readable 3MF file"),
    "no_json.gltf": ("{", "not a readable GLTF file"),
    "no_scan.e57": ("ASTM-E57", "not a readable E57 file"),
    "no_markup.vtu": ("<VTKFile", "cut short or damaged"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_would_be_a_guess_is_refused_in_our_own_words(tmp_path, name):
    contents, reason = REFUSED[name]
    with pytest.raises(cj.InputError, match=f"{name}: .*({reason})") as refusal:
        read(tmp_path, name, contents)
    assert not re.search(r"Error|Exception|\n", str(refusal.value))


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("a.pcd", w.pcd(SURVEY).replace("8 8 8", "4 4 4")),
        ("a.ply", ply(["float x", "float y", "float z"], w.rows(SURVEY))),
        ("a.vtk", w.vtk(SURVEY, []).partition("POLYGONS")[0].replace("double", "float")),
    ],
    ids=["pcd", "ply", "vtk"],
)
def test_survey_coordinates_in_text_keep_their_digits(tmp_path, name, contents):
    np.testing.assert_array_equal(read(tmp_path, name, contents).points, SURVEY)


def scan_of(points, version="1.2", point_format=3, scale=1e-3):
    scan = pytest.importorskip("laspy").create(point_format=point_format, file_version=version)
    scan.header.offsets, scan.header.scales = points.min(0).round(), [scale, scale, 1e-3]
    scan.x, scan.y, scan.z = points.T
    return scan


@pytest.mark.parametrize(("name", "version", "point_format"), [("a.las", "1.2", 1), ("a.laz", "1.4", 6)])
def test_points_that_a_scan_marks_as_wrong_are_dropped(tmp_path, name, version, point_format):
    scan = scan_of(CLOUD, version, point_format)
    scan.classification, scan.withheld = [7, 18, *[2] * 38], np.arange(40) == 2
    scan.write(tmp_path / name)
    np.testing.assert_allclose(cj.read_shape(tmp_path / name).points, CLOUD[3:], atol=1e-9)


def test_a_scan_whose_header_says_degrees_is_refused(tmp_path):
    scan = scan_of(DEGREES * [1, 1, 0], "1.4", 6, 1e-7)
    scan.header.vlrs.append(pytest.importorskip("laspy").vlrs.known.WktCoordinateSystemVlr('GEOGCRS["NAD83"]'))
    scan.write(tmp_path / "a.laz")
    with pytest.raises(cj.InputError, match="degrees"):
        cj.read_shape(tmp_path / "a.laz")


@pytest.mark.parametrize("compressed", [False, True])
def test_a_scan_with_more_points_than_its_count_is_refused(tmp_path, compressed):
    scan_of(np.resize(CLOUD, (50_040, 3))).write(stream := io.BytesIO(), do_compress=compressed)
    struct.pack_into("<I", data := bytearray(stream.getvalue()), 107, 30)
    with pytest.raises(cj.InputError, match="longer than its header"):
        read(tmp_path, "a.las", bytes(data))


def test_curved_cells_give_their_surface(tmp_path):
    corners = np.array([(0, 0, 0), (2, 0, 0), (0, 2, 0), (0, 0, 2)])
    middles = corners[[(0, 1), (1, 2), (0, 2), (0, 3), (1, 3), (2, 3)]].mean(1)
    text = "# vtk DataFile Version 3.0\nfem\nASCII\nDATASET UNSTRUCTURED_GRID\nPOINTS 10 double\n"
    text += f"{w.rows([*corners, *middles])}CELLS 1 11\n{w.counted([range(10)])}CELL_TYPES 1\n24\n"
    assert w.area(read(tmp_path, "a.vtk", text)) == pytest.approx(6 + 2 * 3**0.5)


def test_a_structured_grid_gives_its_outside(tmp_path):
    points = [(x, 2 * y, 3 * z) for z in range(2) for y in range(3) for x in range(4)]
    text = "# vtk DataFile Version 3.0\ncfd\nASCII\nDATASET STRUCTURED_GRID\nDIMENSIONS 4 3 2\nPOINTS 24 float\n"
    assert w.area(read(tmp_path, "a.vtk", text + w.rows(points))) == pytest.approx(2 * (12 + 12 + 9))


def test_the_largest_float_marks_a_point_that_was_not_measured(tmp_path):
    table = np.r_[blob(0), np.full((3, 3), np.finfo("f4").min), [[0, 0, np.finfo("f4").max]]]
    np.testing.assert_allclose(cj.read_shape(w.write(tmp_path / "scan.xyz", w.rows(table))).points, blob(0), 1e-6)
