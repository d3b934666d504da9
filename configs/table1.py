"""LAMR's Table 1: the multi-source methods on the same episodes, and untrained weights as a control."""

from lamr_jax.config import Config, Variant, changed
from lamr_jax.configs import bscd


def get_config() -> Config:
    variants = (
        Variant("union-cc", {"model.heads": False}, ("union-cc",)),
        Variant("ensemble", {"pretrain.objective": "ensemble"}, ("ensemble", "all-ebds", "ims-f")),
        Variant("film-pf", {"pretrain.objective": "film-pf"}, ("film-pf", "sur")),
        Variant("url", {"pretrain.objective": "url"}, ("url", "url+ad", "tsa")),
        Variant("multi-head", {}, ("nnc", "lamr", "lamr++")),
        Variant("untrained", {"pretrain.steps": 0}, ("nnc",)),
    )
    methods = tuple(dict.fromkeys(method for variant in variants for method in variant.methods))
    return changed(bscd.get_config(), {"name": "table1", "variants": variants, "eval.methods": methods})
