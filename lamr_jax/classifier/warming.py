"""Compiles all that a classifier can come to need, so that no later request has to wait for it."""

import functools
import weakref

import jax

from lamr_jax.classifier.fitting import Lazy, Model
from lamr_jax.embedding.queries import QueryBank
from lamr_jax.embedding.shapes import padded, readout_sizes

_warm_parts: weakref.WeakKeyDictionary[Model, int] = weakref.WeakKeyDictionary()


def warm_up(model: Model, bank: QueryBank) -> None:
    """Also the parts that only some queries get. A guard is among them once it has been fitted."""
    guard = model.trust().guard if isinstance(model.trust, Lazy) and model.trust.ready else None
    parts = model.fitted.parts + (guard.fitted.parts if guard else ())
    for part in parts[_warm_parts.get(model, 0) :]:
        blank = bank.under(part.params).compile(part.view)
        for size in readout_sizes():
            part.scorer.read_out(part.state, jax.tree.map(functools.partial(padded, length=size), blank))
    _warm_parts[model] = len(parts)
