"""x-EML: Conv-5 trained on episodes across the PACS domains but Photo, and tested on three unseen domains."""

from lamr_jax.config import Config, EvalConfig, ModelConfig, PretrainConfig, Variant


def get_config() -> Config:
    return Config(
        name="xeml",
        model=ModelConfig(backbone="convnet", heads=False),
        pretrain=PretrainConfig(
            objective="episodic",
            sources=("pacs/art_painting", "pacs/cartoon", "pacs/sketch"),
            learning_rate=0.0005,
            warmup=0.0,
            drop=1.0,
            weight_decay=0.0,
            augment=False,
        ),
        variants=(Variant("x-eml"),),
        eval=EvalConfig(
            targets=("omniglot", "mini_imagenet/test", "cub"),
            shots=(1, 5),
            episodes_by_target=(("omniglot", 1000),),
            methods=("protonet",),
            paper="xeml-table1",
        ),
    )
