"""A few array sizes for all inputs, so that a new number of images or classes seldom compiles again."""

import itertools

import numpy as np

from lamr_jax.models import policy
from lamr_jax.models.backbone import Backbone

# People collect round numbers of examples, so these need no padding.
_ROUND = (10, 15, 20, 25, 30, 40, 50, 75)
_CHUNKS = (1, 5, 25, 100, 400)
_LEAST_LONE_PIXELS = 160**2  # padding a smaller image to a whole chunk is hardly felt


def bucket(count: int) -> int:
    """The least of 5, 10, 15, 20, 25, 30, 40, 50, 75, 100, 150, ... that holds `count`."""
    sizes = (size * 10**power for power in itertools.count() for size in _ROUND)
    return 5 if count <= 5 else next(size for size in sizes if size >= count)


def chunk_size(backbone: Backbone, count: int, pixels: int) -> int:
    """How many of `count` images to embed at once, if the backbone sees `pixels` pixels of each."""
    if policy.current().cpu and not backbone.convolutional:  # larger chunks gain nothing, and each size compiles
        return 1 if count == 1 and pixels >= _LEAST_LONE_PIXELS else min(max(3 * 224**2 // pixels, 1), 6)
    most = 4_000_000 if policy.current().cpu else policy.in_same_memory(20_000_000)
    allowed = [size for size in _CHUNKS if size == 1 or size * pixels <= most]
    if policy.current().cpu:  # which pays in full for padding
        allowed = [size for size in allowed if size <= 5 or (size <= 25 and -count % size <= count // 4)]
    return next((size for size in allowed if size >= count), allowed[-1])


def query_chunk_sizes(backbone: Backbone, pixels: int) -> set[int]:
    """Those for queries, on one device: one size, except where padding a lone image would be felt."""
    return {chunk_size(backbone, count, pixels) for count in ((1, 100) if policy.current().cpu else (100,))}


def readout_sizes() -> tuple[int, ...]:
    """Scoring is cheap, so a CPU has one size and one program."""
    return (25,) if policy.current().cpu else (100, 400)


def readout_size(count: int) -> int:
    """How many of `count` encodings to score at once."""
    return next((size for size in readout_sizes() if size >= count), readout_sizes()[-1])


def padded(array: np.ndarray, length: int) -> np.ndarray:
    """Repeats the last row up to `length`."""
    return array if len(array) == length else array[np.minimum(np.arange(length), len(array) - 1)]


def membership(labels: np.ndarray, images: int, classes: int) -> np.ndarray:
    """The one-hot [images, classes] matrix of `labels`. Padding rows and columns are zero."""
    members = np.zeros((images, classes), np.float32)
    members[np.arange(len(labels)), labels] = 1
    return members
