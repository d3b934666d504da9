"""What every method is: settings, and a way from a support set to fitted parts."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from lamr_jax.adaptation.scorer import Scorer
from lamr_jax.embedding.bank import Bank
from lamr_jax.embedding.encoders import Encoder
from lamr_jax.embedding.shapes import bucket, membership, padded
from lamr_jax.embedding.views import View
from lamr_jax.errors import InputError
from lamr_jax.models.params import Params, Tree

_SETTING_TYPES = (bool, int, float, str)


class Support(NamedTuple):
    """Rows of a bank with their classes, padded to one of a few sizes so that new sizes seldom compile."""

    rows: np.ndarray  # [image]
    members: np.ndarray  # [image, class], one-hot; zero rows and columns are padding
    size: int  # of the whole support set, also where a fold is left out, so that every fold reads the same views
    unlabelled: np.ndarray = np.zeros(0, int)  # further rows, which the user offered to learn from

    @classmethod
    def of(cls, rows: np.ndarray, labels: np.ndarray, images: int, classes: int) -> "Support":
        """With room for `images` images of `classes` classes."""
        return cls(padded(rows, bucket(images)), membership(labels, bucket(images), bucket(classes)), images)


class Part(NamedTuple):
    """One model, looking at one plane of the images. A classifier's scores are a weighted mean of its parts'."""

    scorer: Scorer
    params: Params
    state: Tree
    plane: int = 0
    share: float = 1.0
    only_in_doubt: bool = False

    @property
    def view(self) -> View:
        return View(self.scorer.encoder, self.plane)


class Fitted(NamedTuple):
    """A query is in doubt if the parts that see every query give its best class a lead of less than `doubt`."""

    parts: tuple[Part, ...]
    doubt: float = 0.0

    @property
    def main(self) -> Part:
        return max(self.parts, key=lambda part: part.share)

    @property
    def stages(self) -> tuple[list[Part], list[Part]]:
        """The parts that see every query, and those that see only queries in doubt. Each list's shares sum to 1."""
        first, later = ([part for part in self.parts if part.only_in_doubt == wanted] for wanted in (False, True))
        return _normalised(first), _normalised(later)


def _normalised(parts: list[Part]) -> list[Part]:
    return [part._replace(share=part.share / sum(each.share for each in parts)) for part in parts]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Method:
    """Its settings are its fields of plain types, and those of the dataclasses that it is made of."""

    def __post_init__(self) -> None:
        for name, value in self.settings().items():
            if isinstance(value, int | float) and not 0 <= value < float("inf"):
                raise InputError(f"The setting {name} must be zero or more, not {value}.")

    def settings(self) -> dict[str, Any]:
        holders = [self, *(value for value in vars(self).values() if _holds_settings(value))]
        return {name: value for holder in holders for name, value in _own_settings(holder).items()}

    def with_settings(self, settings: dict[str, Any]) -> Self:
        def taken(holder: Any) -> dict[str, Any]:
            return {name: settings[name] for name in _own_settings(holder) if name in settings}

        pieces = {name: value for name, value in vars(self).items() if _holds_settings(value)}
        changed = {name: dataclasses.replace(piece, **taken(piece)) for name, piece in pieces.items()}
        return dataclasses.replace(self, **taken(self), **changed)

    @property
    def frozen(self) -> bool:
        """Whether every task sees the same model, so that tasks can share their embeddings."""
        raise NotImplementedError

    @property
    def learns_from_unlabelled(self) -> bool:
        return False

    def check(self, params: Params) -> None:
        """Raises an InputError if the method does not fit this model."""

    def prepared(self, params: Params) -> Params:
        """The model as this method needs it, before any image is seen."""
        return params

    def query_views(self, params: Params, planes: int) -> list[View]:
        """All that it may read of a query under the model as given. The last gives `np.asarray` its vectors."""
        raise NotImplementedError

    def support_views(self, params: Params, planes: int, images: int, seed: int) -> list[View]:
        """What it reads of each of `images` support images, under the model as given."""
        raise NotImplementedError

    def scorer(self, encoder: Encoder | None) -> Scorer:
        """That of a saved part, which recorded its encoder if the method has several."""
        raise NotImplementedError

    def fit(self, bank: Bank, support: Support) -> Fitted:
        """Runs on the host, so it may branch on what the support set shows."""
        raise NotImplementedError

    def prior_sharpness(self, fitted: Fitted) -> float:
        """The factor that turns scores into logits where no support image can be held out."""
        return fitted.main.scorer.readout.sharpness(fitted.main.state)


def _holds_settings(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, Encoder)


def _own_settings(holder: Any) -> dict[str, Any]:
    fields = (field.name for field in dataclasses.fields(holder))
    return {name: value for name in fields if isinstance(value := getattr(holder, name), _SETTING_TYPES)}
