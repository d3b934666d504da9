"""The file's first steps, which squash an image of any size to a square as `images.frames` does.

JAX traces only arrays of known sizes, so these are written in ONNX.
"""

import numpy as np

from lamr_jax.classifier.export.graph import Graph, Value, integers
from lamr_jax.images.frames import REDUCING_GAP
from lamr_jax.images.levels import ABSURD

_PILLOWS_BICUBIC = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}
_PLANE = integers([0, 1])  # the axes of rows and columns
_AXES = np.arange(4)


def aspect_ratio(graph: Graph, image: str) -> str:
    sides = graph.cast(graph.add("Shape", image), np.float32)
    return graph.add("Div", graph.add("Gather", sides, integers(1)), graph.add("Gather", sides, integers(0)))


def square_picture(graph: Graph, image: str, size: int) -> str:
    """uint8 [height, width, 3] to [size, size, 3]."""
    return _squashed(graph, image, size, np.uint8)


def square_values(graph: Graph, image: str, size: int, colours: bool) -> str:
    """float32 [height, width, band] to [size, size, band]. Gaps take the least value of their band, or of `colours`."""
    absurd = np.array(ABSURD, np.float32)
    present = graph.add("Less", graph.add("Abs", image), absurd)
    least = graph.add("ReduceMin", graph.add("Where", present, image, absurd), integers([0, 1, 2][: 2 + colours]))
    least = graph.add("Where", graph.add("Less", least, absurd), least, np.zeros((), np.float32))
    filled = graph.add("Where", present, image, least)
    low, high = (graph.add(operator, filled, _PLANE) for operator in ("ReduceMin", "ReduceMax"))
    return graph.add("Min", graph.add("Max", _squashed(graph, filled, size, np.float32), low), high)


def _squashed(graph: Graph, image: str, size: int, dtype: type) -> str:
    sides = graph.add("Shape", image, end=2)
    factors = graph.add("Max", graph.add("Div", sides, integers(size * REDUCING_GAP)), integers(1))

    def resized(pixels: Value, scales: str = "") -> str:
        """By `scales` [4] if they are given. Each pass rounds to bytes, so they must come in Pillow's order."""
        # Runtimes are surest of images laid out as [1, band, row, column].
        batch = graph.add("Unsqueeze", graph.transposed(pixels, (2, 0, 1)), integers([0]))
        early = graph.add("And", _rows_first(graph, pixels, size), _AXES == 2)
        for axes in (early, graph.add("Xor", early, _AXES >= 2)):
            if scales:
                target = [graph.add("Where", axes, scales, np.ones(4, np.float32))]
            else:
                target = ["", graph.add("Where", axes, integers(size), graph.add("Shape", batch))]
            batch = graph.add("Resize", batch, "", *target, **_PILLOWS_BICUBIC)
        return graph.add("Transpose", graph.add("Squeeze", batch, integers([0])), perm=[1, 2, 0])

    def in_two_steps() -> list[Value]:
        means = _block_means(graph, image, sides, factors)
        if dtype is np.uint8:
            means = graph.cast(graph.add("Add", means, np.array(0.5, np.float32)), dtype)
        # The last block may be cut short, so the scale is given, and by a hair more than would round down to size - 1.
        extents = graph.add("Div", graph.cast(sides, np.float32), graph.cast(factors, np.float32))
        scales = graph.add("Div", np.array(size * (1 + 1e-6), np.float32), extents)
        return [resized(means, graph.add("Concat", np.ones(2, np.float32), scales, axis=0))]

    large = graph.add("Greater", graph.add("ReduceMax", factors, keepdims=0), integers(1))
    square = graph.either(large, in_two_steps, lambda: [resized(image)])[0]
    return graph.add("Reshape", square, integers([size, size, -1]))


def _rows_first(graph: Graph, image: Value, size: int) -> str:
    """Pillow 13 starts with the rows of an image that loses over twice as many of them as of its columns."""
    lost_rows, lost_columns = (
        graph.add("Sub", graph.add("Shape", image, start=axis, end=axis + 1), integers(size)) for axis in (0, 1)
    )
    return graph.add("Greater", lost_rows, graph.add("Max", graph.add("Mul", lost_columns, integers(2)), integers(0)))


def _block_means(graph: Graph, image: str, sides: str, factors: str) -> str:
    """Pillow's `reduce`, in float32: the means over blocks of `factors` rows and columns, cut short at the edges."""
    blocks = graph.add("Div", graph.add("Add", sides, graph.add("Sub", factors, integers(1))), factors)
    pads = graph.add("Concat", integers([0, 0]), graph.add("Sub", graph.add("Mul", blocks, factors), sides), axis=0)
    means = graph.cast(graph.add("Pad", image, pads, "", _PLANE), np.float32)
    for axis in (0, 1):
        side, factor, count = (graph.add("Gather", each, integers([axis])) for each in (sides, factors, blocks))
        before, after = graph.add("Shape", means, end=axis), graph.add("Shape", means, start=axis + 1)
        split = graph.add("Reshape", means, graph.add("Concat", before, count, factor, after, axis=0))
        starts = graph.add("Range", integers(0), graph.add("Squeeze", side), graph.add("Squeeze", factor))
        lengths = graph.cast(graph.add("Min", graph.add("Sub", side, starts), factor), np.float32)
        sums = graph.add("ReduceSum", split, integers([axis + 1]), keepdims=0)
        means = graph.add("Div", sums, graph.add("Unsqueeze", lengths, integers([1, 2][: 2 - axis])))
    return means
