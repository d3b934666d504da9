"""Both stages in a minute or two on a CPU: train on the digits 0 to 4, then tell 5 to 9 apart from a few examples."""

from lamr_jax.config import Config, EvalConfig, ModelConfig, PretrainConfig


def get_config() -> Config:
    return Config(
        name="quickstart",
        model=ModelConfig(width=0.25, image_size=16),
        pretrain=PretrainConfig(sources=("digits/base",), steps=300, batch_size=32, learning_rate=0.003, min_area=0.7),
        eval=EvalConfig(targets=("digits/novel",), shots=(5,), episodes=40, settings=("lamr.min_area=0.7",)),
    )
