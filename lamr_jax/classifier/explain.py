"""Class activation maps (Zhou et al. 2016), for any method and backbone."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from lamr_jax.adaptation.method import Fitted
from lamr_jax.adaptation.methods.detector import NearestPatches
from lamr_jax.adaptation.scorer import Scorer
from lamr_jax.adaptation.scoring import score
from lamr_jax.classifier.fitting import Model
from lamr_jax.classifier.judging import scored
from lamr_jax.classifier.verdicts import UNKNOWN, VERDICTS, verdict_index
from lamr_jax.embedding.bank import Bank
from lamr_jax.embedding.encoders import run_passes
from lamr_jax.embedding.shapes import chunk_size, padded
from lamr_jax.models.backbone import Layer
from lamr_jax.models.params import Params, Tree

SIDE = 32


def activation_maps(model: Model, bank: Bank, rows: np.ndarray, column: int | None = None) -> np.ndarray:
    """[row, SIDE, SIDE]: the evidence for the class in `column`, or else for each row's best one.

    Where a detector has the last word, the map shows instead what is unlike the good examples.
    """
    if len(model.classes) == 1:
        return _unusual_places(model.fitted, bank, rows)
    shown = scored(model, bank, rows)[0].argmax(1) if column is None else np.full(len(rows), column)
    maps = _evidence(model.fitted, bank, rows, shown, len(model.classes))
    if column is None and model.recipe.guarded(model.classes) in shown.tolist() and (guard := model.trust().guard):
        good = np.flatnonzero(shown == guard.column)
        unknown = good[
            verdict_index(*score(guard.fitted, bank, rows[good], 1), guard.limits) == VERDICTS.index(UNKNOWN)
        ]
        if len(unknown):
            maps[unknown] = _unusual_places(guard.fitted, bank, rows[unknown])
    return maps


def _unusual_places(detector: Fitted, bank: Bank, rows: np.ndarray) -> np.ndarray:
    """How much further each patch is from the good ones than the image's median patch."""
    total = np.zeros((len(rows), SIDE, SIDE), np.float32)
    for part in detector.parts:
        patches = bank.under(part.params).get(part.view, rows)
        total += part.share * np.array([_distances(part.scorer, part.state, image) for image in patches])
    return total - np.median(total, (1, 2), keepdims=True)


@functools.partial(jax.jit, static_argnums=0)
def _distances(scorer: Scorer, state: Tree, patches: jax.Array) -> jax.Array:
    matches = NearestPatches().matches(state, scorer.features(state, patches[None]))
    return jax.image.resize(1 - matches[0], (SIDE, SIDE), "linear")


def _evidence(fitted: Fitted, bank: Bank, rows: np.ndarray, shown: np.ndarray, classes: int) -> np.ndarray:
    """What each place adds to the lead of the row's `shown` class over the mean class.

    Where a quick look comes first, the map is that of the closer one.
    """
    leads = (np.eye(classes)[shown] - 1 / classes).astype(np.float32)
    total = np.zeros((len(rows), SIDE, SIDE), np.float32)
    first, later = fitted.stages
    for part in later or first:
        backbone, params = part.params.architecture.backbone, bank.under(part.params).running_params()
        size = chunk_size(backbone, len(rows), part.view.pixels(backbone))
        for start in range(0, len(rows), size):
            chunk = slice(start, start + size)
            inputs = (*bank.pictures.pixels(rows[chunk], bank.scale, part.plane), leads[chunk])
            maps = _maps(part.scorer, params, part.state, *(padded(array, size) for array in inputs))
            total[chunk] += part.share * np.asarray(maps)[: len(rows[chunk])]
    return total


@functools.partial(jax.jit, static_argnums=0)
def _maps(
    scorer: Scorer, params: Params, state: Tree, frames: jax.Array, aspects: jax.Array, leads: jax.Array
) -> jax.Array:
    """The feature maps times the gradient of the scores, weighted by `leads` [image, class], summed over the layers.

    Under a linear classifier on an averaged map it is the classic CAM. A class token's gradient is laid on the patches.
    """
    upright, *others = run_passes(scorer.encoder, params, frames, aspects)

    def lead(layers: tuple[Layer, ...]) -> jax.Array:
        scores, _ = scorer.read_out(state, scorer.encoder.pool(params, [upright._replace(layers=layers), *others]))
        return (scores[:, : leads.shape[1]] * leads).sum()

    coverage = scorer.encoder.coverage(params.architecture.backbone)
    margin = round(SIDE * (1 - coverage) / 2)  # a central crop says nothing about the border
    shape = (len(frames), SIDE - 2 * margin, SIDE - 2 * margin)
    parts = map(_contribution, upright.layers, jax.grad(lead)(upright.layers))
    total = sum(jax.image.resize(part, shape, "linear") for part in parts)
    return jnp.pad(total, [(0, 0), (margin, margin), (margin, margin)])


def _contribution(layer: Layer, gradient: Layer) -> jax.Array:
    """[image, row, column], as a density, so that layers of different sizes add up."""
    cells = layer.cells.astype(jnp.float32)
    places = cells.shape[1] * cells.shape[2]
    if gradient.summary.size == cells.size:  # the summary is the flattened map
        through_summary = places * gradient.summary.reshape(cells.shape)
    else:
        through_summary = gradient.summary[:, None, None]
    return (cells * (places * gradient.cells + through_summary)).sum(-1)
