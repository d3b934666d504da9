"""LAMR's Table 2: mini-ImageNet in two random splits, tested on its novel classes, against the plain extractor."""

from lamr_jax.config import Config, Variant, changed
from lamr_jax.configs import bscd


def get_config() -> Config:
    variants = (
        Variant("single-source", {"model.heads": False}, ("union-cc",)),
        Variant("multi-head", {}, ("nnc", "lamr", "lamr++")),
    )
    return changed(
        bscd.get_config(),
        {
            "name": "table2",
            "pretrain.sources": ("mini_imagenet/train",),
            "pretrain.only": "0",
            "pretrain.splits": 2,
            "variants": variants,
            "eval.targets": ("mini_imagenet/test",),
            "eval.shots": (1, 5),
            "eval.episodes": 2000,
            "eval.methods": ("union-cc", "nnc", "lamr", "lamr++"),
            "eval.paper": "lamr-table2",
        },
    )
