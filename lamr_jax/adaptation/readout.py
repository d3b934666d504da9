"""A readout turns features into scores. It is fitted in closed form."""

import dataclasses
from typing import ClassVar

import jax

from lamr_jax.errors import InputError
from lamr_jax.models.params import Tree


@dataclasses.dataclass(frozen=True, kw_only=True)
class Readout:
    """The fields are the user's settings. `fit`, `scores` and `similarities` are pure, and run under jit.

    `examples` and `queries` are features, from the tuner or else from the encoder.
    """

    traceable: ClassVar[bool] = True  # False: `fit` gets real arrays, outside jit, and may call any library

    def fit(self, examples: Tree, members: jax.Array) -> Tree:
        """The entries that it adds to the state. `members` is one-hot [image, class], with zeros for padding."""
        return {}

    def scores(self, state: Tree, queries: Tree) -> jax.Array:
        """[query, class]; the highest wins. A query's scores depend on no other query."""
        raise NotImplementedError

    def similarities(self, state: Tree, queries: Tree) -> jax.Array:
        """[query, class], not normalised across classes."""
        return self.scores(state, queries)

    def sharpness(self, state: Tree) -> float:
        """The factor that turns scores into logits before calibration."""
        return 1.0

    def head_weights(self, state: Tree) -> dict[str, float] | None:
        """Each head's share of the decision by name, if the readout weighs them."""
        return None

    def prototypes(self, state: Tree) -> jax.Array:
        """[head, class, feature]."""
        raise InputError("This method has no prototypes; use one such as nnc or lamr.")
