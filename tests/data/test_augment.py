import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

from lamr_jax.data.augment import Augmentation, centre_view

KEYS = jax.random.split(jax.random.key(0), 64)


def test_the_centre_view_is_pillows_bilinear_crop():
    frame = np.random.default_rng(0).integers(256, size=(40, 40, 3), dtype=np.uint8)
    expected = Image.fromarray(frame).resize((20, 20), Image.Resampling.BILINEAR, box=(5, 5, 35, 35))
    np.testing.assert_allclose(255 * centre_view(frame[None], 20, jnp.float32, 0.75)[0], expected, atol=1.01)


def test_crops_keep_their_area_range_and_half_are_mirrored():
    rows, columns = np.indices((128, 128)) * 2
    frames = np.broadcast_to(np.stack([rows, columns, rows], -1).astype(np.uint8), (64, 128, 128, 3))
    views = np.asarray(Augmentation(min_area=0.5, jitter=0)(KEYS, frames, 64, jnp.float32))
    height, width = views[:, -1, 0, 0] - views[:, 0, 0, 0], views[:, 0, -1, 1] - views[:, 0, 0, 1]
    area = height * np.abs(width)
    assert 0.47 < area.min() < 0.6 and 0.85 < area.max() <= 1 and 20 < (width < 0).sum() < 44


def test_jitter_keeps_the_hue():
    frames = np.full((64, 8, 8, 3), (140, 100, 80), np.uint8)
    red, green, blue = np.asarray(Augmentation(jitter=0.4)(KEYS, frames, 8, jnp.float32))[:, 0, 0].T
    np.testing.assert_allclose((red - green) / (green - blue), 2, rtol=1e-3)
    assert red.std() > 0.05


def test_turns_reach_every_side():
    frames = np.zeros((64, 16, 16, 3), np.uint8)
    frames[:, :8] = 255
    views = np.asarray(Augmentation(1.0, 0, turns=True)(KEYS, frames, 16, jnp.float32))[..., 0]
    sides = np.stack([views[:, 0], views[:, -1], views[:, :, 0], views[:, :, -1]]).mean(-1).argmax(0)
    assert set(sides) == {0, 1, 2, 3}
