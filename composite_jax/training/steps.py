"""The pure training step, and the object that runs it on a device mesh."""

import dataclasses
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from ml_collections import ConfigDict

from composite_jax.data.augment import Augmentation
from composite_jax.data.dataset import Split
from composite_jax.devices import BATCH_AXIS, on_each_device
from composite_jax.errors import InputError
from composite_jax.models.composite import BRANCHES
from composite_jax.models.network import Batch, Network, Variables
from composite_jax.training.losses import composite_loss
from composite_jax.training.optimizers import build_optimizer

Scores = dict[str, Array]
_MOST_STEPS_PER_CALL = 32
_SECONDS_PER_CALL = 12.0


class TrainState(NamedTuple):
    step: Array
    variables: Variables
    optimizer: optax.OptState


@dataclasses.dataclass(frozen=True)
class TrainStep:
    """One update. All its randomness follows from the seed and the step's number."""

    network: Network
    optimizer: optax.GradientTransformation
    augmentation: Augmentation
    loss_settings: Any

    def init(self, key: Array, batch: Batch) -> TrainState:
        variables = self.network.init(key, batch)
        return TrainState(jnp.zeros((), jnp.int32), variables, self.optimizer.init(variables["params"]))

    def __call__(self, state: TrainState, batch: Batch, key: Array) -> tuple[TrainState, Scores]:
        """The next state, and the loss, the joint head's accuracy and the model's diagnostics."""
        augment_key, model_key = jax.random.split(jax.random.fold_in(key, state.step))
        if "points" in batch:
            augment = jax.vmap(lambda key, cloud: self.augmentation(key, cloud, self.network.points))
            clouds = {name: values for name, values in batch.items() if name != "labels"}
            batch = batch | on_each_device(augment, jax.random.split(augment_key, len(batch["labels"])), clouds)
        targets = batch.get("parts", batch["labels"])

        def objective(params: Any) -> tuple[Array, tuple[Scores, Variables]]:
            outputs, statistics, diagnostics = self.network.train(
                state.variables | {"params": params}, batch, model_key
            )
            scores = diagnostics | {"accuracy": (outputs.logits.argmax(-1) == targets).mean()}
            return composite_loss(outputs.heads, targets, self.loss_settings), (scores, statistics)

        params = state.variables["params"]
        (loss, (scores, statistics)), gradients = jax.value_and_grad(objective, has_aux=True)(params)
        updates, optimizer = self.optimizer.update(gradients, state.optimizer, params)
        variables = state.variables | statistics | {"params": optax.apply_updates(params, updates)}
        return TrainState(state.step + 1, variables, optimizer), scores | {"loss": loss}

    def repeat(self, state: TrainState, batches: Batch, count: Array, key: Array) -> tuple[TrainState, Scores]:
        """Steps through the first `count` of `batches` `[S, B, ...]`, and returns their scores, `[S]` each."""
        step = jax.jit(lambda state, index: self(state, jax.tree.map(lambda values: values[index], batches), key))

        def one(index: Array, carry: tuple[TrainState, Scores]) -> tuple[TrainState, Scores]:
            state, scores = step(carry[0], index)
            return state, {name: carry[1][name].at[index].set(value) for name, value in scores.items()}

        count = count.astype(jnp.int32)
        blank = {name: jnp.zeros(len(batches["labels"])) for name in step.eval_shape(state, count)[1]}
        return lax.fori_loop(jnp.int32(0), count, one, (state, blank))


class Stepper:
    """Runs steps with the state on every device of `mesh` and each batch split among them.

    Many steps go into one call: a CPU maps its temporary memory afresh for every call, and a GPU idles between
    calls. How they are grouped has no effect on the result.
    """

    def __init__(self, config: ConfigDict, network: Network, up_axis: int, steps_per_epoch: int, mesh: Mesh) -> None:
        if config.train.batch_size % mesh.size:
            raise InputError(f"Set train.batch_size to a multiple of the {mesh.size} devices.")
        optimizer = build_optimizer(config.train, steps_per_epoch, BRANCHES if network.module.frozen else ())
        kernels = config.train.kernels
        network = dataclasses.replace(network, module=network.module.clone(implementation=kernels))
        augmentation = Augmentation(**config.augment, up_axis=up_axis, implementation=kernels)
        self.step = TrainStep(network, optimizer, augmentation, config.loss)
        self._mesh, self._everywhere = mesh, NamedSharding(mesh, PartitionSpec())
        self._by_batch = NamedSharding(mesh, PartitionSpec(None, BATCH_AXIS))
        self._init_key, self._key = jax.random.split(jax.random.key(config.seed))
        self._repeat = jax.jit(self.step.repeat, donate_argnums=0, out_shardings=self._everywhere)
        self._capacity, self._steps_per_call = min(_MOST_STEPS_PER_CALL, steps_per_epoch), 1

    def new_state(self, split: Split) -> TrainState:
        return self.place(
            jax.jit(self.step.init)(self._init_key, split.take(np.linspace(0, len(split) - 1, 16, dtype=int)))
        )

    def place(self, state: TrainState) -> TrainState:
        return jax.device_put(state, self._everywhere)

    def run(
        self, state: TrainState, split: Split, batches: np.ndarray
    ) -> Iterator[tuple[TrainState, dict[str, np.ndarray]]]:
        """Trains on `batches` `[steps, B]` of `split`. After each call, yields the state and its steps' scores.

        Each state is consumed by the next call.
        """
        while len(batches):
            now, batches = batches[: self._steps_per_call], batches[self._steps_per_call :]
            started = time.monotonic()
            arrays = jax.device_put(split.take(np.resize(now, (self._capacity, now.shape[1]))), self._by_batch)
            with jax.set_mesh(self._mesh):
                state, scores = self._repeat(state, arrays, len(now), self._key)
            scores = {name: np.asarray(values)[: len(now)] for name, values in scores.items()}
            fitting = _SECONDS_PER_CALL * len(now) / (time.monotonic() - started)
            self._steps_per_call = int(np.clip(fitting, 1, self._capacity))
            yield state, scores
