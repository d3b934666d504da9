"""What the training loop needs to know about a way of training."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import numpy as np
import optax

from lamr_jax.models.params import Params, Tree, run_backbone_on_batch, run_heads
from lamr_jax.training.devices import Devices

WeightPath = tuple[str, ...]  # such as ("backbone", "block0", "conv0", "kernel") or ("extra", "classifier")


class Batch(NamedTuple):
    """One device's part of a step's images. Some objectives put a column axis, such as the domain, after the first."""

    images: jax.Array  # [image, ..., size, size, 3] in [0, 1]
    labels: jax.Array  # [image, ...], numbering the classes of all sources
    key: jax.Array  # the same on every device
    step: jax.Array
    steps: jax.Array
    devices: Devices = Devices()


class Outcome(NamedTuple):
    loss: jax.Array  # its mean over devices is minimised
    statistics: Tree  # the batch's, shaped like the model's
    metrics: dict[str, jax.Array]


@dataclasses.dataclass(frozen=True)
class Objective:
    """Numbers that differ between runs of one shape belong in `constants`: the runs then share a compiled step."""

    model: Params  # at the start
    loss: Callable[[Params, Tree, Tree, Batch], Outcome]  # of the model, `extra` and `constants`
    rows: Callable[[int], np.ndarray]  # a step's rows of the sources, [image, ...]; the step's number decides them
    extra: dict[str, Tree] = dataclasses.field(default_factory=dict)  # trained too, but no part of the model
    constants: dict[str, Tree] = dataclasses.field(default_factory=dict)
    rates: Callable[[WeightPath], float] = lambda path: 1.0  # a factor on a weight's learning rate; 0 freezes it
    optimisers: Mapping[str, optax.GradientTransformation] = dataclasses.field(default_factory=dict)  # for `extra`
    validate: Callable[[Params], float] | None = None  # held-out accuracy, to stop by


def pooled_features(model: Params, images: jax.Array, devices: Devices) -> tuple[jax.Array, Tree]:
    """A headless model's [image, feature] in training mode, and the batch's statistics."""
    layers, statistics = run_backbone_on_batch(model, images, devices.statistics)
    return run_heads(model, layers[-1])[0], statistics


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def accuracy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return 100 * (logits.argmax(-1) == labels).mean()


def adam(rate: float, weight_decay: float) -> optax.GradientTransformation:
    """Adam with the decay added to the gradient, as the compared methods have it."""
    return optax.chain(optax.add_decayed_weights(weight_decay), optax.adam(rate))


def random_weights(generator: np.random.Generator, *shape: int) -> np.ndarray:
    """Rows of about unit length."""
    return generator.normal(0, shape[-1] ** -0.5, shape).astype(np.float32)


def feature_size(model: Params) -> int:
    side = model.architecture.backbone.image_size
    images = jax.ShapeDtypeStruct((1, side, side, 3), np.float32)
    return jax.eval_shape(lambda params, x: pooled_features(params, x, Devices())[0], model, images).shape[-1]
