"""Running the training step on a device mesh."""

import functools
import os
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from composite_jax.data.dataset import Split
from composite_jax.data.example import Example
from composite_jax.errors import InputError
from composite_jax.parallel import cluster
from composite_jax.parallel.devices import BATCH_AXIS
from composite_jax.training.step import TrainState, TrainStep

_MOST_STEPS_PER_CALL = 32
_SECONDS_PER_CALL = 12.0


class Stepper:
    """Runs steps with each batch split among the devices of `mesh`, and the state on every one or split as well.

    Many steps go into one call: a CPU maps its temporary memory afresh for every call, and a GPU idles between
    calls. How they are grouped has no effect on the result. `settings` are a config's `train`.
    """

    def __init__(self, settings: Any, seed: int, step: TrainStep, steps_per_epoch: int, mesh: Mesh) -> None:
        batch, parts = settings.batch_size, settings.accumulate
        if batch % (mesh.size * parts) or batch < 2 * parts:
            raise InputError(
                f"train.batch_size is {batch}. Set it to a multiple of the {mesh.size} devices times train.accumulate, "
                f"which is {parts}, with at least two shapes for each part."
            )
        self.step, self._mesh, self._shard_state = step, mesh, settings.shard_state
        self._init_key, self._key = jax.device_get(jax.random.split(jax.random.PRNGKey(seed)))
        self._call_shape, self._steps_per_call = (min(_MOST_STEPS_PER_CALL, steps_per_epoch), batch), 1
        self._compiled: jax.stages.Compiled | None = None

    def new_state(self, split: Split) -> TrainState:
        """Returns the first state, on the host."""
        sample = split.take(np.linspace(0, len(split) - 1, 16, dtype=int))
        return jax.device_get(jax.jit(self.step.init)(self._init_key, sample))

    def place(self, state: TrainState) -> TrainState:
        """Moves a state to the devices from the host, where every process has all of it."""
        return jax.tree.map(lambda x: jax.make_array_from_callback(x.shape, self._sharding(x), x.__getitem__), state)

    def compile(self, state: TrainState, example: Example) -> jax.stages.Compiled:
        """Compiles `TrainStep.repeat`. Only the shapes of `state` and of one `example` of the data matter."""
        shardings = jax.tree.map(self._sharding, state)
        everywhere, by_batch = self._split_along(None), self._split_along(1)
        repeat = jax.jit(
            functools.partial(self.step.repeat, ahead=self._mesh.devices.flat[0].platform != "cpu"),
            donate_argnums=0,
            in_shardings=(shardings, by_batch, everywhere, everywhere),
            out_shardings=(shardings, everywhere),
        )
        state = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), state)
        batches = jax.tree.map(lambda x: jax.ShapeDtypeStruct(self._call_shape + x.shape, x.dtype), example)
        with jax.sharding.use_abstract_mesh(self._mesh.abstract_mesh):
            return repeat.lower(state, batches, np.int32(0), self._key).compile()

    def run(
        self, state: TrainState, split: Split, batches: np.ndarray, pause: int = 0
    ) -> Iterator[tuple[TrainState, dict[str, np.ndarray]]]:
        """Trains on `batches` `[steps, B]` of `split`. After each call, yields the state and its steps' scores.

        Each state is consumed by the next call. One call ends after `pause` steps.
        """
        if self._compiled is None:
            self._compiled = self.compile(state, split.take(0))
            if (needed := bytes_needed(self._compiled)) > (capacity := _bytes_per_device()):
                raise _does_not_fit(f"needs {needed / 1e9:.1f} GB on a device that has {capacity / 1e9:.1f}")
        loaded = self._load(split, batches)
        while len(batches):
            count = min(self._steps_per_call, pause) if pause > 0 else self._steps_per_call
            now, batches, pause = batches[:count], batches[count:], pause - count
            started = time.monotonic()
            try:
                state, scores = self._compiled(state, loaded, np.int32(len(now)), self._key)
                if len(batches):  # While the device works.
                    loaded = self._load(split, batches)
                scores = {name: np.asarray(values)[: len(now)] for name, values in scores.items()}
            except jax.errors.JaxRuntimeError as error:
                if "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                raise _does_not_fit("ran out of memory") from error
            (slowest,) = cluster.largest(int(1000 * (time.monotonic() - started) / len(now)) + 1)
            self._steps_per_call = int(np.clip(1000 * _SECONDS_PER_CALL / slowest, 1, self._call_shape[0]))
            yield state, scores

    def _load(self, split: Split, batches: np.ndarray) -> Example:
        """Returns as many of `batches` as one call can take. Each process reads only the rows of its own devices."""
        rows, sharding = split.rows[np.resize(batches, self._call_shape)], self._split_along(1)

        def load(values: np.ndarray) -> jax.Array:
            shape = rows.shape + values.shape[1:]
            return jax.make_array_from_callback(shape, sharding, lambda index: values[rows[index[:2]]])  # type: ignore[index]

        return jax.tree.map(load, split.columns)

    def _sharding(self, array: Any) -> NamedSharding:
        """A matrix is split along its longest axis that the devices divide. Vectors are too small to matter."""
        axes = [axis for axis, size in enumerate(array.shape) if size % self._mesh.size == 0]
        splits = self._shard_state and len(array.shape) > 1 and axes
        return self._split_along(max(axes, key=array.shape.__getitem__) if splits else None)

    def _split_along(self, axis: int | None) -> NamedSharding:
        return NamedSharding(self._mesh, PartitionSpec(*([] if axis is None else [*[None] * axis, BATCH_AXIS])))


def bytes_needed(compiled: jax.stages.Compiled) -> int:
    """Returns the bytes on each device for arguments, results and temporaries."""
    sizes = compiled.memory_analysis()
    assert sizes is not None
    return (
        sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes - sizes.alias_size_in_bytes
    )


def _bytes_per_device() -> float:
    """A CPU's memory is overcommitted, so running out of it would end in a kill without a message."""
    if statistics := jax.local_devices()[0].memory_stats():
        return statistics["bytes_limit"]
    if not hasattr(os, "sysconf"):
        return np.inf
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / jax.local_device_count()


def _does_not_fit(finding: str) -> InputError:
    return InputError(
        f"The training step {finding}. Raise train.accumulate, set train.rematerialise or train.shard_state, or lower "
        "train.batch_size."
    )
