"""LAMR's Table 4: one source, the merged sources and the multi-head model, each with no adaptation."""

from lamr_jax.config import Config, Variant, changed
from lamr_jax.configs import bscd


def get_config() -> Config:
    variants = (
        Variant("single-source", {"model.heads": False, "pretrain.only": "0"}),
        Variant("merged", {"model.heads": False}),
        Variant("multi-head"),
    )
    return changed(
        bscd.get_config(),
        {"name": "table4", "variants": variants, "eval.methods": ("nnc",), "eval.paper": "lamr-table4"},
    )
