import json

import jax
import numpy as np
import pytest

import lamr_jax
from lamr_jax import InputError
from lamr_jax.data.catalog import open_set
from lamr_jax.models import hub
from lamr_jax.models.checkpoint import save_model
from lamr_jax.models.convnet import ConvNet
from lamr_jax.models.dinov2 import bicubic_matrix
from lamr_jax.models.heads import Heads
from lamr_jax.models.params import Architecture, init_params, run_backbone, run_heads


@pytest.fixture
def run(tmp_path):
    params = init_params(Architecture(ConvNet(image_size=16, channels=(4, 4)), Heads(order=0)), jax.random.key(0))
    save_model(params, tmp_path / "run")
    return params, tmp_path / "run"


def edit(run, change):
    description = json.loads((run / "model/model.json").read_text())
    change(description)
    (run / "model/model.json").write_text(json.dumps(description))


def test_a_run_opens_as_it_was_saved_and_is_not_overwritten(run):
    params, folder = run
    loaded = lamr_jax.load(folder)
    assert loaded.architecture == params.architecture
    jax.tree.map(np.testing.assert_array_equal, loaded, params)
    with pytest.raises(InputError, match="exists already"):
        save_model(params, folder)


def test_a_checkpoint_of_another_shape_or_format_is_named(run):
    edit(run[1], lambda description: description["architecture"]["backbone"].update(channels=[4, 8]))
    with pytest.raises(InputError, match=r"block1.bias holds \(4,\) and should hold \(8,\)"):
        lamr_jax.load(run[1])
    edit(run[1], lambda description: description.update(format=99))
    with pytest.raises(InputError, match="newer"):
        lamr_jax.load(run[1])


def test_wrong_sources_get_one_line(tmp_path, monkeypatch):
    def missing(name, file):
        raise LookupError(name)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", missing)
    for source, message in {
        tmp_path: "holds no model",
        "dinov2": "Hub names include",
        "facebook/dino2": "dinov2",
    }.items():
        with pytest.raises(InputError, match=message):
            lamr_jax.load(source)


def test_a_headless_model_gets_an_identity_head_for_lamr(run):
    digits = open_set("digits/novel", ".").subset(np.arange(10))
    lamr, nnc = (
        lamr_jax.adapt(run[0], digits, *rest, **options) for rest, options in [(["lamr"], {"steps": 0}), (["nnc"], {})]
    )
    np.testing.assert_allclose(lamr.similarities(digits.images), nnc.similarities(digits.images), atol=1e-5)


def test_bicubic_weights_at_half_a_pixel():
    np.testing.assert_allclose(bicubic_matrix(8, 4)[1, 1:5], [-0.09375, 0.59375, 0.59375, -0.09375])
    np.testing.assert_allclose(bicubic_matrix(5, 5), np.eye(5), atol=1e-7)


# The length, sum and maximum of PyTorch's own summary of the image below.
# benchmarks/hub_parity.py makes the full comparison.
PYTORCH = {
    "facebook/dinov2-small": (49.9988, -9.0731, 7.8250),
    "timm/resnet18.a1_in1k": (6.7311, 45.0018, 3.5666),
    "timm/resnet50.a1_in1k": (5.2414, 35.9189, 2.7889),
}


@pytest.mark.parametrize(
    "name", [hub.DEFAULT, "timm/resnet18.a1_in1k", pytest.param("timm/resnet50.a1_in1k", marks=pytest.mark.slow)]
)
def test_hub_models_give_pytorchs_features(name):
    try:
        folder = hub.fetch(name, hub.CONFIG).parent
        hub.fetch(name, hub.WEIGHTS)
    except InputError as error:
        pytest.skip(f"needs the hub: {error}")
    row, column, channel = np.indices((224, 224, 3))
    image = ((3 * row + 5 * column + 70 * channel) % 256 / np.float32(255))[None]
    with jax.default_matmul_precision("highest"):
        features = jax.jit(lambda p, x: run_heads(p, run_backbone(p, x)[-1]))(lamr_jax.load(folder), image)[0, 0]
    np.testing.assert_allclose([np.linalg.norm(features), features.sum(), features.max()], PYTORCH[name], rtol=2e-3)
