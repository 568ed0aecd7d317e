"""Geometry of one cloud, as plain functions that work under `jit`, `vmap` and `grad`."""

from composite_jax.geometry.eigen import eigh3, principal_axes, scatter_matrix
from composite_jax.geometry.frames import fixed_axis_frames, pca_frames, random_frames, sample_frames
from composite_jax.geometry.invariants import pair_features, point_features, rich_pair_features
from composite_jax.geometry.neighbours import Neighbours, gather, knn
from composite_jax.geometry.normals import estimate_normals, orient_normals
from composite_jax.geometry.ordered_invariants import global_ordered_features, ordered_features
from composite_jax.geometry.propagation import interpolate, interpolation
from composite_jax.geometry.rotations import ROTATIONS, axis_rotation, random_rotation, rotate, sample_rotation
from composite_jax.geometry.sampling import farthest_point_sample
from composite_jax.geometry.vectors import dot, norm, unit

__all__ = [
    "ROTATIONS",
    "Neighbours",
    "axis_rotation",
    "dot",
    "eigh3",
    "estimate_normals",
    "farthest_point_sample",
    "fixed_axis_frames",
    "gather",
    "global_ordered_features",
    "interpolate",
    "interpolation",
    "knn",
    "norm",
    "ordered_features",
    "orient_normals",
    "pair_features",
    "pca_frames",
    "point_features",
    "principal_axes",
    "random_frames",
    "random_rotation",
    "rich_pair_features",
    "rotate",
    "sample_frames",
    "sample_rotation",
    "scatter_matrix",
    "unit",
]
