import jax
import numpy as np
import pytest

from lamr_jax.models.heads import Heads
from lamr_jax.models.params import Architecture, init_params
from lamr_jax.models.resnet12 import ResNet12


@pytest.fixture(scope="session")
def params():
    """A small ResNet12 with random weights, which sees frames of 32 px."""
    backbone = ResNet12(image_size=21, channels=(8, 8, 16, 16))
    return init_params(Architecture(backbone, Heads(("first", "joint"))), jax.random.key(0))


@pytest.fixture(scope="session")
def pictures():
    """Makes `count` noisy frames of a class's own colour."""

    def make(label, count, seed=0):
        colour = np.random.default_rng(label).integers(40, 216, 3)
        noise = np.random.default_rng([label, seed]).integers(-40, 41, (count, 32, 32, 3))
        return (colour + noise).astype(np.uint8)

    return make
