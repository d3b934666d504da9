"""A view says which encoding of an image is meant: by which encoder, of which plane, turned or cropped in which way."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from PIL import Image

from lamr_jax.data.augment import Augmentation
from lamr_jax.embedding.encoders import Encoder, encode, encode_augmented, image_seeds, pixels_seen
from lamr_jax.models.backbone import Backbone
from lamr_jax.models.params import Params, Tree

UPRIGHT = "upright"


def _cropped(left: float, top: float, extent: float, frames: np.ndarray, degrees: float = 0) -> np.ndarray:
    side, smooth = frames.shape[1], Image.Resampling.BICUBIC
    box = (side * left, side * top, side * (left + extent), side * (top + extent))
    return np.array([Image.fromarray(f).rotate(degrees, smooth).resize((side, side), smooth, box) for f in frames])


def _darker(frames: np.ndarray) -> np.ndarray:
    return np.rint(235 * (np.arange(256) / 255) ** 1.25).astype(np.uint8)[_cropped(0.02, 0.07, 0.9, frames)]


class Copy(NamedTuple):
    """A fixed change to uint8 [image, side, side, 3]. It is made on the host, so that all copies share one program."""

    make: Callable[[np.ndarray], np.ndarray]
    turned: bool = False  # or mirrored, which can change what a picture means
    swaps_sides: bool = False


# A support set takes the first so many. Saved classifiers know them by name, so a name keeps its meaning.
COPIES = {
    UPRIGHT: Copy(lambda frames: frames),
    "tilted": Copy(functools.partial(_cropped, 0.09, 0.09, 0.82, degrees=12)),
    "mirrored": Copy(lambda frames: frames[:, :, ::-1], turned=True),
    "left turn": Copy(lambda frames: np.rot90(frames, 1, (1, 2)), turned=True, swaps_sides=True),
    "darker": Copy(_darker),
    "flipped": Copy(lambda frames: frames[:, ::-1], turned=True),
    "right turn": Copy(lambda frames: np.rot90(frames, -1, (1, 2)), turned=True, swaps_sides=True),
    "half turn": Copy(lambda frames: frames[:, ::-1, ::-1], turned=True),
}


class View(NamedTuple):
    """With an `augmentation`, the encoding has an axis of `draws` random views, which `seed` decides."""

    encoder: Encoder
    plane: int = 0
    copy: str = UPRIGHT
    augmentation: Augmentation | None = None
    draws: int = 0
    seed: int = 0

    def encode(self, params: Params, frames: np.ndarray, aspects: np.ndarray) -> Tree:
        """Of this view's plane, uint8 [image, side, side, 3], and the pictures' aspect ratios [image]."""
        copy = COPIES[self.copy]
        frames = np.ascontiguousarray(copy.make(frames))
        if self.augmentation is None:
            return encode(self.encoder, params, frames, 1 / aspects if copy.swaps_sides else aspects)
        seeds = image_seeds(frames, self.seed)
        return encode_augmented(self.encoder, self.augmentation, self.draws, params, frames, seeds)

    def pixels(self, backbone: Backbone) -> int:
        """How many the backbone sees for one image."""
        return self.draws * backbone.image_size**2 or pixels_seen(self.encoder, backbone)

    def shapes(self, params: Params) -> Tree:
        """The shapes and types of one image's encoding, without computing it."""
        side = params.architecture.backbone.frame_size
        frames = jax.ShapeDtypeStruct((1, side, side, 3), np.uint8)
        if self.augmentation is None:
            return encode.eval_shape(self.encoder, params, frames, jax.ShapeDtypeStruct((1,), np.float32))
        seeds = jax.ShapeDtypeStruct((1,), np.uint32)
        return encode_augmented.eval_shape(self.encoder, self.augmentation, self.draws, params, frames, seeds)
