"""What `classifier.judging` does with a bank's rows on the host, as pure functions of one image."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from lamr_jax.adaptation.method import Fitted, Part
from lamr_jax.adaptation.scoring import later_say
from lamr_jax.classifier.fitting import Model
from lamr_jax.classifier.judging import LEAST_KNOWN_PROBES, PROBES
from lamr_jax.classifier.running import least_oversized_area
from lamr_jax.classifier.verdicts import REVIEW, SURE, UNKNOWN, VERDICTS, verdict_index

STEPS = 1 + len(PROBES)  # the whole image and, if it is oversized and would be sure, crops of the examples' size


class Answer(NamedTuple):
    """As it stands after each step."""

    probabilities: jax.Array | np.ndarray  # [class]
    similarities: jax.Array | np.ndarray  # [class]
    verdict: jax.Array | np.ndarray  # its place in VERDICTS
    known_crops: jax.Array | np.ndarray

    @classmethod
    def blank(cls, classes: int) -> "Answer":
        by_class, whole = np.zeros(classes, np.float32), np.zeros((), np.int32)
        return cls(by_class, by_class, whole, whole)


def box(model: Model, step: jax.Array, sides: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The start and the end [row, column] of what a step looks at, in an image with `sides` [height, width]."""
    size = jnp.where(step == 0, sides, jnp.minimum(sides, np.array(model.crop or (1, 1), np.float32)[::-1]))
    place = jnp.where((step == np.arange(1, STEPS))[:, None], np.array(PROBES)[:, ::-1], 0).sum(0)
    corner = jnp.round(place * (sides - size))
    return corner, corner + size


def take_step(
    model: Model, step: jax.Array, sides: jax.Array, before: Answer, planes: jax.Array, aspect: jax.Array
) -> tuple[jax.Array, Answer]:
    """Whether to go on, and the answer so far. `planes` [plane, side, side, 3] and `aspect` are of the step's box."""
    trust, whole = model.trust(), step == 0
    scores, similarities = _score(model.fitted, len(model.classes), planes, aspect)
    verdict = verdict_index(scores, similarities, trust.limits)
    if guard := trust.guard:
        guarding = jax.lax.cond(
            whole & (scores.argmax() == guard.column),
            lambda: verdict_index(*_score(guard.fitted, 1, planes, aspect), guard.limits),
            lambda: jnp.int32(0),
        )
        verdict = jnp.maximum(verdict, guarding)
    known_crops = before.known_crops + (~whole & (verdict != VERDICTS.index(UNKNOWN)))
    after = Answer(
        jnp.where(whole, jax.nn.softmax(trust.limits.sharpness * scores), before.probabilities),
        jnp.where(whole, similarities, before.similarities),
        jnp.where(whole, verdict, jnp.where(known_crops >= LEAST_KNOWN_PROBES, VERDICTS.index(REVIEW), before.verdict)),
        known_crops,
    )
    return (after.verdict == VERDICTS.index(SURE)) & (sides[0] * sides[1] >= least_oversized_area(model)), after


def _score(fitted: Fitted, classes: int, planes: jax.Array, aspect: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Scores and similarities, each [class]."""

    def shared(part: Part) -> jax.Array:
        results = part.scorer.forward(part.params, part.state, planes[part.plane][None], aspect[None])
        return part.share * jnp.concatenate(results)[:, :classes]

    def weighted_sum(parts: Sequence[Part]) -> jax.Array:
        return functools.reduce(jnp.add, map(shared, parts))

    first, later = fitted.stages
    results = glanced = weighted_sum(first)
    if later:
        best, runner_up = jax.lax.top_k(glanced[0], 2)[0]
        say = later_say(best - runner_up, fitted)
        results = jax.lax.cond(say > 0, lambda: glanced + say * (weighted_sum(later) - glanced), lambda: glanced)
    return results[0], results[1]
