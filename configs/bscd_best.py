"""Our best on the BSCD-FSL targets: `auto` and `auto++` on DINOv2-small, against logistic regression. No training."""

from lamr_jax.config import Config, changed
from lamr_jax.configs import bscd


def get_config() -> Config:
    return changed(
        bscd.get_config(),
        {
            "name": "bscd_best",
            "checkpoint": "facebook/dinov2-small",
            "eval.methods": ("logistic", "auto", "auto++"),
        },
    )
