"""Shapes that come from a program's memory, and files that several threads read at once."""

import numpy as np
import pytest
import trimesh

import composite_jax as cj
from composite_jax.data.files import as_shape
from composite_jax.data.shape import checked
from tests import support
from tests.data import writers as w


def test_trimesh_objects_are_shapes():
    mesh = trimesh.Trimesh(w.VERTICES, w.TRIANGLES, process=False)
    np.testing.assert_array_equal(as_shape(mesh).faces, w.TRIANGLES)
    assert w.area(as_shape(trimesh.primitives.Box((1, 2, 3)))) == pytest.approx(22)
    for cloud in (trimesh.PointCloud(w.VERTICES), mesh.vertices):
        shape = as_shape(cloud)
        assert shape.faces is None and type(shape.points) is np.ndarray
        np.testing.assert_array_equal(shape.points, w.VERTICES)


def test_a_trimesh_scene_has_its_parts_in_place():
    scene = trimesh.Scene(trimesh.Trimesh(w.VERTICES, w.TRIANGLES))
    scene.add_geometry(trimesh.Trimesh(w.VERTICES, w.TRIANGLES), transform=np.diag([2, 2, 2, 1]))
    assert w.area(as_shape(scene)) == pytest.approx(5 * w.AREA)


def test_a_shape_may_be_made_of_lists():
    shape = checked(as_shape(cj.Shape(w.VERTICES.tolist(), w.TRIANGLES.astype(float).tolist())), "lists")
    assert (shape.faces.dtype, w.area(shape)) == (np.int64, pytest.approx(w.AREA))


NO_SHAPES = {
    "none": (None, "not None"),
    "number": (3, "must be a path"),
    "dict": ({"points": w.CLOUD}, "not a dict"),
    "words": ([["a", "b", "c"]], "array of numbers"),
    "ragged": ([[1, 2, 3], [4, 5]], "rows of one length"),
    "four columns": (np.ones((9, 4)), r"not \[9, 4\]"),
    "empty mesh": (trimesh.Trimesh(), "holds no points"),
    "no points": (cj.Shape(None), "three coordinates"),
    "quads": (cj.Shape(w.VERTICES, np.array(w.POLYGONS[2:])), r"triangles, of shape \[F, 3\], not \[6, 4\]"),
    "polygons": (cj.Shape(w.VERTICES, w.POLYGONS), "rows of one length"),
    "fractions": (cj.Shape(w.VERTICES, w.TRIANGLES / 2), "whole numbers"),
    "counted from one": (cj.Shape(w.VERTICES, w.TRIANGLES + 1), "index 12"),
    "few normals": (cj.Shape(w.CLOUD, normals=w.CLOUD[:5]), "5 values of normals for 40 points"),
    "unnamed scalars": (cj.Shape(w.CLOUD, scalars=w.CLOUD[:, 0]), "dict of arrays"),
}


@pytest.mark.parametrize("name", NO_SHAPES)
def test_what_is_no_shape_is_refused_with_the_reason(name):
    thing, reason = NO_SHAPES[name]
    with pytest.raises(cj.InputError, match=reason):
        checked(as_shape(thing), name)


# Each thread's first file needs a library that is not loaded yet. They start at intervals, to meet it half made.
AT_ONCE = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
from composite_jax import read_shape

def read(turn):
    time.sleep(0.004 * turn)
    return len(read_shape(sys.argv[1 + turn % len(sys.argv[1:])]).points)

sys.setswitchinterval(1e-5)
with ThreadPoolExecutor(24) as pool:
    print(sum(count > 0 for count in pool.map(read, range(24))))
"""


def test_threads_may_be_the_first_to_read_a_format(tmp_path):
    mesh = trimesh.Trimesh(w.VERTICES, w.TRIANGLES)
    files = [w.write(tmp_path / f"a.{kind}", mesh.export(file_type=kind)) for kind in ("stl", "glb")]
    result = support.python("-c", AT_ONCE, *files)
    assert (result.stdout, result.stderr) == ("24\n", "")
