"""Our methods."""

import dataclasses

from lamr_jax.adaptation.methods.lamr import Lamr


@dataclasses.dataclass(frozen=True, kw_only=True)
class Auto(Lamr):
    """LAMR itself, until something measures better."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class AutoDeep(Lamr):
    depth: str = "all"
