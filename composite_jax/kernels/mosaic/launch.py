"""What the kernels share. One program is one warpgroup of 128 threads."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.pallas import mosaic_gpu as plgpu

THREADS = 128


def launch(
    body: Callable[..., None], outputs: Any, grid: dict[str, int], interpret: bool, scratch: Sequence[tuple] = ()
) -> Callable[..., Any]:
    """`body(*inputs, *outputs, *scratch)` on a named grid, with float32 shared memory of the shapes in `scratch`."""
    return plgpu.kernel(
        body,
        out_type=outputs,
        scratch_types=[plgpu.SMEM(shape, jnp.float32) for shape in scratch],
        grid=tuple(grid.values()),
        grid_names=tuple(grid),
        interpret=plgpu.InterpretGPUParams(detect_races=True) if interpret else None,
    )


def strided(count: int) -> Any:
    """The layout in which thread t holds entries t, t + 128, ... of a vector."""
    return plgpu.Layout.WG_STRIDED((count,), vec_size=1)


def load(ref: Any, layout: Any) -> Array:
    return plgpu.load(ref, layout=layout, optimized=False)


def store(ref: Any, value: Array) -> None:
    plgpu.store(ref, value, optimized=False)


def full(shape: tuple[int, ...], value: float, layout: Any, dtype: Any = jnp.float32) -> Array:
    return plgpu.layout_cast(jnp.full(shape, value, dtype), layout)


def iota(count: int) -> Array:
    return plgpu.layout_cast(lax.broadcasted_iota(jnp.int32, (count,), 0), strided(count))


def pad_to(values: Array, axis: int, multiple: int) -> Array:
    widths = [(0, 0)] * values.ndim
    widths[axis] = (0, -values.shape[axis] % multiple)
    return jnp.pad(values, widths)
