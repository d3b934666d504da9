import jax
import numpy as np
import pytest
from PIL import Image

import lamr_jax
from lamr_jax.models.heads import Heads
from lamr_jax.models.params import Architecture, init_params
from lamr_jax.models.transformer import VisionTransformer

CLASSES = ("healthy", "rust", "scab")


@pytest.fixture(autouse=True, scope="package")
def _no_telemetry():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ORT_DISABLE_TELEMETRY", "1")
        yield


@pytest.fixture(scope="session")
def transformer():
    """Its frames are large enough for a glance."""
    backbone = VisionTransformer(160, channels=16, depth=2, heads=2, hidden=32, patch=16, grid=4, gains=True)
    return init_params(Architecture(backbone, Heads(order=0)), jax.random.key(0))


@pytest.fixture(scope="session")
def leaves(transformer, pictures):
    """A classifier with both looks."""
    return lamr_jax.adapt(transformer, {name: pictures(label, 4) for label, name in enumerate(CLASSES)}, copies=1)


@pytest.fixture(scope="session")
def queries(pictures):
    """Of several sizes, from clearly one class to halfway between two."""
    sizes = [(32, 32), (160, 160), (7, 300), (333, 217), (1000, 1201), (90, 64)]
    blends = [
        (1 - share) * pictures(0, 1, 5)[0] + share * pictures(1, 1, 6)[0] for share in (0, 0.3, 0.47, 0.55, 1, 0.5)
    ]
    return [
        np.asarray(Image.fromarray(blend.astype(np.uint8)).resize(size, Image.Resampling.NEAREST))
        for blend, size in zip(blends, sizes, strict=True)
    ]
