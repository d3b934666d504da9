"""The single-source half of LAMR's Table 5, on mini-ImageNet in two random splits."""

from lamr_jax.config import Config, Variant, changed
from lamr_jax.configs import table5


def get_config() -> Config:
    return changed(
        table5.get_config(),
        {
            "name": "table5_single_source",
            "pretrain.sources": ("mini_imagenet/train",),
            "pretrain.only": "0",
            "pretrain.splits": 2,
            "variants": (Variant("single-source"),),
        },
    )
