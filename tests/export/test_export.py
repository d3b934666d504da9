"""Exported files against the classifiers that they came from."""

import dataclasses
import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
import tifffile
from PIL import ExifTags, Image

import lamr_jax
from lamr_jax import InputError, cli
from lamr_jax.adaptation import registry
from lamr_jax.adaptation.composed import Composed
from lamr_jax.adaptation.methods.prototypes import NearestPrototype
from lamr_jax.classifier.export import rules
from lamr_jax.classifier.export.inputs import Input
from lamr_jax.classifier.export.runtime import open_session
from lamr_jax.images.depths import Depths
from lamr_jax.images.intensity import Scale
from lamr_jax.models.convnet import ConvNet
from lamr_jax.models.heads import Heads
from lamr_jax.models.params import Architecture, init_params, join_members
from lamr_jax.models.resnet import ResNet
from lamr_jax.models.transformer import VisionTransformer

pytestmark = pytest.mark.filterwarnings("ignore:Some images are several times the size")


def assert_same_answers(classifier, path, images, given=None, within=0.02):
    session = open_session(path.read_bytes())
    answers = [session.run(None, {"image": image}) for image in given or images]
    probabilities, similarities, verdicts = zip(*answers, strict=True)
    with jax.default_matmul_precision("highest"):
        np.testing.assert_allclose(probabilities, classifier.predict_proba(images), atol=within)
        np.testing.assert_allclose(similarities, classifier.similarities(images), atol=within)
        assert [str(verdict) for verdict in verdicts] == classifier.verdicts(images)


def support(pictures):
    return {label: pictures(label, 3) for label in range(3)}


def test_the_file_has_its_fixed_interface_and_answers_as_the_classifier(leaves, queries, tmp_path):
    agreement = leaves.export(path := tmp_path / "leaves.onnx")
    assert agreement.made_up and agreement.largest_difference < 0.02
    onnx.checker.check_model(path, full_check=True)
    session = open_session(path.read_bytes())
    assert [(each.name, each.type, each.shape) for each in session.get_inputs()] == [
        ("image", "tensor(uint8)", ["height", "width", 3])
    ]
    assert [each.name for each in session.get_outputs()] == ["probabilities", "similarities", "verdict"]
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == leaves.classes
    assert_same_answers(leaves, path, queries)

    always = lamr_jax.Classifier(dataclasses.replace(leaves.model, fitted=leaves.fitted._replace(doubt=9.0)))
    with jax.default_matmul_precision("highest"):
        looked_twice = (always.similarities(queries) == leaves.similarities(queries)).all(1)
    assert 0 < looked_twice.sum() < len(queries)


def test_both_looks_share_one_set_of_weights_and_int8_multiplies_in_integers(leaves, queries, tmp_path):
    agreement = leaves.export(path := tmp_path / "small.onnx", int8=True, check=queries)
    assert not agreement.made_up and agreement.images == len(queries) and 0 < agreement.mean_difference < 0.05
    [loop] = [node for node in onnx.load(path).graph.node if node.op_type == "Loop"]
    graph = onnx.helper.get_node_attr_value(loop, "body")
    [_, looks] = [node for node in graph.node if node.op_type == "If"]
    full = onnx.helper.get_node_attr_value(looks, "then_branch")
    kernels = [{node.input[1] for node in look.node if node.op_type == "MatMulInteger"} for look in (graph, full)]
    assert len(kernels[0]) == 6 and kernels[0] == kernels[1]  # those of the second block


@pytest.mark.parametrize("method", ["nnc", "lamr"])
def test_the_papers_methods_are_exported(params, pictures, queries, tmp_path, method):
    classifier = lamr_jax.adapt(params, support(pictures), method, **({"steps": 2} if method == "lamr" else {}))
    classifier.export(path := tmp_path / "file.onnx", check=queries[:1])
    assert_same_answers(classifier, path, queries)


@pytest.mark.slow
@pytest.mark.parametrize("method", {method: name for name, method in registry.METHODS.items()}.values())
def test_every_method_is_exported(params, pictures, tmp_path, method):
    short = {name: 1 for name in registry.METHODS[method].settings() if name.endswith("steps")}
    short |= {"lamr_steps": 0} if method == "auto++" else {}  # which it refuses
    classifier = lamr_jax.adapt(params, support(pictures), method, **short)
    assert classifier.export(tmp_path / "file.onnx", check=pictures(1, 2, seed=1)).largest_difference < 1e-3


BACKBONES = {
    "resnet": ResNet(32, units=(1, 1), bottleneck=True),
    "convnet": ConvNet(32, channels=(8, 8, 8)),
    "registers": VisionTransformer(
        32, channels=16, depth=2, heads=2, hidden=8, patch=8, grid=3, registers=2, gated=True
    ),
    "quick gelu": VisionTransformer(
        32, channels=16, depth=1, heads=1, hidden=32, patch=8, grid=4, activation="quick_gelu"
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*BACKBONES, "resnet12", "ensemble"])
def test_auto_is_exported_on_every_kind_of_backbone(params, pictures, queries, tmp_path, kind):
    if kind in BACKBONES:
        params = init_params(Architecture(BACKBONES[kind], Heads(order=0)), jax.random.key(0))
    model = join_members([params, params], ["a", "b"]) if kind == "ensemble" else params
    classifier = lamr_jax.adapt(model, support(pictures), copies=1)
    assert classifier.export(tmp_path / "small.onnx", int8=True, check=queries).mean_difference < 0.05
    classifier.export(path := tmp_path / "file.onnx")
    assert_same_answers(classifier, path, queries)


def grain(level, seed, size=(32, 32), spot=False):
    pixels = np.random.default_rng([level, seed]).normal(level, 12, (*size, 3)).clip(0, 255).astype(np.uint8)
    if spot:
        pixels[4:10, 20:26] = (255, 0, 255)
    return pixels


def test_a_classifier_of_one_class_is_exported(params, tmp_path):
    classifier = lamr_jax.adapt(params, {"good": [grain(100, seed) for seed in range(10)]})
    images = [*(grain(100, seed) for seed in range(20, 23)), grain(100, 30, spot=True)]
    classifier.export(path := tmp_path / "good.onnx")
    assert classifier.verdicts(images)[-1] == "unknown" != classifier.verdicts(images)[0]
    assert_same_answers(classifier, path, images, within=1e-3)


def test_the_good_class_keeps_its_guard_and_a_frame_of_many_crops_is_not_sure(params, tmp_path):
    examples = {name: [grain(level, seed) for seed in range(10)] for name, level in (("good", 100), ("pale", 200))}
    classifier = lamr_jax.adapt(params, examples, "auto", copies=1)
    trust = classifier.model.trust()
    lenient = trust._replace(
        limits=trust.limits._replace(known=np.full(2, 1e-4), typical=np.full(2, 1e-4), probability=0)
    )
    classifier = lamr_jax.Classifier(dataclasses.replace(classifier.model, trust=lambda: lenient))
    images = [grain(200, 20), grain(100, 20, spot=True), grain(200, 20, size=(100, 150))]
    classifier.export(path := tmp_path / "guarded.onnx", check=images)
    assert classifier.predict(images[:2]) == ["pale", "good"]
    assert classifier.verdicts(images) == ["sure", "unknown", "review"]
    assert_same_answers(classifier, path, images)


def test_many_bands_go_in_as_raw_values(params, tmp_path):
    def scene(label, seed, side=40):
        levels = 1000 + 600 * np.random.default_rng(label).random(5) * [1, 1, 0, 3, 1]
        return np.random.default_rng([label, seed]).normal(levels, 80, (side, side + 3, 5)).astype(np.uint16)

    classifier = lamr_jax.adapt(params, {label: [scene(label, n) for n in range(3)] for label in range(3)}, "nnc")
    scenes = [scene(label, 9, side) for label, side in enumerate((40, 17, 250))]
    classifier.export(path := tmp_path / "bands.onnx")
    assert open_session(path.read_bytes()).get_inputs()[0].shape == ["height", "width", 5]
    assert_same_answers(classifier, path, scenes, [each.astype(np.float32) for each in scenes])


def test_deep_grey_images_go_in_with_one_band(params, pictures, tmp_path):
    def heights(label, seed):
        values = pictures(label, 1, seed)[0, ..., :1] * np.float32(3) - 200
        tifffile.imwrite(path := tmp_path / f"{label}-{seed}.tif", values[..., 0])
        return path, values

    classifier = lamr_jax.adapt(params, {label: [heights(label, n)[0] for n in range(3)] for label in range(3)}, "nnc")
    files, values = zip(*(heights(label, 9) for label in range(3)), strict=True)
    path = tmp_path / "deep.onnx"
    assert classifier.export(path, check=files).largest_difference < 0.01
    assert_same_answers(classifier, path, files, values)


def test_examples_of_mixed_depths_are_refused():
    with pytest.raises(InputError, match="mix depths"):
        Input.of(Scale(depths=Depths(None, 65535.0, 1.0)), 32)


def test_a_file_that_answers_differently_is_not_written(leaves, queries, tmp_path, monkeypatch):
    monkeypatch.setitem(rules.PRIMITIVES, "exp", lambda graph, _, x: graph.add("Cosh", x))
    with pytest.raises(InputError, match="too far"):
        leaves.export(tmp_path / "wrong.onnx", check=queries)
    assert not list(tmp_path.iterdir())


def test_a_method_that_cannot_be_exported_is_refused(params, pictures, tmp_path, monkeypatch):
    class Ranking(NearestPrototype):
        def similarities(self, state, queries):
            return jnp.sort(super().similarities(state, queries))

    monkeypatch.setitem(registry.METHODS, "ranking", Composed(readout=Ranking()))
    with pytest.raises(InputError, match="ranking cannot be exported: it uses the operation sort"):
        lamr_jax.adapt(params, support(pictures), "ranking").export(tmp_path / "file.onnx")


def test_a_missing_library_is_named(leaves, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"needs onnxruntime.*\[export\]"):
        leaves.export(tmp_path / "file.onnx")


def test_the_command_checks_real_files_and_replaces_only_an_export(leaves, queries, tmp_path, capsys):
    leaves.save(model := tmp_path / "leaves.lamr")
    (folder := tmp_path / "new").mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(queries[3]).save(folder / "sideways.jpg", exif=exif)
    Image.fromarray(queries[0]).convert("L").save(folder / "grey.png")
    Image.fromarray(np.dstack([queries[1], np.tri(160, dtype=np.uint8) * 255])).save(folder / "cut out.png")

    def export(output, check=folder):
        return cli.main(["export", str(model), "-o", str(output), "--check", str(check)]), *capsys.readouterr()

    for _ in range(2):
        status, out, _ = export(tmp_path / "out" / "leaves.onnx")
        assert status == 0 and "On 3 images, the file gives the classifier's label for 3 and its verdict for 3" in out
    saved, written = model.read_bytes(), (tmp_path / "out" / "leaves.onnx").read_bytes()
    (broken := tmp_path / "broken.png").write_text("no picture")
    for arguments, words in [
        ((model,), "left alone"),
        ((folder,), "left alone"),
        ((tmp_path / "out" / "leaves.onnx", broken), "broken.png"),
        ((tmp_path / "out" / "leaves.onnx", tmp_path / "absent"), "absent"),
    ]:
        status, _, err = export(*arguments)
        assert status == 1 and words in err and err.count("\n") == 1
    assert model.read_bytes() == saved and (tmp_path / "out" / "leaves.onnx").read_bytes() == written
