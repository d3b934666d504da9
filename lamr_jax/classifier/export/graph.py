"""An ONNX graph under construction."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import xxhash
from onnx import helper, numpy_helper

Value = str | np.ndarray  # the name of what the graph computes, or a constant


class Graph:
    """Equal constants are stored once, also across branches, and an equal operation is computed once.

    With `int8`, the rules that add large weights store them in one byte each.
    """

    def __init__(self, int8: bool = False) -> None:
        self.int8 = int8
        self.delicate: set[str] = set()  # the names of weights whose inputs are not to be rounded
        self._nodes: list[onnx.NodeProto] = []
        self._computed: dict[str, list[str]] = {}
        self._constants: dict[str, np.ndarray] = {}
        self._digests: dict[bytes, str] = {}
        self._names = (f"v{number}" for number in itertools.count())

    @property
    def constant_bytes(self) -> int:
        return sum(constant.nbytes for constant in self._constants.values())

    def add(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        """The output of an operator. An input of "" is left out."""
        return self.add_several(1, operator, *inputs, **attributes)[0]

    def add_several(self, outputs: int, operator: str, *inputs: Value, **attributes: Any) -> list[str]:
        names = [self.name(value) for value in inputs]
        key = repr((operator, names, attributes))
        if key not in self._computed:
            self._computed[key] = list(itertools.islice(self._names, outputs))
            self._nodes.append(helper.make_node(operator, names, self._computed[key], **attributes))
        return self._computed[key]

    def name(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        digest = xxhash.xxh3_128(repr((value.dtype, value.shape)).encode())
        digest.update(repr(value.tolist()).encode() if value.dtype == object else value.tobytes())
        name = self._digests.setdefault(digest.digest(), f"c{len(self._digests)}")
        self._constants.setdefault(name, value)
        return name

    def cast(self, value: Value, dtype: Any) -> str:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshaped(self, value: Value, old: Sequence[int], new: Sequence[int]) -> Value:
        if tuple(old) == tuple(new):
            return value
        return self.add("Reshape", value, integers(new)) if isinstance(value, str) else value.reshape(new)

    def transposed(self, value: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return value
        return self.add("Transpose", value, perm=list(order)) if isinstance(value, str) else value.transpose(order)

    def either(
        self, condition: Value, then: Callable[[], Sequence[Value]], otherwise: Callable[[], Sequence[Value]]
    ) -> list[str]:
        """The results of one of two branches, of which only that one runs."""
        first, second = self._branch(then), self._branch(otherwise)
        outputs = list(itertools.islice(self._names, len(first.output)))
        self._nodes.append(
            helper.make_node("If", [self.name(condition)], outputs, then_branch=first, else_branch=second)
        )
        return outputs

    def repeat(self, most: int, initial: Sequence[Any], step: Callable[..., Sequence[Value]]) -> list[str]:
        """`step` gets its number and the values so far, and gives whether to go on and their successors."""
        inputs = [
            helper.make_tensor_value_info(next(self._names), helper.np_dtype_to_tensor_dtype(like.dtype), like.shape)
            for like in (integers(0), np.array(True), *initial)
        ]
        number, _, *carried = (each.name for each in inputs)
        body = self._branch(lambda: step(number, *carried))
        body.input.extend(inputs)
        outputs = list(itertools.islice(self._names, len(initial)))
        operands = [self.name(value) for value in (integers(most), np.array(True), *initial)]
        self._nodes.append(helper.make_node("Loop", operands, outputs, body=body))
        return outputs

    def finished(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto], values: Sequence[Value]
    ) -> onnx.GraphProto:
        """With only what the `values` of the `outputs` need."""
        graph = self._closed(outputs, values)
        graph.input.extend(inputs)
        for name in dict.fromkeys(name for node in graph.node for name in _read_by(node)):
            if name in self._constants:
                graph.initializer.append(numpy_helper.from_array(self._constants[name], name))
        return graph

    def _branch(self, build: Callable[[], Sequence[Value]]) -> onnx.GraphProto:
        outer, self._nodes, self._computed = (self._nodes, self._computed), [], dict(self._computed)
        values = build()
        branch = self._closed([onnx.ValueInfoProto(name=next(self._names)) for _ in values], values)
        self._nodes, self._computed = outer
        return branch

    def _closed(self, outputs: Sequence[onnx.ValueInfoProto], values: Sequence[Value]) -> onnx.GraphProto:
        pairs = zip(values, outputs, strict=True)
        ends = [helper.make_node("Identity", [self.name(value)], [output.name]) for value, output in pairs]
        needed, kept = {output.name for output in outputs}, []
        for node in reversed(self._nodes + ends):
            if needed.intersection(node.output):
                needed.update(_read_by(node))
                kept.append(node)
        return helper.make_graph(kept[::-1], next(self._names), [], outputs)


def integers(values: Any) -> np.ndarray:
    """As ONNX wants shapes, axes and indices."""
    return np.array(values, np.int64)


def _read_by(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _read_by(inner)
