"""The transformer's standard operations. Each has a jit of its own, by whose name export finds ONNX's operator."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from lamr_jax.models import bfloat16, policy


@jax.jit
def dense(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    """Multiplies in the smaller of the input's and the kernel's types, and gives the input's."""
    dtype = min(x.dtype, kernel.dtype, key=lambda each: each.itemsize)
    y = jnp.matmul(x.reshape(-1, len(kernel)).astype(dtype), kernel.astype(dtype), preferred_element_type=x.dtype)
    return y.reshape(*x.shape[:-1], -1) + bias.astype(x.dtype)


@jax.jit
def layer_norm(x: jax.Array, scale: jax.Array, bias: jax.Array, epsilon: float) -> Any:
    """Over the last axis, in float32 or wider."""
    return nn.LayerNorm(epsilon, parent=None).apply({"params": {"scale": scale, "bias": bias}}, x)


@jax.jit
def exact_gelu(x: jax.Array) -> jax.Array:
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


@jax.jit
def attention(q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
    """Of [image, token, head, channel]. cuDNN's has no gradient for an odd number of tokens."""
    # With the division last, a CPU takes two thirds of the time of `dot_product_attention`.
    q, k, v = (x.swapaxes(1, 2) for x in (q * q.shape[-1] ** -0.5, k, v))
    logits = jnp.matmul(q, k.mT, preferred_element_type=jnp.float32)
    weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(-1, keepdims=True)))
    if policy.current().coarse_attention:
        return _coarse_mean(weights, v).astype(v.dtype).swapaxes(1, 2)
    return (weights.astype(v.dtype) @ v / weights.sum(-1, keepdims=True)).astype(v.dtype).swapaxes(1, 2)


def _coarse_mean(weights: jax.Array, v: jax.Array) -> jax.Array:
    """Of [image, head, token, channel]. A channel of ones sums the weights, which then need no copy in float32."""
    sums = bfloat16.product(weights, jnp.pad(v, [(0, 0)] * 3 + [(0, 1)], constant_values=1))
    return sums[..., :-1] / sums[..., -1:]
