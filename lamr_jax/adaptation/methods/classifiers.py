"""Fine-tuned classifiers: Ft-LC, Ft-CC and their MSR forms (Table 6), and Linear and FN (Table 3)."""

import dataclasses

import jax
import jax.numpy as jnp
import optax

from lamr_jax.adaptation import losses
from lamr_jax.adaptation.method import Batch, Method, by_part
from lamr_jax.adaptation.methods.trained_heads import TrainedHeads
from lamr_jax.models.heads import unit
from lamr_jax.models.metrics import cosine
from lamr_jax.models.params import Tree


@dataclasses.dataclass(frozen=True, kw_only=True)
class FineTune(Method):
    """A new classifier on each head (eq. 3): linear from zero, or `cosine` from the class prototypes."""

    steps: int = 100
    cosine: bool = False
    rate: float = 0.01
    weight_decay: float = 1e-3

    def features(self, state: Tree, inputs: Tree) -> jax.Array:
        """[head, image, feature]."""
        return inputs.swapaxes(0, 1)

    def start(self, heads: Tree, support: Tree, members: jax.Array) -> Tree:
        return {"classifier": self.new_classifier(self.features({}, support), members)}

    def new_classifier(self, features: jax.Array, members: jax.Array) -> Tree:
        prototypes = losses.class_means(features, members)
        if self.cosine:
            return {"weights": unit(prototypes)}
        return {"weights": jnp.zeros_like(prototypes), "bias": jnp.zeros_like(prototypes[..., 0])}

    def optimizer(self, members: jax.Array) -> optax.GradientTransformation:
        return optax.chain(optax.add_decayed_weights(self.weight_decay), optax.sgd(self.rate, 0.9))

    def logits(self, state: Tree, inputs: Tree) -> jax.Array:
        """[head, image, class]."""
        features, classifier = self.features(state, inputs), state["classifier"]
        if self.cosine:
            return losses.SCALE * jax.vmap(cosine)(features, classifier["weights"])
        return features @ classifier["weights"].mT + classifier["bias"][:, None]

    def loss(self, state: Tree, batch: Batch) -> jax.Array:
        # Each class weighs the same, as in the papers' balanced tasks.
        balanced = batch.members / batch.members.sum(0).clip(min=1)
        return losses.cross_entropy(self.logits(state, batch.inputs), balanced, batch.all_members.any(0))

    def scores(self, state: Tree, queries: Tree) -> jax.Array:
        return self.logits(state, queries).mean(0) / self.sharpness(state)

    def sharpness(self, state: Tree) -> float:
        return losses.SCALE if self.cosine else 1.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class FineTuneHeads(TrainedHeads, FineTune):
    """The projection heads are trained with the classifiers."""

    def start(self, heads: Tree, support: Tree, members: jax.Array) -> Tree:
        return {"heads": heads, "classifier": self.new_classifier(self.features({"heads": heads}, support), members)}

    def optimizer(self, members: jax.Array) -> optax.GradientTransformation:
        return by_part(heads=optax.sgd(self.head_rate, 0.9), classifier=super().optimizer(members))
