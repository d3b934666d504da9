"""`auto++`: `auto` on a backbone that the LAMR losses have adapted, as deeply as the support set calls for."""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
import optax

from lamr_jax.adaptation.depth import DEPTHS
from lamr_jax.adaptation.method import Method
from lamr_jax.adaptation.methods.auto import Auto
from lamr_jax.adaptation.methods.lamr import Lamr
from lamr_jax.models.params import Params, Tree

WARM_UP = 5


@dataclasses.dataclass(frozen=True, kw_only=True)
class BackboneLamr(Lamr):
    """LAMR++ with Adam on the backbone, at a rate that warms up and then falls to zero."""

    batch_statistics: bool = False

    def backbone_optimizer(self) -> optax.GradientTransformation:
        def rate(step):  # type: ignore
            return self.backbone_rate * jnp.minimum(
                (step + 1) / WARM_UP, (self.steps - step) / max(self.steps - WARM_UP, 1)
            )

        return optax.adam(rate)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AutoDeep(Auto):
    depth: str = "auto"

    @property
    def depths(self) -> tuple[str, ...]:
        return ("auto", *DEPTHS)

    @property
    def shares_encodings(self) -> bool:
        return False

    def prelude(self, params: Params, try_out: Callable[[Method], Tree]) -> Method | None:
        return BackboneLamr(steps=40, depth="all", backbone_rate=5e-5, min_area=0.4, turns=True)
