"""The pieces of an export against what they stand for: JAX's operations, and Pillow's resizing."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import PIL
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from lamr_jax.classifier.export.building import as_model
from lamr_jax.classifier.export.graph import Graph
from lamr_jax.classifier.export.inputs import Input
from lamr_jax.classifier.export.rules import NoRuleError
from lamr_jax.classifier.export.runtime import open_session
from lamr_jax.classifier.export.tracing import trace
from lamr_jax.images.decoding import decode
from lamr_jax.images.depths import Depths
from lamr_jax.images.intensity import Scale
from lamr_jax.models import operations

RANDOM = np.random.default_rng(0)
X, KERNEL = RANDOM.standard_normal((2, 6, 5, 4), np.float32), RANDOM.standard_normal((3, 2, 4, 7), np.float32)
LAYOUT = ("NHWC", "HWIO", "NHWC")


def finished(graph, declaration, values):
    outputs = [helper.make_empty_tensor_value_info(f"output{place}") for place in range(len(values))]
    return as_model(graph.finished([declaration], outputs, values))


def translated(function, x, int8=False):
    graph = Graph(int8)
    values = trace(graph, function, {"x": jax.ShapeDtypeStruct(x.shape, x.dtype)})
    return finished(graph, helper.make_tensor_value_info("x", 1, x.shape), values)


def run(model, x):
    return open_session(model.SerializeToString()).run(None, {"x": x})


FUNCTIONS = {
    "arithmetic": lambda x: [jnp.sin(x) ** 3 / jnp.cos(x / 9), jnp.floor(x), jnp.ceil(x), (3 * x).round(), x != x[0]],
    "activations": lambda x: [jax.nn.gelu(x), jax.nn.silu(x), jax.lax.erf(x), jax.nn.log_softmax(x), x.clip(-1, 1)],
    "logic": lambda x: jnp.where((x > 0) & ~(x >= 1) | (x <= -1), x, 2.0),
    "reductions": lambda x: [x.min((0, 2)), x.sum(()), x.argmin(1), x.argmax(), *jax.lax.top_k(x, 2)],
    "products": lambda x: [jnp.einsum("abcd,aecd->cbae", x, x), jnp.einsum("eb,abcd->ed", X[0, :, 0].T, x)],
    "moves": lambda x: [jnp.rot90(x, axes=(1, 2)), x[:, 1::2, [4, 0]], jnp.tile(x, 2), *jnp.split(x, [1], 2), *x],
    "joins": lambda x: [jnp.stack([x, -x], 2), jnp.pad(x, [(0, 0), (1, 2), (0, 3), (0, 0)], constant_values=8)],
    "convolution": lambda x: jax.lax.conv_general_dilated(x, KERNEL, (2, 1), [(1, 0), (2, 3)], None, (1, 2), LAYOUT),
    "pooling": lambda x: jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 2, 1), (1, 2, 1, 1), "SAME"),
    "loop": lambda x: jax.lax.fori_loop(0, 3, lambda step, y: y * x + step, x),
    "branches": lambda x: [jax.lax.cond(sign * x.sum() > 0, jnp.exp, jnp.abs, x) for sign in (1, -1)],
    "transformer": lambda x: [
        operations.attention(x, x[::-1], 2 * x),
        operations.layer_norm(x, X[0, 0, 0], X[1, 1, 1], 0.1),
        operations.exact_gelu(operations.dense(x, KERNEL[0, 0], KERNEL[1, 1, 1])),
    ],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_traced_function_gives_what_jax_gives(name):
    expected = jax.tree.leaves(jax.jit(FUNCTIONS[name])(X))
    for found, wanted in zip(run(translated(FUNCTIONS[name], X), X), expected, strict=True):
        np.testing.assert_allclose(found, np.asarray(wanted), rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (jnp.sort, "sort"),
        (lambda x: x[x.argmax() // 120], "depend on the image|operation"),
        (lambda x: jax.lax.map(jnp.exp, x), "scan"),
    ],
)
def test_what_has_no_rule_is_named(function, words):
    with pytest.raises(NoRuleError, match=words):
        translated(function, X)


def test_an_int8_product_is_close_and_cannot_overflow_in_pairs():
    x, kernel = RANDOM.standard_normal((9, 64), np.float32), RANDOM.standard_normal((64, 80), np.float32)
    kernel[:, 0], kernel[:, 1] = 0, 1
    model = translated(lambda x: operations.dense(x, kernel, kernel[0]), x, int8=True)
    [levels] = (array for array in map(numpy_helper.to_array, model.graph.initializer) if array.dtype == np.int8)
    assert 255 * np.abs(levels[1:].astype(int) + levels[:-1]).max() < 2**15
    assert np.abs(run(model, x)[0] - x @ kernel - kernel[0]).mean() < 0.02 * np.abs(x @ kernel).mean()


@functools.cache
def planes_in_onnx(scale):
    graph, taken = Graph(), Input.of(scale, 16)
    values = trace(graph, lambda square, aspect: (taken.planes(square), aspect), taken.squashed(graph, "image"))
    session = open_session(finished(graph, taken.declaration(), values).SerializeToString())
    return lambda image: session.run(None, {"image": taken.read(image, "it")})


SCALES = [
    (Scale(), np.uint8, 3),
    (Scale(picked=(2, 0), ends=((0, 1), (0.1, 0.9))), np.uint8, 3),
    (Scale(ends=((0.001, 0.003),) * 3, depths=Depths(None, 65535.0)), np.uint16, 1),
    (Scale(5, ends=((0, 0.004), (0.001, 0.003), *[(0, 0.005)] * 3), depths=Depths(None, 65535.0)), np.uint16, 5),
    (Scale.released(20.0, 200.0), np.uint16, 3),
]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(5, 400), st.integers(5, 400), st.sampled_from(SCALES))
@example(1, 1, SCALES[0])
@example(16, 97, SCALES[0])
def test_an_image_of_any_size_becomes_the_planes_that_the_classifier_sees(height, width, kind):
    scale, dtype, bands = kind
    height = width if bands > 4 else height  # or the array would be taken for one with its bands first
    image = np.random.default_rng(height).integers(80, 216, (height, width, bands)).astype(dtype)
    image[height // 2 :] //= 2  # and none near black or white, which Pillow's releases clip after different passes
    frame, (planes, aspect) = decode(image, 16), planes_in_onnx(scale)(image)
    differences = np.abs(planes.astype(int) - scale.planes(frame, "it"))
    assert differences.max() <= 2 and differences.mean() < 0.4
    assert aspect == pytest.approx(frame.aspect)


@pytest.mark.skipif(int(PIL.__version__.split(".")[0]) < 13, reason="earlier releases always start with the columns")
@pytest.mark.parametrize("shape", [(20, 12), (24, 20), (25, 20), (40, 9), (12, 40), (10, 5), (192, 20), (100, 190)])
def test_bytes_are_rounded_as_in_pillow(shape):
    image = np.random.default_rng(0).integers(80, 176, (*shape, 3), np.uint8)
    assert np.mean(planes_in_onnx(Scale())(image)[0][0] != decode(image, 16).pixels) < 0.03


def test_missing_values_are_black_as_for_the_classifier(tmp_path):
    values = RANDOM.uniform(-50, 300, (40, 30)).astype(np.float32)
    values[5:20, :9], values[30, 20] = np.nan, np.inf
    np.save(path := tmp_path / "heights.npy", values)
    scale = Scale.fit([frame := decode(path, 16)])
    assert np.abs(planes_in_onnx(scale)(path)[0].astype(int) - scale.planes(frame, "it")).max() <= 1
