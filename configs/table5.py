"""The multi-source half of LAMR's Table 5: all eight combinations of the three adaptation losses."""

from lamr_jax.config import Config, changed
from lamr_jax.configs import bscd


def get_config() -> Config:
    methods = ("nnc", "pid", "cfd", "pc", "pid+pc", "cfd+pc", "pid+cfd", "lamr")
    return changed(bscd.get_config(), {"name": "table5", "eval.methods": methods, "eval.paper": "lamr-table5"})
