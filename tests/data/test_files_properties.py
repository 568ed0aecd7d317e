"""What must hold for any file that our own parsers read."""

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

import composite_jax as cj
from composite_jax.data.files.polygons import unroll_strips
from tests.data import writers as w

SEEDS = st.integers(0, 2**32 - 1)
# Each takes vertices and polygons.
WRITERS = {
    "a.off": w.off,
    "wrapped.off": lambda *mesh: w.off(*mesh).replace(" ", "\n").replace("\n", " ", 3),
    "a.obj": w.obj,
    "text.ply": lambda vertices, polygons: w.ply("ascii", polygons, vertices),
    "little.ply": lambda vertices, polygons: w.ply("binary_little_endian", polygons, vertices),
    "big.ply": lambda vertices, polygons: w.ply("binary_big_endian", polygons, vertices),
}


def stars(seed, sizes):
    """Flat polygons in any pose, most of them concave: their vertices, their corners and the area of each."""
    rng, vertices, polygons, areas = np.random.default_rng(seed), [], [], []
    for size in sizes:
        angles = (np.arange(size) + rng.uniform(0, 0.4, size)) * 2 * np.pi / size
        flat = rng.uniform(0.2, 1, (size, 1)) * np.stack([np.cos(angles), np.sin(angles), 0 * angles], 1)
        areas.append(np.cross(flat, np.roll(flat, -1, 0))[:, 2].sum() / 2)
        polygons.append(list(range(len(vertices), len(vertices) + size)))
        vertices += list(flat @ np.linalg.qr(rng.normal(size=(3, 3)))[0] + rng.normal(size=3))
    return np.array(vertices), polygons, areas


@pytest.mark.parametrize("name", WRITERS)
@hypothesis.given(seed=SEEDS, sizes=st.lists(st.integers(3, 9), min_size=1, max_size=5))
def test_each_polygon_keeps_its_vertices_and_its_area(tmp_path_factory, name, seed, sizes):
    vertices, polygons, areas = stars(seed, sizes)
    mesh = w.read(tmp_path_factory.getbasetemp(), name, WRITERS[name](vertices, polygons))
    np.testing.assert_array_equal(mesh.points, vertices)
    origins = np.arange(len(sizes)) if mesh.face_origins is None else mesh.face_origins
    found = [w.area(cj.Shape(mesh.points, mesh.faces[origins == number])) for number in range(len(sizes))]
    assert found == pytest.approx(areas)


@pytest.mark.parametrize("name", ["a.off", "text.ply", "little.ply"])
@hypothesis.given(seed=SEEDS, change=st.sampled_from([-2, -1, 1, 2]), of_faces=st.booleans())
@hypothesis.example(seed=0, change=2, of_faces=False)
def test_a_wrong_count_is_always_noticed(tmp_path_factory, name, seed, change, of_faces):
    contents = WRITERS[name](*stars(seed, [3, 4, 5, 4, 3])[:2])
    contents = contents if isinstance(contents, bytes) else contents.encode()
    count = 5 if of_faces else 19
    contents = contents.replace(b"%d" % count, b"%d" % (count + change), 1)
    with pytest.raises(cj.InputError):
        w.read(tmp_path_factory.getbasetemp(), name, contents)


WHOLE = {"a.stl": w.stl(), "a.ply": w.ply("binary_big_endian"), "a.npz": w.npz(points=w.CLOUD), "a.3mf": w.threemf()}


@pytest.mark.parametrize("name", WHOLE)
@hypothesis.given(share=st.floats(0, 1, exclude_max=True))
def test_a_binary_file_that_is_cut_anywhere_is_refused(tmp_path_factory, name, share):
    with pytest.raises(cj.InputError, match=name):
        w.read(tmp_path_factory.getbasetemp(), name, WHOLE[name][: int(share * len(WHOLE[name]))])


@hypothesis.given(seed=SEEDS, levels=st.integers(1, 5))
def test_nested_3mf_transforms_compose(tmp_path_factory, seed, levels):
    objects, expected = "", w.VERTICES
    for inner, matrix in enumerate(np.random.default_rng(seed).normal(size=(levels, 4, 3)), 1):
        transform = " ".join(map(str, matrix.ravel()))
        objects += w.components(inner + 1, f'<component objectid="{inner}" transform="{transform}"/>')
        expected = expected @ matrix[:3] + matrix[3]
    shape = w.read(tmp_path_factory.getbasetemp(), "a.3mf", w.threemf(objects, f'<item objectid="{levels + 1}"/>'))
    np.testing.assert_allclose(shape.points, expected, atol=1e-9)


@hypothesis.given(lengths=st.lists(st.integers(0, 7), min_size=1, max_size=4))
def test_the_triangles_of_strips_all_face_one_way(lengths):
    zigzag = np.array([(place // 2, place % 2, 0) for place in range(7)])
    faces = unroll_strips([[index for length in lengths for index in (*range(length), -1)]]).faces
    a, b, c = zigzag[faces].swapaxes(0, 1)
    assert np.cross(b - a, c - a)[:, 2].tolist() == [-1] * sum(max(length - 2, 0) for length in lengths)
