"""Nearest-prototype classifiers: LAMR's NNC baseline (eqs. 4, 5 and 19) and ProtoNet."""

import dataclasses

import jax
import jax.numpy as jnp

from lamr_jax.adaptation.losses import SCALE, class_means
from lamr_jax.adaptation.method import Method
from lamr_jax.models.metrics import cosine, euclidean_scores
from lamr_jax.models.params import Tree


@dataclasses.dataclass(frozen=True, kw_only=True)
class NearestPrototype(Method):
    """The cosine to each class's mean feature, averaged over the heads."""

    def features(self, state: Tree, inputs: Tree) -> jax.Array:
        """[head, image, feature]. Methods that adapt the features override this."""
        return inputs.swapaxes(0, 1)

    def finish(self, state: Tree, heads: Tree, support: Tree, members: jax.Array) -> Tree:
        return state | {"prototypes": class_means(self.features(state, support), members)}

    def embedding(self, state: Tree, queries: Tree) -> tuple[jax.Array, jax.Array]:
        return self.features(state, queries), state["prototypes"]

    def scores(self, state: Tree, queries: Tree) -> jax.Array:
        return jax.vmap(cosine)(*self.embedding(state, queries)).mean(0)

    def sharpness(self, state: Tree) -> float:
        return SCALE


@dataclasses.dataclass(frozen=True, kw_only=True)
class ProtoNet(NearestPrototype):
    """The negative squared Euclidean distance instead (Snell et al. 2017)."""

    def scores(self, state: Tree, queries: Tree) -> jax.Array:
        features, prototypes = self.embedding(state, queries)
        one_each = jnp.eye(prototypes.shape[1])
        return jax.vmap(euclidean_scores, (0, None, 0))(prototypes, one_each, features).mean(0)

    def sharpness(self, state: Tree) -> float:
        return 1.0
