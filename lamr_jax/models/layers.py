"""The building blocks of the convolutional backbones."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from lamr_jax.models.backbone import BatchStatistics

EPSILON = 1e-5


class ConvNorm(nn.Module):
    """A bias-free convolution, padded symmetrically as in PyTorch, and its batch norm.

    With stored statistics the norm is folded into the kernel, which saves a pass over the feature map.
    """

    channels: int
    size: int = 3
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array, batch: BatchStatistics | None) -> jax.Array:
        kaiming = nn.initializers.variance_scaling(2.0, "fan_out", "normal")
        kernel = self.param("kernel", kaiming, (self.size, self.size, x.shape[-1], self.channels))
        scale = self.param("scale", nn.initializers.ones, (self.channels,))
        bias = self.param("bias", nn.initializers.zeros, (self.channels,))
        mean = self.variable("batch_stats", "mean", jnp.zeros, self.channels)
        var = self.variable("batch_stats", "var", jnp.ones, self.channels)
        if batch is None:
            gain = scale * jax.lax.rsqrt(var.value + EPSILON)
            return self._convolve(x, kernel * gain) + (bias - mean.value * gain).astype(x.dtype)
        y = self._convolve(x, kernel).astype(kernel.dtype)
        mean.value, var.value = _moments(y, batch)
        gain = scale * jax.lax.rsqrt(var.value + EPSILON)
        return (y * gain + (bias - mean.value * gain)).astype(x.dtype)

    def _convolve(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        padding = [(self.size // 2, self.size // 2)] * 2
        return jax.lax.conv_general_dilated(
            x, kernel.astype(x.dtype), (self.stride,) * 2, padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )


def _moments(y: jax.Array, batch: BatchStatistics) -> tuple[jax.Array, jax.Array]:
    """Each channel's mean and variance, from one pass over `y` [image, row, column, channel]."""
    where = None if batch.mask is None else batch.mask[:, None, None, None]
    images = len(y) if batch.mask is None else batch.mask.sum()
    sums = y.sum((0, 1, 2), where=where), (y * y).sum((0, 1, 2), where=where)
    if batch.axis_name is not None:
        sums, images = jax.lax.psum((sums, images), batch.axis_name)
    mean, square = (total / images / (y.shape[1] * y.shape[2]) for total in sums)
    return mean, jnp.maximum(square - mean * mean, 0)


def max_pool(x: jax.Array) -> jax.Array:
    """2x2 max pooling of [image, row, column, channel], which drops an odd last row and column."""
    rows, columns = x.shape[1] // 2, x.shape[2] // 2
    windows = x[:, : 2 * rows, : 2 * columns].reshape(len(x), rows, 2, columns, 2, -1)
    pairs = _larger(windows[:, :, 0], windows[:, :, 1])
    return _larger(pairs[:, :, :, 0], pairs[:, :, :, 1])


def _larger(a: jax.Array, b: jax.Array) -> jax.Array:
    """Not `max`, whose gradient looks for an equal value: XLA may recompute that with other rounding, and find none."""
    return jnp.where(a >= b, a, b)
