"""The LAMR paper's main experiment: five sources, and the four BSCD-FSL targets at 5, 20 and 50 shots."""

from lamr_jax.config import Config, EvalConfig, PretrainConfig


def get_config() -> Config:
    return Config(
        name="bscd",
        pretrain=PretrainConfig(sources=("mini_imagenet/train", "cub/base", "cifar100", "dtd", "caltech256")),
        eval=EvalConfig(
            targets=("chestx", "isic", "eurosat", "cropdiseases"),
            methods=("nnc", "lamr", "lamr++"),
            paper="lamr-table1",
        ),
    )
