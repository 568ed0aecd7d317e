"""The same surface gives the same samples."""

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from trimesh import creation

import composite_jax as cj
from composite_jax.data.line_sampling import sample_by_lines
from composite_jax.data.surface import sample_surface
from tests.data import writers as w
from tests.support import rotation

BRACKET = trimesh.Trimesh(w.VERTICES, w.TRIANGLES, process=False)
SOLIDS = {
    "cube": creation.box(),
    "wire": creation.cylinder(0.01, 3),
    "washer": creation.annulus(1, 2, 0.1),
    "ball": creation.icosphere(2),
    "bolt": creation.cylinder(1, 8, 32) + creation.cylinder(1.8, 1, 6).apply_translation((0, 0, 4.5)),
    "bracket": BRACKET,
    "sheet": trimesh.Trimesh(w.VERTICES, w.ENDS, process=False),
    "double-sided": trimesh.Trimesh(w.VERTICES, np.r_[w.TRIANGLES, w.TRIANGLES[:, ::-1]], process=False),
}


def saved_again(mesh, seed):
    """As an STL file holds it: in another pose, unit and order, in float32, and with no vertex shared."""
    rng = np.random.default_rng(seed)
    corners = np.float32((mesh.vertices @ rotation(seed).T + 9) / 25.4)[
        rng.permuted(rng.permutation(mesh.faces), axis=1)
    ]
    return cj.Shape(corners.reshape(-1, 3).astype(float), np.arange(mesh.faces.size).reshape(-1, 3))


def difference(sample, mesh, copy):
    """The median change in the samples' distances from their centre, relative to the largest."""
    clouds = [sample(shape, 300).points for shape in (cj.Shape(np.array(mesh.vertices), np.array(mesh.faces)), copy)]
    radii = [np.linalg.norm(points - points.mean(0), axis=1) for points in clouds]
    first, second = (np.quantile(values / values.max(), np.linspace(0, 1, 99)) for values in radii)
    return np.median(np.abs(first - second))


@pytest.mark.parametrize("name", SOLIDS)
def test_samples_ignore_pose_unit_rounding_and_meshing(name):
    mesh = SOLIDS[name]
    copies = [saved_again(mesh.subdivide() if seed % 2 else mesh, seed) for seed in range(6)]
    assert max(difference(sample_by_lines, mesh, copy) for copy in copies) < 1e-5
    assert max(difference(sample_surface, mesh, copy) for copy in copies) > 1e-4


@given(st.integers(0, 9999))
def test_samples_of_a_lopsided_mesh_follow_its_pose(seed):
    vertices = w.VERTICES + np.random.default_rng(seed).uniform(-0.2, 0.2, w.VERTICES.shape)
    plain, turned = (
        sample_by_lines(cj.Shape(v, w.TRIANGLES), 200).points for v in (vertices, vertices @ rotation(seed))
    )
    np.testing.assert_allclose(turned, plain @ rotation(seed), atol=1e-9)
    assert np.abs(turned - plain).max() > 0.1


def test_samples_are_spread_by_area_and_carry_their_values():
    mesh = cj.Shape(w.VERTICES, w.TRIANGLES, scalars={"x": w.VERTICES[:, 0]}, face_parts=np.arange(len(w.TRIANGLES)))
    cloud = sample_by_lines(mesh, 40_000)
    assert 36_000 < len(cloud.points) < 40_000
    np.testing.assert_allclose(np.bincount(cloud.parts), len(cloud.points) * BRACKET.area_faces / w.AREA, rtol=0.08)
    np.testing.assert_allclose(cloud.scalars["x"], cloud.points[:, 0])
    np.testing.assert_allclose(cloud.normals, BRACKET.face_normals[cloud.parts], atol=1e-12)
    weights = trimesh.triangles.points_to_barycentric(BRACKET.triangles[cloud.parts], cloud.points)
    assert weights.min() > -1e-9


def test_real_parts_saved_again_give_the_same_samples(reference):
    files = [
        *(reference / "data/formats/cad").glob("*.[sS][tT][lL]"),
        *reference.glob("data/formats/ModelNet10/*/test/*"),
    ]
    meshes = [trimesh.Trimesh(shape.points, shape.faces, process=False) for shape in map(cj.read_shape, files)]
    new, old = (
        np.mean([difference(sample, mesh, saved_again(mesh, 0)) < 1e-5 for mesh in meshes])
        for sample in (sample_by_lines, sample_surface)
    )
    assert len(meshes) > 10 and new > 0.9 > old
