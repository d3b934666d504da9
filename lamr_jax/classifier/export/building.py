"""Puts a classifier's ONNX model together."""

import functools
import json
from pathlib import Path

import jax
import numpy as np
import onnx
from onnx import helper

from lamr_jax.classifier.export.answering import STEPS, Answer, box, take_step
from lamr_jax.classifier.export.graph import Graph, Value, integers
from lamr_jax.classifier.export.inputs import NAME, Input
from lamr_jax.classifier.export.rules import NoRuleError
from lamr_jax.classifier.export.runtime import simplified
from lamr_jax.classifier.export.tracing import trace
from lamr_jax.classifier.export.weights import spare_first_layers
from lamr_jax.classifier.fitting import Model
from lamr_jax.classifier.storage import checked_label
from lamr_jax.classifier.verdicts import VERDICTS
from lamr_jax.errors import InputError
from lamr_jax.models import policy

_PRODUCER = "lamr-jax"
_OPSET, _IR_VERSION = 20, 9
_MOST_BYTES = 2**31 - 2**24  # a protocol buffer holds 2 GiB


def as_onnx(model: Model, given: Input, int8: bool) -> onnx.ModelProto:
    classes = json.dumps([checked_label(label) for label in model.classes])
    model.trust()  # which may still have to cross-validate, as the classifier does and not under the trace
    graph, blank = Graph(int8), Answer.blank(len(model.classes))
    for part in model.fitted.parts:
        spare_first_layers(graph, part.params)
    try:
        with policy.using(policy.PORTABLE), jax.default_matmul_precision(None):
            *results, index, _ = graph.repeat(STEPS, blank, functools.partial(_add_step, graph, model, given))
    except NoRuleError as error:
        raise InputError(f"The method {model.recipe.name} cannot be exported: it uses {error}.") from error
    verdict = graph.add("Gather", np.array(VERDICTS, object), index)
    if graph.constant_bytes > _MOST_BYTES:
        advice = "Use a smaller backbone." if int8 else "Export it in int8, or use a smaller backbone."
        raise InputError(f"This classifier has more than the 2 GB of weights that one ONNX file can hold. {advice}")
    outputs = [
        helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, [len(model.classes)]),
        helper.make_tensor_value_info("similarities", onnx.TensorProto.FLOAT, [len(model.classes)]),
        helper.make_tensor_value_info("verdict", onnx.TensorProto.STRING, []),
    ]
    exported = as_model(simplified(as_model(graph.finished([given.declaration()], outputs, [*results, verdict]))))
    helper.set_model_props(exported, {"classes": classes, "method": model.recipe.name, "input": given.description()})
    return exported


def as_model(graph: onnx.GraphProto) -> onnx.ModelProto:
    operators = [helper.make_opsetid("", _OPSET)]
    return helper.make_model(graph, opset_imports=operators, ir_version=_IR_VERSION, producer_name=_PRODUCER)


def is_exported(file: Path) -> bool:
    """Whether it begins as `as_model`'s models do."""
    start = onnx.ModelProto(ir_version=_IR_VERSION, producer_name=_PRODUCER).SerializeToString()
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        return opened.read(len(start)) == start


def _add_step(graph: Graph, model: Model, given: Input, step: str, *before: str) -> list[Value]:
    place = {
        graph.cast(step, np.int32): jax.ShapeDtypeStruct((), np.int32),
        graph.cast(graph.add("Shape", NAME, end=2), np.float32): jax.ShapeDtypeStruct((2,), np.float32),
    }
    corners = [graph.cast(corner, np.int64) for corner in trace(graph, functools.partial(box, model), place)]
    seen = given.squashed(graph, graph.add("Slice", NAME, *corners, integers([0, 1])))
    blank = Answer.blank(len(model.classes))
    carried = {name: jax.ShapeDtypeStruct(like.shape, like.dtype) for name, like in zip(before, blank, strict=True)}

    def stepped(step: jax.Array, sides: jax.Array, square: jax.Array, aspect: jax.Array, *answer: jax.Array) -> object:
        return take_step(model, step, sides, Answer(*answer), given.planes(square), aspect)

    return trace(graph, stepped, place | seen | carried)
