"""LAMR's Figure 8: 1 to 16 splits of mini-ImageNet, at random (three trials) and by clustering."""

from lamr_jax.config import Config, Variant, changed
from lamr_jax.configs import bscd


def get_config() -> Config:
    variants = [Variant("single-source", {"model.heads": False, "pretrain.splitting": "random"})]
    for splits in (2, 4, 8, 16):
        for trial in range(3):
            changes = {"pretrain.splits": splits, "pretrain.splitting": "random", "pretrain.seed": trial}
            variants.append(Variant(f"random-{splits}-trial{trial}", changes, group=f"random-{splits}"))
        variants.append(
            Variant(f"clustering-{splits}", {"pretrain.splits": splits, "pretrain.splitting": "clustering"})
        )
    variants.append(Variant("untrained", {"model.heads": False, "pretrain.steps": 0}))
    return changed(
        bscd.get_config(),
        {
            "name": "figure8",
            "pretrain.sources": ("mini_imagenet/train",),
            "pretrain.only": "0",
            "variants": tuple(variants),
            "eval.targets": ("mini_imagenet/val",),
            "eval.shots": (1, 5),
            "eval.episodes": 200,
            "eval.methods": ("nnc", "lamr"),
            "eval.paper": "",
            "eval.figures": False,
        },
    )
