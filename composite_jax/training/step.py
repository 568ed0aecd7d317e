"""The pure training step."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from composite_jax.data.augment import Augmentation
from composite_jax.data.example import Example
from composite_jax.errors import choose
from composite_jax.models.composite import BRANCHES
from composite_jax.models.layers.storage import activation_type
from composite_jax.models.network import Network, Variables
from composite_jax.parallel.devices import on_every_device
from composite_jax.training.losses import composite_loss
from composite_jax.training.optimizers import build_optimizer

Scores = dict[str, Array]
# For products that name no precision of their own, as those of geometry and statistics do.
_PRECISIONS = {"float32": None, "bfloat16": "BF16_BF16_F32"}


class TrainState(NamedTuple):
    step: Array
    variables: Variables
    optimizer: optax.OptState


@dataclasses.dataclass(frozen=True)
class TrainStep:
    """One update. All its randomness follows from the seed and the step's number.

    Attributes:
        parts: into how many a batch is split, to go through the network one after another.
        precision: a key of `_PRECISIONS`.
        augments: whether batches hold clouds that are still to be augmented.
    """

    network: Network
    optimizer: optax.GradientTransformationExtraArgs
    augmentation: Augmentation
    loss_settings: Any
    parts: int = 1
    precision: str = "float32"
    augments: bool = True

    def init(self, key: Array, batch: Example) -> TrainState:
        variables = self.network.init(key, batch)
        return TrainState(jnp.zeros((), jnp.int32), variables, self.optimizer.init(variables["params"]))

    def __call__(self, state: TrainState, batch: Example, key: Array) -> tuple[TrainState, Scores]:
        """Returns the next state, and the loss, the joint head's accuracy and the model's diagnostics."""
        if self.augments:
            batch = self._augmented(batch, self._cloud_keys(key, state.step, batch.size))
        model_key = jax.random.split(jax.random.fold_in(key, state.step))[1]
        products = _PRECISIONS[self.precision] or jax.config.jax_default_matmul_precision
        with jax.default_matmul_precision(products), activation_type(self.precision):
            differentiate = self._gradients if self.parts == 1 else self._accumulated
            gradients, variables, scores = differentiate(state.variables, batch, model_key)
        error = 1 - scores["accuracy"]
        updates, optimizer = self.optimizer.update(gradients, state.optimizer, variables["params"], error=error)
        variables = variables | {"params": optax.apply_updates(variables["params"], updates)}
        return TrainState(state.step + 1, variables, optimizer), scores

    def repeat(
        self, state: TrainState, batches: Example, count: Array, key: Array, ahead: bool = False
    ) -> tuple[TrainState, Scores]:
        """Steps through the first `count` of `batches` `[S, B, ...]`, and returns their scores, `[S]` each.

        With `ahead`, all batches are augmented before the first step, to the same effect.
        """
        if ahead and self.augments:
            steps, size = batches.per_point.points.shape[:2]
            keys = jax.vmap(lambda step: self._cloud_keys(key, step, size))(state.step + jnp.arange(steps))
            return dataclasses.replace(self, augments=False).repeat(state, self._augmented(batches, keys), count, key)
        step = jax.jit(lambda state, index: self(state, batches.at(index), key))

        def one(index: Array, carry: tuple[TrainState, Scores]) -> tuple[TrainState, Scores]:
            state, scores = step(carry[0], index)
            return state, {name: carry[1][name].at[index].set(value) for name, value in scores.items()}

        count = count.astype(jnp.int32)
        blank = {name: jnp.zeros(batches.size) for name in step.eval_shape(state, count)[1]}
        return lax.fori_loop(jnp.int32(0), count, one, (state, blank))

    def _cloud_keys(self, key: Array, step: Array, count: int) -> Array:
        return jax.random.split(jax.random.split(jax.random.fold_in(key, step))[0], count)

    def _augmented(self, batch: Example, keys: Array) -> Example:
        return batch._replace(per_point=self.augmentation.batch(keys, batch.per_point, self.network.points))

    def _gradients(self, variables: Variables, batch: Example, key: Array) -> tuple[Any, Variables, Scores]:
        """Returns the gradients, the variables with their new running statistics, and the scores."""
        task = self.network.task

        def objective(params: Any) -> tuple[Array, tuple[Scores, Variables]]:
            # Left alone, XLA might answer sharded weights by splitting the activations' channels instead.
            whole = variables | {"params": on_every_device(params)}
            outputs, statistics, diagnostics = self.network.train(whole, batch, key)
            scores = diagnostics | {"accuracy": task.accuracy(outputs.logits, batch)}
            return composite_loss(task, outputs.heads, batch, self.loss_settings), (scores, statistics)

        (loss, (scores, statistics)), gradients = jax.value_and_grad(objective, has_aux=True)(variables["params"])
        return gradients, variables | statistics, scores | {"loss": loss}

    def _accumulated(self, variables: Variables, batch: Example, key: Array) -> tuple[Any, Variables, Scores]:
        """Returns the same from one part after another. Part p has every `parts`-th row, so none changes its device."""
        parts = jax.tree.map(lambda values: values.reshape(-1, self.parts, *values.shape[1:]).swapaxes(0, 1), batch)

        def add(carry: tuple[Any, Variables], part: tuple[Example, Array]) -> tuple[tuple[Any, Variables], Scores]:
            gradients, changed, scores = self._gradients(carry[1], *part)
            return (optax.tree.add_scale(carry[0], 1 / self.parts, gradients), changed), scores

        start = optax.tree.zeros_like(variables["params"]), variables
        (gradients, variables), scores = lax.scan(add, start, (parts, jax.random.split(key, self.parts)))
        return gradients, variables, jax.tree.map(jnp.mean, scores)


def build_step(train: Any, loss: Any, network: Network, augmentation: Augmentation, steps_per_epoch: int) -> TrainStep:
    """Returns the step that a config's `train` and `loss` settings describe."""
    choose("train.precision", train.precision, _PRECISIONS)
    module = network.module.clone(implementation=train.kernels, rematerialise=train.rematerialise)
    return TrainStep(
        dataclasses.replace(network, module=module),
        build_optimizer(train, steps_per_epoch, BRANCHES if module.frozen else ()),
        augmentation,
        loss,
        train.accumulate,
        train.precision,
    )
