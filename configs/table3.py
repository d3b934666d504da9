"""LAMR's Table 3: mini-ImageNet as the only source, and the four BSCD-FSL targets."""

from lamr_jax.config import Config, Variant, changed
from lamr_jax.configs import bscd


def get_config() -> Config:
    protonet = {
        "pretrain.objective": "episodic",
        "pretrain.learning_rate": 0.01,  # squared distances give far larger gradients than cosines
        "pretrain.episodes.way": 5,
        "pretrain.episodes.queries": 15,
        "pretrain.episodes.cross_domain": False,
        "pretrain.episodes.held_out": 0.0,
    }
    variants = (
        Variant("protonet", protonet, ("protonet",)),
        Variant("single-source", {"model.heads": False}, ("linear", "mean-centroid", "ft-cc", "fn")),
        Variant("multi-head", {}, ("lamr", "lamr++")),
    )
    return changed(
        bscd.get_config(),
        {
            "name": "table3",
            "pretrain.sources": ("mini_imagenet/train",),
            "pretrain.only": "0",
            "pretrain.splits": 2,
            "variants": variants,
            "eval.methods": tuple(method for variant in variants for method in variant.methods),
            "eval.paper": "lamr-table3",
        },
    )
