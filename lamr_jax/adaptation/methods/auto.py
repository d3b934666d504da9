"""`auto`: training-free heads weighted for the task, copies of the examples, and a closer look only in doubt."""

import dataclasses
import functools

import jax
import numpy as np

from lamr_jax.adaptation import self_training
from lamr_jax.adaptation.method import Fitted, Method, Part, Support
from lamr_jax.adaptation.methods.lamr import Lamr, lamr_method
from lamr_jax.adaptation.methods.weighted_heads import WeightedHeads
from lamr_jax.adaptation.scorer import Scorer
from lamr_jax.embedding.bank import Bank
from lamr_jax.embedding.encoders import Encoder
from lamr_jax.embedding.pooling import PROPORTIONS, SOURCE, SUMMARY, Head, PooledHeads
from lamr_jax.embedding.views import COPIES, View
from lamr_jax.errors import InputError
from lamr_jax.models.params import Params, Tree

COPIES_BY_SIZE = ((64, 8), (256, 4), (512, 2))  # up to so many support images, so many rows each
LEAST_GLANCED_SIDE = 160  # a smaller frame is cheap enough, and would lose too much by halving
GLANCE_SHARE = 0.1  # of the scores of a query that gets both looks
USUAL_GLANCE_ERROR = 1.25  # as a multiple of the full look's
LEAST_PLANE_SHARE = 0.1  # of the best plane's; the others are not even embedded for a query


def _heads(size: int) -> tuple[Head, ...]:
    return (
        *(Head("centre covariance", place, size) for place in range(4)),
        *(Head("covariance", 3, 64), Head("maximum", 3)),
        *map(Head, (SUMMARY, "colours", "texture", "thumbnail", PROPORTIONS)),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Auto(Method):
    """Each look at each plane is a part with a readout of its own. The labels decide the planes' shares."""

    copies: int = 8  # the most rows that an example gets, itself included
    turns: bool = True  # whether examples may be turned or mirrored
    glance: bool = True  # whether a look at half the size comes first
    doubt: float = 0.25  # a query whose best class leads by less after the glance gets the full look
    focus: float = 3.0  # how strongly the centre heads favour the middle of the frame
    ridge: float = 0.05
    selectivity: float = 3.0
    lamr_steps: int = 0  # steps of LAMR on the model's own heads beforehand

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ridge < 1e-3:
            raise InputError(f"The setting ridge must be at least 0.001, not {self.ridge}.")
        if self.copies < 1:
            raise InputError("The setting copies counts the example itself, so it is at least 1.")

    @property
    def frozen(self) -> bool:
        return not self.lamr_steps

    @property
    def learns_from_unlabelled(self) -> bool:
        return True

    def looks(self, params: Params) -> list[PooledHeads]:
        """The glance at half the size, if the model is worth it, and the full look."""
        full = PooledHeads((*_heads(128), Head(SOURCE)), self.focus)
        if not self.glance or params.architecture.backbone.frame_size < LEAST_GLANCED_SIDE:
            return [full]
        return [PooledHeads(_heads(64), self.focus, shrink=2), full]

    def copy_names(self, planes: int) -> tuple[str, ...]:
        """For a support set of `planes` planes in all. Those of a larger set are the first of a smaller one's."""
        count = next((count for most, count in COPIES_BY_SIZE if planes <= most), 1)
        return tuple(name for name, copy in COPIES.items() if self.turns or not copy.turned)[: min(count, self.copies)]

    def query_views(self, params: Params, planes: int) -> list[View]:
        return [View(look, plane) for plane in range(planes) for look in self.looks(params)]

    def support_views(self, params: Params, planes: int, images: int, seed: int) -> list[View]:
        copies = self.copy_names(planes * images)
        return [view._replace(copy=copy) for view in self.query_views(params, planes) for copy in copies]

    def scorer(self, encoder: Encoder | None) -> Scorer:
        assert encoder is not None
        return Scorer(encoder, None, self.readout())

    def readout(self, spread: float = 1.0) -> WeightedHeads:
        return WeightedHeads(ridge=self.ridge, selectivity=self.selectivity, spread=spread)

    def fit(self, bank: Bank, support: Support) -> Fitted:
        if self.frozen:
            bank.fill(self.support_views(bank.params, len(bank.planes), support.size, bank.seed), support.rows)
        by_plane = [self._fit_plane(bank, support, plane) for plane in bank.planes]
        shares = self._plane_shares([parts[-1].state for parts in by_plane], support.members)
        parts = [
            part._replace(share=part.share * float(share / shares.sum()))
            for looks, share in zip(by_plane, shares, strict=True)
            for part in looks
            if share
        ]
        fitted = Fitted(tuple(parts), self._doubt(by_plane[shares.argmax()]))
        return self_training.taught(fitted, bank, support) if len(support.unlabelled) else fitted

    def fit_look(self, bank: Bank, support: Support, view: View, choices: Tree | None = None) -> Part:
        names = self.copy_names(len(bank.planes) * support.size)
        copies = [bank.get(view._replace(copy=name), support.rows) for name in names]
        readout = self.readout(bank.params.architecture.backbone.spread)
        features = _features(view.encoder, jax.tree.map(_interleaved, *copies))
        state = readout.fit_copies(names, features, support.members, choices)
        return Part(self.scorer(view.encoder), bank.params, state, view.plane)

    def _plane_shares(self, states: list[Tree], members: np.ndarray) -> np.ndarray:
        """Half goes by each plane's own error, and half by what it adds to the others, such as one pair of classes."""
        if len(states) == 1:
            return np.ones(1)
        from scipy.optimize import nnls  # slow to import

        shares = (np.array([float(state["error"]) for state in states]) + 1e-3) ** -self.selectivity
        shares /= shares.sum()
        if (counted := members @ (members.sum(0) > 1) > 0).any():
            *scores, truth = (
                x[counted][:, members.any(0)] for x in (*(np.asarray(s["left_out"]) for s in states), members)
            )
            *columns, wanted = ((x - x.mean(1, keepdims=True)).ravel() for x in (*scores, truth))
            added, _ = nnls(np.transpose(columns), wanted)
            shares += added / max(added.sum(), 1e-9)
        return np.where(shares < LEAST_PLANE_SHARE * shares.max(), 0, shares)

    def _doubt(self, looks: list[Part]) -> float:
        """The glance settles less where detail counts: in naming familiar things, and where it errs far more."""
        glance, full = (float(looks[place].state["error"]) + 0.05 for place in (0, -1))
        return self.doubt * (1 + float(looks[-1].state["naming"])) * max(1, glance / full / USUAL_GLANCE_ERROR) ** 2

    def _fit_plane(self, bank: Bank, support: Support, plane: int) -> list[Part]:
        if self.lamr_steps:
            bank = bank.under(lamr_method(Lamr(steps=self.lamr_steps)).adapted_model(bank, support, plane))
        *glance, full = (self.fit_look(bank, support, View(look, plane)) for look in self.looks(bank.params))
        if not glance:
            return [full]
        return [glance[0]._replace(share=GLANCE_SHARE), full._replace(share=1 - GLANCE_SHARE, only_in_doubt=True)]


def _interleaved(*copies: np.ndarray | jax.Array) -> np.ndarray | jax.Array:
    """[image x copy, feature]. It stays where it is: on the host this needs no compiling."""
    return copies[0].__array_namespace__().stack(copies, axis=1).reshape(-1, copies[0].shape[1])


@functools.partial(jax.jit, static_argnums=0)
def _features(encoder: Encoder, encoded: Tree) -> Tree:
    return encoder.features(encoded)
