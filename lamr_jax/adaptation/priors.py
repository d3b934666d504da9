"""What `auto` believes before it sees the labels, and how far the labels move that."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lamr_jax.embedding.pooling import PROPORTIONS, SOURCE, SUMMARY
from lamr_jax.embedding.views import COPIES, UPRIGHT
from lamr_jax.models.heads import unit
from lamr_jax.models.metrics import class_means

# By kind of head. The small ones matter only where the labels speak for them.
PRIORS = {
    "centre covariance": 3.0,
    SUMMARY: 0.7,
    SOURCE: 0.35,
    "covariance": 0.5,
    "colours": 0.35,
    "texture": 0.35,
    "maximum": 0.2,
    "thumbnail": 0.1,
    PROPORTIONS: 0.1,
}
FAMILIARITY = (0.6, 0.8)  # from things that the backbone never learned to name, to things that it did
FAMILIAR_LOG_GAIN = 4.5  # of the prior of the heads that were trained to name things
BORNE_OUT = (0.9, 0.65)  # their errors, as shares of a guess's, at which the labels deny and confirm that gain
DETAIL_LOG_GAIN = 3.5  # where they deny it, of the heads that see all of the frame and not mainly its subject
# Proportions may tell only which camera took each class. So they count only where the main heads all fail.
PICTURES_FAIL = (0.7, 0.85)
MIX_SELECTIVITY = 30.0  # mixes differ little in error, because they share most of their rows
USUAL_STEADINESS = 0.6


class Mix(NamedTuple):
    """A choice among the copies, with its log prior for unfamiliar things and for familiar ones."""

    gentle: bool  # takes the copies that only crop, tilt or darken
    turns: tuple[str, ...]
    log_priors: tuple[float, float]


TURNED = tuple(name for name, copy in COPIES.items() if copy.turned)
MIXES = (
    Mix(False, ("mirrored",), (-3, 3)),  # what a backbone knows, it knows best upright
    Mix(True, (), (-1.5, -1.5)),
    Mix(False, TURNED, (-1.5, -1.5)),
    Mix(True, TURNED, (0, 0)),
)


def mix_marks(copies: Sequence[str]) -> np.ndarray:
    """[mix, copy]: 1 for each of the named copies that a mix takes."""
    marks = [[name in (UPRIGHT, *mix.turns) or (mix.gentle and name not in TURNED) for name in copies] for mix in MIXES]
    return np.array(marks, np.float32)


def summaries(heads: dict[str, jax.Array]) -> jax.Array:
    """The head that was trained to name the most things."""
    return heads.get(f"{SOURCE} joint", heads[SUMMARY])


def familiarity(features: jax.Array, members: jax.Array) -> jax.Array:
    """One less the mean correlation between the summaries of images of different classes.

    A backbone spreads out what it learned to name, such as birds, and lumps together what it did not, such as X-rays.
    Unlike the leave-one-out error, this can be told from one image a class.
    """
    means, classes = class_means(unit(features - features.mean(1, keepdims=True)), members), members.any(0).sum()
    between = jnp.square(means.sum(0)).sum() - jnp.square(means).sum()
    return 1 - between / (classes * (classes - 1))


def naming(names: Sequence[str], errors: jax.Array, known: jax.Array) -> jax.Array:
    """From 0 to 1: how far the task is to name familiar things. `errors` [head] are shares of a guess's, or 0."""
    error = errors[_is_trained(names)].min()
    return _familiar(known) * _ramp(error, *BORNE_OUT)


def head_weights(
    names: Sequence[str], errors: jax.Array, known: jax.Array, shots: jax.Array, selectivity: float
) -> jax.Array:
    """[head], summing to 1: each head's prior, times exp(-selectivity x its cost).

    The cost is the log of its error, plus the error itself at a rate that grows with the `shots` that vouch for it.
    """
    kinds = np.array([SOURCE if name.startswith(SOURCE) else name.rstrip("0123456789 ") for name in names])
    named = naming(names, errors, known)
    log_priors = np.log([PRIORS[kind] for kind in kinds]) + FAMILIAR_LOG_GAIN * named * _is_trained(names)
    log_priors += DETAIL_LOG_GAIN * (_familiar(known) - named) * np.isin(kinds, ("covariance", "maximum"))
    of_shape = kinds == PROPORTIONS
    pictures_error = errors[np.array([PRIORS[kind] >= 0.5 for kind in kinds])].min()  # the rest are too erratic
    log_priors += jnp.where(of_shape, jnp.log(_ramp(pictures_error, *PICTURES_FAIL)), 0)
    costs = jnp.log(errors + jnp.where(of_shape, 0.25, 1e-4)) + 1.5 * (jnp.sqrt(shots) - 2).clip(0, 4) * errors
    return jax.nn.softmax(log_priors - selectivity * costs)


def mix_weights(errors: jax.Array, known: jax.Array, misleading: jax.Array) -> jax.Array:
    """[mix], summing to 1. Where no image can be left out, a mix loses by `misleading` copies [mix]."""
    unfamiliar, familiar = np.array([mix.log_priors for mix in MIXES]).T
    log_priors = unfamiliar + _familiar(known) * (familiar - unfamiliar)
    evidence = jnp.where(errors.any(), -MIX_SELECTIVITY * jnp.log(errors + 1e-4), -20 * misleading)
    return jax.nn.softmax(log_priors + evidence)


def sharpness(steadiness: float, classes: int) -> float:
    """The inverse temperature before any image is held out.

    `steadiness` is the centred cosine between an example's summary and that of a gentle copy of it. Where a small
    change moves a picture as far as the classes lie apart, the scores deserve little trust. Ridge scores shrink as
    classes are added, while the best has more rivals to outweigh.
    """
    return float(8 * np.exp(2.4 * (steadiness - USUAL_STEADINESS)) * max(1, np.log(classes) / np.log(5)) ** 1.4)


def _familiar(known: jax.Array) -> jax.Array:
    return _ramp(known, *FAMILIARITY)


def _is_trained(names: Sequence[str]) -> np.ndarray:
    return np.array([name.startswith((SUMMARY, SOURCE)) for name in names])


def _ramp(value: jax.Array, zero_at: float, one_at: float) -> jax.Array:
    return ((value - zero_at) / (one_at - zero_at)).clip(0, 1)
