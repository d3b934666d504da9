"""DINOv2 and timm ResNet weights, from their PyTorch safetensors."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from lamr_jax.errors import InputError, unknown
from lamr_jax.models.backbone import Backbone
from lamr_jax.models.dinov2 import DinoV2
from lamr_jax.models.heads import Heads
from lamr_jax.models.params import Architecture, Params, from_arrays
from lamr_jax.models.resnet import ResNet

DEFAULT = "facebook/dinov2-small"
EXAMPLES = "facebook/dinov2-{small,base,large,giant}, timm/resnet18.a1_in1k, timm/resnet50.a1_in1k"
CONFIG, WEIGHTS = "config.json", "model.safetensors"
_RESNETS = {"resnet18": ResNet(), "resnet50": ResNet(units=(3, 4, 6, 3), bottleneck=True)}

Arrays = dict[str, np.ndarray]


def fetch(name: str, file: str) -> Path:
    """The file from the hub's local cache, downloaded first if it is not there."""
    import huggingface_hub

    try:
        cached = huggingface_hub.try_to_load_from_cache(name, file)
        return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(name, file))
    except Exception as error:  # the client's errors have no common base
        raise InputError(
            f"{name} is not a folder, and the hub did not give its {file} ({type(error).__name__}). "
            f"Check the network and the name: {EXAMPLES}."
        ) from error


def read(config_file: Path, weights_file: Path) -> Params:
    """The backbone under one identity head."""
    try:
        config, weights = json.loads(config_file.read_bytes()), safetensors.numpy.load_file(weights_file)
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(f"Cannot read the model in {weights_file.parent}: {error}") from error
    kind = config.get("model_type") or config.get("architecture")
    if kind != "dinov2" and kind not in _RESNETS:
        raise unknown("kind of hub model", kind, ["dinov2", *(f"timm's {name}" for name in _RESNETS)])
    try:
        backbone, arrays, features = _dinov2(config, weights) if kind == "dinov2" else _resnet(_RESNETS[kind], weights)
    except KeyError as error:
        raise InputError(f"The {kind} model in {weights_file.parent} lacks {error}.") from error
    arrays["heads.projection0"] = np.eye(features)[None]
    arrays = {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}
    return from_arrays(Architecture(backbone, Heads(order=1)), arrays, str(weights_file))


def _dinov2(config: dict[str, Any], weights: Arrays) -> tuple[Backbone, Arrays, int]:
    weights = {name.removeprefix("dinov2."): array for name, array in weights.items()}
    channels, gated = config["hidden_size"], config.get("use_swiglu_ffn", False)
    positions = weights["embeddings.position_embeddings"][0]
    grid = round((len(positions) - 1) ** 0.5)
    patches = weights["embeddings.patch_embeddings.projection.weight"]
    arrays = {
        "token": weights["embeddings.cls_token"][0, 0] + positions[0],
        "positions": positions[1:].reshape(grid, grid, channels),
        "patches.kernel": patches.transpose(2, 3, 1, 0).reshape(-1, channels),
        "patches.bias": weights["embeddings.patch_embeddings.projection.bias"],
        "norm.scale": weights["layernorm.weight"],
        "norm.bias": weights["layernorm.bias"],
    }
    dense = {name: f"attention.attention.{name}" for name in ("query", "key", "value")} | {
        "out": "attention.output.dense",
        "fc1": "mlp.weights_in" if gated else "mlp.fc1",
        "fc2": "mlp.weights_out" if gated else "mlp.fc2",
    }
    for index in range(config["num_hidden_layers"]):
        ours, theirs = f"block{index}", f"encoder.layer.{index}"
        for name, origin in dense.items():
            arrays[f"{ours}.{name}.kernel"] = weights[f"{theirs}.{origin}.weight"].T
            arrays[f"{ours}.{name}.bias"] = weights[f"{theirs}.{origin}.bias"]
        for half in "12":
            arrays[f"{ours}.norm{half}.scale"] = weights[f"{theirs}.norm{half}.weight"]
            arrays[f"{ours}.norm{half}.bias"] = weights[f"{theirs}.norm{half}.bias"]
            arrays[f"{ours}.gain{half}"] = weights[f"{theirs}.layer_scale{half}.lambda1"]
    backbone = DinoV2(
        image_size=16 * config["patch_size"],
        channels=channels,
        depth=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        hidden=len(arrays["block0.fc2.kernel"]),
        gated=gated,
        patch=config["patch_size"],
        grid=grid,
        epsilon=config.get("layer_norm_eps", 1e-6),
    )
    return backbone, {f"backbone.{name}": array for name, array in arrays.items()}, channels


def _resnet(backbone: ResNet, weights: Arrays) -> tuple[Backbone, Arrays, int]:
    pairs = {"stem": ("conv1", "bn1")}
    for stage, units in enumerate(backbone.units):
        for index in range(units):
            ours, theirs = f"block{stage}.unit{index}", f"layer{stage + 1}.{index}"
            for conv in range(3 if backbone.bottleneck else 2):
                pairs[f"{ours}.conv{conv}"] = (f"{theirs}.conv{conv + 1}", f"{theirs}.bn{conv + 1}")
            if f"{theirs}.downsample.0.weight" in weights:
                pairs[f"{ours}.skip"] = (f"{theirs}.downsample.0", f"{theirs}.downsample.1")
    arrays = {}
    for name, (convolution, norm) in pairs.items():
        arrays[f"backbone.{name}.kernel"] = weights[f"{convolution}.weight"].transpose(2, 3, 1, 0)
        arrays[f"backbone.{name}.scale"] = weights[f"{norm}.weight"]
        arrays[f"backbone.{name}.bias"] = weights[f"{norm}.bias"]
        arrays[f"statistics.{name}.mean"] = weights[f"{norm}.running_mean"]
        arrays[f"statistics.{name}.var"] = weights[f"{norm}.running_var"]
    return backbone, arrays, 2048 if backbone.bottleneck else 512
