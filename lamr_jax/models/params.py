"""Weights that know their own architecture."""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct, traverse_util

from lamr_jax.errors import InputError
from lamr_jax.models.architecture import Architecture
from lamr_jax.models.backbone import BatchStatistics, Layer
from lamr_jax.models.ensemble import Ensemble
from lamr_jax.models.heads import Heads
from lamr_jax.models.resnet12 import ResNet12

Tree = Any


@struct.dataclass
class Params:
    """A model, as a pytree: `backbone` and `heads` are Flax parameters, `statistics` the batch norms' moments."""

    backbone: Tree
    statistics: Tree
    heads: Tree
    architecture: Architecture = struct.field(pytree_node=False)

    def __repr__(self) -> str:
        size = sum(np.size(leaf) for leaf in jax.tree.leaves((self.backbone, self.heads)))
        kind, heads = type(self.architecture.backbone).__name__, self.architecture.heads.names
        return f"Params({kind}, heads={heads}, {size / 1e6:.1f}M parameters)"


def run_backbone(params: Params, images: jax.Array) -> tuple[Layer, ...]:
    """The layers of [image, size, size, 3] in [0, 1], with the stored batch statistics."""
    variables = {"params": params.backbone, "batch_stats": params.statistics}
    layers: Any = params.architecture.backbone.apply(variables, images)
    return layers


def run_backbone_on_batch(params: Params, images: jax.Array, batch: BatchStatistics) -> tuple[tuple[Layer, ...], Tree]:
    """The layers with the batch's own statistics, and those statistics, shaped like `params.statistics`."""
    variables = {"params": params.backbone, "batch_stats": params.statistics}
    layers, updated = params.architecture.backbone.apply(variables, images, batch, mutable="batch_stats")
    return layers, updated.get("batch_stats", {})


def run_heads(params: Params, last: Layer) -> jax.Array:
    """[head, image, feature]."""
    heads = params.architecture.heads
    features: Any = heads.apply({"params": params.heads}, heads.read(last))
    return features


@functools.partial(jax.jit, static_argnums=0)
def init_params(architecture: Architecture, key: jax.Array) -> Params:
    backbone_key, heads_key = jax.random.split(key)
    side = architecture.backbone.image_size
    layers, variables = architecture.backbone.init_with_output(backbone_key, jnp.zeros((1, side, side, 3)))
    heads = architecture.heads.init(heads_key, architecture.heads.read(layers[-1]))
    return Params(variables["params"], variables.get("batch_stats", {}), heads.get("params", {}), architecture)


def with_new_heads(params: Params, heads: Heads, key: jax.Array) -> Params:
    """The same backbone under freshly initialised heads."""
    side = params.architecture.backbone.image_size
    inputs = jax.eval_shape(lambda: heads.read(run_backbone(params, jnp.zeros((1, side, side, 3)))[-1]))
    weights = heads.init(key, jnp.zeros(inputs.shape)).get("params", {})
    return Params(params.backbone, params.statistics, weights, Architecture(params.architecture.backbone, heads))


def join_members(members: Sequence[Params], names: Sequence[str]) -> Params:
    """ResNet12s of one shape as an ensemble, whose heads are the members' pooled features."""
    first = members[0].architecture.backbone
    if type(first) is not ResNet12:
        raise InputError(f"Ensembles are made of ResNet12s, not of {type(first).__name__}.")
    backbone = Ensemble(first.image_size, first.mean, first.deviation, channels=first.channels, members=len(members))
    return Params(
        backbone={f"member{index}": member.backbone for index, member in enumerate(members)},
        statistics={f"member{index}": member.statistics for index, member in enumerate(members)},
        heads={},
        architecture=Architecture(backbone, Heads(tuple(names), order=0)),
    )


def to_arrays(params: Params) -> dict[str, np.ndarray]:
    """`named_weights`, on the host."""
    return {name: np.asarray(leaf) for name, leaf in named_weights(params).items()}


def from_arrays(architecture: Architecture, arrays: dict[str, Any], origin: str | None) -> Params:
    """The inverse of `to_arrays`. Refuses weights that do not fit the architecture; `origin` names them.

    That check is felt in a command's start-up. An `origin` of None skips it, for weights that a checksum vouches for.
    """
    if origin is not None:
        expected = named_weights(init_params.eval_shape(architecture, jax.eval_shape(jax.random.key, 0)))
        if misfit := first_misfit(arrays, expected):
            raise InputError(f"{origin} does not fit its architecture: {misfit}.")
    tree = traverse_util.unflatten_dict(jax.device_put(arrays), sep=".")
    return Params(tree["backbone"], tree.get("statistics", {}), tree.get("heads", {}), architecture)


def weights_digest(params: Params) -> str:
    """32 hexadecimal digits that stand for the architecture and the weights. Stored results are keyed by them.

    `params` remembers them for as long as it holds the same JAX arrays, which, unlike NumPy's, cannot be changed.
    """
    weights = named_weights(params)
    known, digest = vars(params).get("_digest", ({}, ""))
    if digest and known.keys() == weights.keys() and all(known[name] is weights[name] for name in weights):
        return digest
    hashed = hashlib.sha256(repr(params.architecture.to_dict()).encode())
    for name, leaf in sorted(weights.items()):
        hashed.update(name.encode())
        hashed.update(np.asarray(leaf).tobytes())
    digest = hashed.hexdigest()[:32]
    if all(isinstance(leaf, jax.Array) for leaf in weights.values()):
        vars(params)["_digest"] = weights, digest
    return digest


def first_misfit(arrays: dict[str, Any], expected: dict[str, Any]) -> str:
    """Describes the first of the named arrays that is missing, unexpected or of another shape; empty if all fit."""
    for name in sorted(expected.keys() | arrays.keys()):
        need, have = (np.shape(side[name]) if name in side else "nothing" for side in (expected, arrays))
        if need != have:
            return f"{name} holds {have} and should hold {need}"
    return ""


def named_weights(params: Params) -> dict[str, Any]:
    """The weights by dotted name, such as `backbone.block0.conv0.kernel`."""
    tree = {"backbone": params.backbone, "statistics": params.statistics, "heads": params.heads}
    return traverse_util.flatten_dict(tree, sep=".")
