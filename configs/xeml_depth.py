"""x-EML's Figure 2: backbones of more and more blocks."""

from lamr_jax.config import Config, Variant, changed
from lamr_jax.configs import xeml


def get_config() -> Config:
    variants = tuple(Variant(f"conv-{depth}", {"model.depth": depth}) for depth in range(3, 9))
    return changed(
        xeml.get_config(), {"name": "xeml_depth", "variants": variants, "eval.paper": "", "eval.figures": False}
    )
