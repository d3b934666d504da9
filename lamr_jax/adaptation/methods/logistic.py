"""The practitioner's baseline: scikit-learn's logistic regression on the last class token or pooled map."""

import dataclasses
from typing import ClassVar

import jax
import numpy as np

from lamr_jax.adaptation.readout import Readout
from lamr_jax.models.heads import unit
from lamr_jax.models.metrics import class_means
from lamr_jax.models.params import Tree


@dataclasses.dataclass(frozen=True, kw_only=True)
class Logistic(Readout):
    """Reads `Summaries`, normalised, centred on the support set and normalised again. Classes weigh the same."""

    c: float = 100.0  # scikit-learn's C

    traceable: ClassVar[bool] = False  # a callback from jit can wait for ever for the thread that it occupies

    def fit(self, examples: Tree, members: jax.Array) -> Tree:
        features = _last(examples)
        centre = class_means(features, members).sum(0) / members.any(0).sum()
        weights = self._fit(np.asarray(unit(features - centre)), np.asarray(members))
        return jax.device_put({"centre": centre, "weights": weights[:, :-1], "bias": weights[:, -1]})

    def scores(self, state: Tree, queries: Tree) -> jax.Array:
        return unit(_last(queries) - state["centre"]) @ state["weights"].T + state["bias"]

    def _fit(self, features: np.ndarray, members: np.ndarray) -> np.ndarray:
        """[class, feature + 1]: the weights, then the intercept."""
        from sklearn.linear_model import LogisticRegression

        real = members.any(1)
        model = LogisticRegression(C=self.c, class_weight="balanced", max_iter=1000)
        model.fit(features[real], members[real].argmax(1))
        learned = np.column_stack([model.coef_, model.intercept_])
        weights = np.zeros((members.shape[1], learned.shape[1]), np.float32)
        weights[model.classes_] = learned if len(learned) > 1 else np.concatenate([-learned, learned]) / 2
        return weights


def _last(summaries: Tree) -> jax.Array:
    return unit(summaries[-1].reshape(len(summaries[-1]), -1))
