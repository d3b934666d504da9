"""Weights in one byte each, and the products that can then be taken in integers."""

import jax
import numpy as np

from lamr_jax.classifier.export.graph import Graph, Value, integers
from lamr_jax.models.params import Params

_LEAST_SHRUNK = 4096  # weights; fewer save too little
_LEAST_PEAK = 0.5  # so that a token with no positive value is not blown up
_MOST_IN_A_PAIR = 127  # and 1 for rounding: 255 x 128 is the most that fits 16 bits


def stored(graph: Graph, weights: Value, summed: tuple[int, ...]) -> Value:
    """Weights that a product sums over the axes `summed`. In int8 they become floats again as the file is loaded."""
    if not graph.int8 or isinstance(weights, str) or weights.size < _LEAST_SHRUNK or weights.dtype != np.float32:
        return weights
    levels, steps = _rounded(weights, np.abs(weights).max(summed, keepdims=True) / 127)
    return graph.add("Mul", graph.cast(levels, np.float32), steps)


def spare_first_layers(graph: Graph, params: Params) -> None:
    """Until a transformer's first block has raised them, faint patterns are too small for 256 levels."""
    first = jax.tree.leaves([params.backbone.get(layer) for layer in ("patches", "block0")])
    graph.delicate |= {graph.name(np.asarray(weights)) for weights in first if weights.ndim == 2}


def dense_product(graph: Graph, x: Value, kernel: Value) -> str:
    """[..., in] by [in, out]. In int8, `x` is rounded to 256 levels of its own range as the file runs."""
    if not graph.int8 or isinstance(kernel, str) or graph.name(kernel) in graph.delicate:
        return graph.add("MatMul", x, stored(graph, kernel, (0,)))
    if len(kernel) <= 2 * kernel.shape[1]:
        return _integer_product(graph, x, kernel)
    # A wide hidden layer is huge for a few tokens. With each token brought to one range, the error is halved.
    peaks = graph.add("Max", graph.add("ReduceMax", x, integers([-1])), np.array(_LEAST_PEAK, np.float32))
    return graph.add("Mul", _integer_product(graph, graph.add("Mul", x, graph.add("Reciprocal", peaks)), kernel), peaks)


def _integer_product(graph: Graph, x: Value, kernel: np.ndarray) -> str:
    # An x86 processor without VNNI adds the products of two neighbouring rows in 16 bits, which must not overflow.
    pairs = np.abs(kernel[1:] + kernel[:-1]).max(0, initial=0)
    levels, steps = _rounded(kernel, np.maximum(pairs, np.abs(kernel).max(0)) / _MOST_IN_A_PAIR)
    x_levels, x_step, x_zero = graph.add_several(3, "DynamicQuantizeLinear", x)
    sums = graph.cast(graph.add("MatMulInteger", x_levels, levels, x_zero), np.float32)
    return graph.add("Mul", sums, graph.add("Mul", x_step, steps))


def _rounded(weights: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    steps = steps.clip(min=np.finfo(np.float32).tiny)
    return np.rint(weights / steps).astype(np.int8), steps
