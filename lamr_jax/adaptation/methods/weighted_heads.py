"""The readout of `auto`: kernel ridge regression on a weighted sum of heads, with copies of the examples as rows."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np

from lamr_jax.adaptation import priors, ridge
from lamr_jax.adaptation.readout import Readout
from lamr_jax.adaptation.ridge import Solution
from lamr_jax.embedding.covariances import exact_matmul
from lamr_jax.embedding.pooling import SUMMARY
from lamr_jax.embedding.views import UPRIGHT
from lamr_jax.models.metrics import class_means
from lamr_jax.models.params import Tree

Heads = dict[str, jax.Array]  # unit vectors [image, feature], by name
_CLEARLY_MORE = 0.05  # in cosine
_FULL_SCORE = 0.6  # about that of an example for its own class


@dataclasses.dataclass(frozen=True, kw_only=True)
class WeightedHeads(Readout):
    """Weighs the heads, and the mixes of copies, by their priors and their leave-one-out errors."""

    ridge: float = 0.05
    selectivity: float = 3.0
    spread: float = 1.0  # the backbone's, by which familiarity is judged

    def fit(self, examples: Heads, members: jax.Array) -> Tree:
        return self.fit_copies((UPRIGHT,), examples, members)

    def fit_copies(
        self, names: tuple[str, ...], copies: Heads, members: jax.Array | np.ndarray, choices: Tree = None
    ) -> Tree:
        """`copies` are [image x copy, feature], and the first of the named ones is the example itself.

        `choices` are those of an earlier state, to be kept in place of weighing anew. Each step has a jit of its own,
        so that heads of one length, and then all looks, share their programs.
        """
        heads, rows, kernels = {}, {}, {}
        for name, features in sorted(copies.items()):
            heads[name], rows[name], kernels[name] = _centre_head(features, members)
        state, coefficients = self._regress(names, kernels, priors.summaries(copies), members, choices)
        for place, name in enumerate(heads):
            heads[name] |= _weighted_readout(rows[name], coefficients, state["choices"]["heads"], place)
        return state | {"heads": heads}

    def scores(self, state: Tree, queries: Heads) -> jax.Array:
        heads = state["heads"].items()
        parts = (exact_matmul(centred(queries[name], head["centre"]), head["readout"]) for name, head in heads)
        return sum(parts, state["intercept"])

    def similarities(self, state: Tree, queries: Heads) -> jax.Array:
        """From about 1 at a class's mean towards 0. A low score lowers it too, except in a state of format 2."""

        def distances(features: jax.Array, head: Tree) -> jax.Array:
            x, prototypes = features - head["centre"], head["prototypes"]
            squared = (x * x).sum(1)[:, None] - 2 * exact_matmul(x, prototypes.T) + (prototypes * prototypes).sum(1)
            return head["weight"] * squared / (2 * head["variance"] + 1e-8)

        shortfall = jax.nn.relu(_FULL_SCORE - self.scores(state, queries)) if "choices" in state else 0
        return jnp.exp(-shortfall - sum(distances(queries[name], head) for name, head in state["heads"].items()))

    def sharpness(self, state: Tree) -> float:
        return priors.sharpness(float(state["steadiness"]), int(state["classes"]))

    def head_weights(self, state: Tree) -> dict[str, float]:
        return {name: float(head["weight"]) for name, head in state["heads"].items()}

    @functools.partial(jax.jit, static_argnums=(0, 1))
    def _regress(
        self, names: tuple[str, ...], by_head: Heads, summaries: jax.Array, members: jax.Array, choices: Tree
    ) -> tuple[Tree, jax.Array]:
        """All of the state but its heads, and the coefficients, from each head's kernel of all copies."""
        kernels, step = jnp.stack(list(by_head.values())), len(names)
        known = priors.familiarity(summaries[::step], members) / self.spread
        weights, named = self._weigh_heads(list(by_head), kernels[:, ::step, ::step], members, known)
        weights = choices["heads"] if choices else weights
        kernel = jnp.tensordot(weights, kernels, 1, precision="highest")  # a CPU takes 100 times as long over a sum
        solution, votes = self._weigh_mixes(names, kernel, members, known, choices and choices["mixes"])
        offsets = ridge.class_offsets(kernel[::step, ::step], solution.left_out, members)
        with_next = by_head[SUMMARY].diagonal(1)[::step]
        return {
            "intercept": ridge.INTERCEPT * solution.coefficients.sum(0) - offsets,
            "choices": {"heads": weights, "mixes": votes},
            "error": ridge.held_out_error(solution.left_out, members),
            "left_out": solution.left_out,
            "familiarity": known,
            "naming": named,
            "steadiness": with_next.mean(where=members.any(1)) if names[1:] else jnp.float32(priors.USUAL_STEADINESS),
            "classes": members.any(0).sum(),
        }, solution.coefficients

    def _weigh_heads(
        self, names: list[str], kernels: jax.Array, members: jax.Array, known: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The heads' weights, and `priors.naming`."""

        def error(kernel: jax.Array) -> jax.Array:
            return ridge.held_out_error(ridge.solve(kernel, members, self.ridge).left_out, members)

        errors = jax.lax.map(error, kernels)
        sizes = members.sum(0)
        shots = (sizes > 0).sum() / ((sizes > 0) / sizes.clip(min=1)).sum()  # the small classes set the evidence
        return priors.head_weights(names, errors, known, shots, self.selectivity), priors.naming(names, errors, known)

    def _weigh_mixes(
        self, names: tuple[str, ...], kernel: jax.Array, members: jax.Array, known: jax.Array, votes: jax.Array | None
    ) -> tuple[Solution, jax.Array]:
        """The mean of the mixes' solutions under their `votes`, and those votes."""
        marks = priors.mix_marks(names)
        distinct, places = np.unique(marks, axis=0, return_inverse=True)
        solutions = jax.lax.map(functools.partial(ridge.solve, kernel, members, self.ridge), distinct)
        solutions = jax.tree.map(lambda part: part[places], solutions)
        if votes is None:
            errors = jax.vmap(ridge.held_out_error, (0, None))(solutions.left_out, members)
            votes = priors.mix_weights(errors, known, (marks * _misleading(kernel, members)).max(1))
        return jax.tree.map(lambda part: jnp.tensordot(votes, part, 1, precision="highest"), solutions), votes


@jax.jit
def _centre_head(copies: jax.Array, members: jax.Array) -> tuple[Tree, jax.Array, jax.Array]:
    """What a state keeps of a head's examples, the rows of the regression, and their kernel."""
    examples, shares = copies[:: len(copies) // len(members)], members.sum(1) / members.sum()
    centre = exact_matmul(shares, examples)
    kept = {
        "centre": centre,
        "prototypes": class_means(examples - centre, members),
        "variance": shares @ jnp.square(examples - centre).sum(1),
    }
    rows = centred(copies, centre)
    return kept, rows, exact_matmul(rows, rows.T)


@jax.jit
def _weighted_readout(rows: jax.Array, coefficients: jax.Array, weights: jax.Array, place: int) -> Tree:
    return {"weight": weights[place], "readout": weights[place] * exact_matmul(coefficients.T, rows).T}


def _misleading(kernel: jax.Array, members: jax.Array) -> jax.Array:
    """[copy]: whether such a copy of any example looks more like another class's example than like its original."""
    images, real = len(members), members.any(1)
    to_examples = kernel.reshape(images, -1, images, len(kernel) // images)[..., 0].swapaxes(0, 1)
    others = jnp.where((members @ members.T == 0) & real, to_examples, -1).max(2)
    return ((others > to_examples.diagonal(axis1=1, axis2=2) + _CLEARLY_MORE) & real).any(1)


def centred(features: jax.Array, centre: jax.Array) -> jax.Array:
    """Normalised again, unless all that is left is rounding error."""
    return (features - centre) * jax.lax.rsqrt(jnp.square(features - centre).sum(1, keepdims=True) + 1e-8)
