"""Runs a backbone whose gradient nobody wants, in the way that suits the device."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp

from lamr_jax.models import policy, winograd
from lamr_jax.models.backbone import Layer
from lamr_jax.models.divisors import largest_divisor
from lamr_jax.models.params import Params, run_backbone, weights_digest

GROUP_IMAGES = 5  # that a convolutional backbone takes at a time
GROUP_PATCHES = 800  # that a transformer takes at a time: each product first packs its weights, whatever its rows

_last_converted: dict[tuple[str, jnp.dtype], Params] = {}


def run_frozen_backbone(params: Params, images: jax.Array, coarse: bool = False) -> tuple[Layer, ...]:
    """As `run_backbone`. A CPU takes a few images at a time, so that their maps stay in its cache.

    With `coarse` a CPU may also use bfloat16 for convolutions. Those are then off by about 1%, which suits only
    augmented views, whose own noise is far larger. A transformer then rounds its attention weights in place of its
    pixels, which is faster and errs less.
    """
    backbone, chosen = params.architecture.backbone, policy.current()
    if not chosen.frozen_in_groups or (backbone.convolutional and len(images) < winograd.LEAST_IMAGES):
        return run_backbone(params, images)
    apply: Any = functools.partial(backbone.apply, mutable=winograd.COLLECTION)
    weights = _converted(params, chosen.product_dtype, patches=not coarse).backbone
    variables = {"params": weights, "batch_stats": params.statistics}
    if backbone.convolutional:
        kernels = apply(variables, images[:1])[1]  # transformed once for all groups
        variables |= jax.tree.map(winograd.coarsened, kernels) if coarse else kernels
    most = GROUP_IMAGES if backbone.convolutional else GROUP_PATCHES // (images.shape[1] // backbone.stride) ** 2
    groups = images.reshape(-1, largest_divisor(len(images), most), *images.shape[1:])
    with policy.using(dataclasses.replace(chosen, coarse_attention=coarse and chosen.product_dtype == jnp.bfloat16)):
        layers = jax.lax.map(lambda group: apply(variables, group)[0], groups)
    return jax.tree.map(lambda leaf: leaf.reshape(len(images), *leaf.shape[2:]), layers)


def for_frozen_use(params: Params) -> Params:
    """The model with its dense layers' matrices in the policy's `product_dtype`, to be neither trained nor saved.

    `run_frozen_backbone` gives the same for it, and has then little to convert at each call.
    """
    chosen = policy.current()
    if not chosen.frozen_in_groups or params.architecture.backbone.convolutional:
        return params
    key = (weights_digest(params), chosen.product_dtype)
    if (known := _last_converted.get(key)) is None:
        _last_converted.clear()
        known = _last_converted[key] = _converted(params, chosen.product_dtype, patches=False)
    return known


def _converted(params: Params, dtype: jnp.dtype, patches: bool) -> Params:
    def converted(path: Any, weight: jax.Array) -> jax.Array:
        dense = path[-1].key == "kernel" and weight.ndim == 2
        return weight.astype(dtype) if dense and (patches or path[0].key != "patches") else weight

    return dataclasses.replace(params, backbone=jax.tree.map_with_path(converted, params.backbone))
