"""Crops, flips and colour jitter on the device. A crop and its resize are two small matrix products."""

import dataclasses

import jax
import jax.numpy as jnp

LUMA = (0.299, 0.587, 0.114)


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """A crop of `min_area` to all of the frame, a mirror image half the time, and colour `jitter`.

    Jitter scales brightness, contrast and saturation, never hue. `turns` adds random quarter turns.
    """

    min_area: float = 0.3
    jitter: float = 0.2
    turns: bool = False

    def __call__(self, keys: jax.Array, frames: jax.Array, size: int, dtype: jnp.dtype) -> jax.Array:
        """One key an image; uint8 [image, side, side, 3] to [image, size, size, 3] in [0, 1]."""
        draws = jax.vmap(lambda key: jax.random.uniform(key, (10,), jnp.float32))(keys).T
        area, aspect = self.min_area + (1 - self.min_area) * draws[0], (4 / 3) ** (2 * draws[1] - 1)
        height, width = jnp.sqrt(area / aspect).clip(max=1), jnp.sqrt(area * aspect).clip(max=1)
        rows = _crop_matrix((1 - height) * draws[2], height, frames.shape[1], size)
        columns = _crop_matrix((1 - width) * draws[3], width, frames.shape[2], size)
        columns = jnp.where(draws[4, :, None, None] < 0.5, columns[:, ::-1], columns)
        if self.turns:
            rows = jnp.where(draws[5, :, None, None] < 0.5, rows[:, ::-1], rows)
            frames = jnp.where(draws[6, :, None, None, None] < 0.5, frames.swapaxes(1, 2), frames)
        x = _resample(frames, rows, columns, dtype)

        brightness, contrast, saturation = (1 + self.jitter * (2 * draws[7:] - 1))[..., None, None, None]
        grey = (x * jnp.array(LUMA, jnp.float32)).sum(-1, keepdims=True)
        mean = grey.mean((1, 2), keepdims=True)
        x = brightness * (mean + contrast * (grey + saturation * (x - grey) - mean))
        return x.clip(0, 1).astype(dtype)


def centre_view(frames: jax.Array, size: int, dtype: jnp.dtype, share: float = 1.0) -> jax.Array:
    """The central `share` of the side of uint8 [image, side, side, 3], as [image, size, size, 3] in [0, 1]."""
    if share == 1 and frames.shape[1] == size:
        return (frames.astype(jnp.float32) / 255).astype(dtype)
    matrix = _crop_matrix(jnp.full(1, (1 - share) / 2), jnp.full(1, share), frames.shape[1], size)
    matrix = jnp.broadcast_to(matrix, (len(frames), *matrix.shape[1:]))
    return _resample(frames, matrix, matrix, dtype).astype(dtype)


def _crop_matrix(start: jax.Array, extent: jax.Array, side: int, size: int) -> jax.Array:
    """[image, size, side] antialiased bilinear weights; `start` and `extent` [image] are shares of the side."""
    step = (extent * side / size)[:, None, None]
    centres = start[:, None, None] * side + (jnp.arange(size)[:, None] + 0.5) * step
    weights = jax.nn.relu(1 - jnp.abs(jnp.arange(side) + 0.5 - centres) / jnp.maximum(step, 1))
    return weights / weights.sum(-1, keepdims=True)


def _resample(frames: jax.Array, rows: jax.Array, columns: jax.Array, dtype: jnp.dtype) -> jax.Array:
    # Channels first, so that both products run along long axes.
    x = jnp.einsum("nar,nkrc->nkac", rows.astype(dtype), frames.transpose(0, 3, 1, 2).astype(dtype))
    x = jnp.einsum("nkac,nbc->nkab", x, columns.astype(dtype))
    return x.transpose(0, 2, 3, 1).astype(jnp.float32) / 255
