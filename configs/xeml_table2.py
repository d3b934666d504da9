"""x-EML's Table 2: Meta-Dataset's episodes of varying ways and shots, on its sets as class folders."""

from lamr_jax.config import Config, changed
from lamr_jax.configs import xeml


def get_config() -> Config:
    targets = ("omniglot", "cub", "dtd", "vgg_flower", "aircraft", "quickdraw", "traffic_sign", "mscoco")
    return changed(
        xeml.get_config(),
        {
            "name": "xeml_table2",
            "eval.targets": targets,
            "eval.variable": True,
            "eval.episodes_by_target": (),
            "eval.paper": "xeml-table2",
        },
    )
