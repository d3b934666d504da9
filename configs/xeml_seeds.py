"""x-EML against x-EML*, whose episodes stay within one domain, over three seeds."""

from lamr_jax.config import Config, Variant, changed
from lamr_jax.configs import xeml


def get_config() -> Config:
    variants = tuple(
        Variant(f"{name}-seed{seed}", {"pretrain.episodes.cross_domain": across, "pretrain.seed": seed}, group=name)
        for seed in range(3)
        for name, across in {"x-eml*": False, "x-eml": True}.items()
    )
    return changed(xeml.get_config(), {"name": "xeml_seeds", "variants": variants, "eval.figures": False})
