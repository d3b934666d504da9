"""x-EML's Table 1: its seven rows, and untrained weights as a control."""

from lamr_jax.config import Config, Variant, changed
from lamr_jax.configs import xeml


def get_config() -> Config:
    within = {"pretrain.episodes.cross_domain": False}
    variants = (
        Variant("single-domain-s", {**within, "pretrain.only": "sketch"}),
        Variant("single-domain-c", {**within, "pretrain.only": "cartoon"}),
        Variant("single-domain-a", {**within, "pretrain.only": "art_painting"}),
        Variant("epi-fcr", {"pretrain.objective": "epi-fcr"}),
        Variant("lft", {"pretrain.objective": "lft"}),
        Variant("x-eml*", within),
        Variant("x-eml"),
        Variant("untrained", {"pretrain.steps": 0}),
    )
    return changed(xeml.get_config(), {"name": "xeml_table1", "variants": variants})
