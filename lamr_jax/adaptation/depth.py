"""How deep a method adapts the backbone. Each depth maps what it trains onto ordinary backbone weights."""

import re

import jax
import jax.numpy as jnp
from flax import traverse_util

from lamr_jax.models.params import Tree

DEPTHS = ("none", "norms", "adapters", "last", "all")
Weights = dict[str, jax.Array]


def trainable(depth: str, backbone: Tree) -> Weights:
    """The starting values of what `depth` trains, by dotted name.

    `norms` is each norm layer's scale and shift, `adapters` a parallel 1x1 convolution beside each 3x3 one (TSA),
    and `last` the last third of the blocks.
    """
    flat = traverse_util.flatten_dict(backbone, sep=".")
    if depth == "norms":
        return {name: flat[name] for name in flat if _is_norm(name, flat)}
    if depth == "adapters":
        kernels = {name: weight for name, weight in flat.items() if weight.ndim == 4 and weight.shape[:2] == (3, 3)}
        return {name: 1e-4 * jnp.eye(*kernel.shape[2:]) for name, kernel in kernels.items()}
    if depth == "last":
        blocks = 1 + max(map(_block, flat))
        return {name: flat[name] for name in flat if _block(name) >= blocks - max(1, blocks // 3)}
    return flat if depth == "all" else {}


def merged(depth: str, backbone: Tree, trained: Weights) -> Tree:
    flat = traverse_util.flatten_dict(backbone, sep=".")
    if depth == "adapters":
        # A parallel 1x1 convolution is a change to the kernel's centre tap, and so costs no second convolution.
        trained = {name: jnp.asarray(flat[name]).at[1, 1].add(adapter) for name, adapter in trained.items()}
    return traverse_util.unflatten_dict(flat | trained, sep=".")


def _is_norm(name: str, flat: Weights) -> bool:
    layer, _, leaf = name.rpartition(".")
    return leaf in ("scale", "bias") and f"{layer}.scale" in flat


def _block(name: str) -> int:
    found = re.search(r"block(\d+)", name)
    return int(found[1]) if found else -1
