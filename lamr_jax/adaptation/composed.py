"""A method made of an encoder, an optional tuner and a readout, as all of the papers' methods are."""

import dataclasses
import functools

import jax

from lamr_jax.adaptation import loop
from lamr_jax.adaptation.method import Fitted, Method, Part, Support
from lamr_jax.adaptation.readout import Readout
from lamr_jax.adaptation.scorer import Scorer
from lamr_jax.adaptation.tuner import Tuner
from lamr_jax.embedding.bank import Bank
from lamr_jax.embedding.encoders import Encoder, HeadFeatures, image_seeds
from lamr_jax.embedding.views import View
from lamr_jax.models.params import Params, Tree


@dataclasses.dataclass(frozen=True, kw_only=True)
class Composed(Method):
    """Each plane of a many-band image gets a part of its own, and all have the same share."""

    encoder: Encoder = dataclasses.field(default_factory=HeadFeatures)
    tuner: Tuner | None = None
    readout: Readout

    @property
    def first_stage(self) -> "Composed | None":
        """A method whose adapted model this one starts from."""
        return None

    @property
    def frozen(self) -> bool:
        return self.first_stage is None and not (self.tuner and self.tuner.trains_backbone)

    def check(self, params: Params) -> None:
        if self.tuner:
            self.tuner.check(params)

    def prepared(self, params: Params) -> Params:
        return self.tuner.prepared(params) if self.tuner else params

    def query_views(self, params: Params, planes: int) -> list[View]:
        return [View(self.encoder, plane) for plane in range(planes)]

    def support_views(self, params: Params, planes: int, images: int, seed: int) -> list[View]:
        return [view for plane in range(planes) for view in self.views(plane, seed)]

    def views(self, plane: int, seed: int) -> list[View]:
        """The clean view of a support image, and then the augmented one if a tuner trains on that."""
        clean = View(self.encoder, plane)
        if not (self.tuner and (count := min(self.tuner.views, self.tuner.steps))):
            return [clean]
        return [clean, clean._replace(augmentation=self.tuner.augmentation, draws=count, seed=seed)]

    def scorer(self, encoder: Encoder | None = None) -> Scorer:
        return Scorer(self.encoder, self.tuner, self.readout)

    def fit(self, bank: Bank, support: Support) -> Fitted:
        return Fitted(tuple(self.fit_plane(bank, support, plane) for plane in bank.planes))

    def fit_plane(self, bank: Bank, support: Support, plane: int) -> Part:
        if self.first_stage:
            bank = bank.under(self.first_stage.adapted_model(bank, support, plane))
        if self.tuner and self.tuner.trains_backbone:
            params, state = self._tune_backbone(self.tuner, bank, support, plane)
        else:
            clean, *augmented = (bank.get(view, support.rows) for view in self.views(plane, bank.seed))
            with jax.disable_jit(not self.readout.traceable):
                params, state = bank.params, self.solve(bank.params.heads, support.members, clean, *augmented)
        return Part(self.scorer(), params, state, plane, 1 / len(bank.planes))

    def adapted_model(self, bank: Bank, support: Support, plane: int) -> Params:
        """The backbone and heads as fitting leaves them."""
        part = self.fit_plane(bank.under(self.prepared(bank.params)), support, plane)
        heads = self.tuner.adapted_heads(part.state, part.params.heads) if self.tuner else part.params.heads
        return dataclasses.replace(part.params, heads=heads)

    @functools.partial(jax.jit, static_argnums=0)
    def solve(self, heads: Tree, members: jax.Array, support: Tree, views: Tree = None) -> Tree:
        """The fitted state, from a frozen backbone's encodings: `support` [image, ...], `views` [image, view, ...]."""
        state = loop.train(self.tuner, heads, support, views, members) if self.tuner else {}
        return self._finish(state, support, members)

    @functools.partial(jax.jit, static_argnums=0)
    def _finish(self, state: Tree, support: Tree, members: jax.Array) -> Tree:
        if self.tuner is None:
            return self.readout.fit(self.encoder.features(support), members)
        return self.tuner.kept(state) | self.readout.fit(self.tuner.examples(state, support), members)

    def _tune_backbone(self, tuner: Tuner, bank: Bank, support: Support, plane: int) -> tuple[Params, Tree]:
        pixels, _ = bank.pictures.pixels(support.rows, bank.scale, plane)
        frames = loop.Frames(*jax.device_put((pixels, image_seeds(pixels, bank.seed), support.members)))

        def settled(params: Params) -> tuple[Params, Tree]:
            if tuner.batch_statistics and params.statistics:
                params = loop.with_support_statistics(self.encoder, params, frames)
            return params, bank.under(params).get(View(self.encoder, plane), support.rows)

        params, state = loop.train_with_backbone(tuner, self.encoder, *settled(bank.params), frames)
        params, clean = settled(params)
        with jax.disable_jit(not self.readout.traceable):
            return params, self._finish(state, clean, support.members)
