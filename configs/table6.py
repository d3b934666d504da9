"""LAMR's Table 6: other classifiers on the same multi-source model."""

from lamr_jax.config import Config, changed
from lamr_jax.configs import bscd


def get_config() -> Config:
    methods = ("fixed-msr", "ft-lc", "ft-cc", "ft-msr-lc", "ft-msr-cc", "lamr")
    return changed(bscd.get_config(), {"name": "table6", "eval.methods": methods, "eval.paper": "lamr-table6"})
