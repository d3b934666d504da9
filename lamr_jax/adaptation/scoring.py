"""Scores images with a fitted method. Prediction, cross-validation and the benchmark all come through here."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lamr_jax.adaptation.method import Fitted, Part
from lamr_jax.embedding.bank import Bank
from lamr_jax.embedding.shapes import padded, readout_size

FADE = 0.3  # the width of the passage, as a share of `doubt`


def score(fitted: Fitted, bank: Bank, rows: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Scores and similarities of a bank's rows, each [row, class]. No row's result depends on another's."""
    first, later = fitted.stages
    results = _weighted_sum(first, bank, rows, classes)
    say = later_say(np.diff(np.sort(results[0], 1)[:, -2:])[:, 0], fitted) if later else np.zeros(len(rows))
    if (doubtful := say > 0).any():
        closer = _weighted_sum(later, bank, rows[doubtful], classes)
        results[:, doubtful] += say[doubtful, None] * (closer - results[:, doubtful])
    return results[0], results[1]


def later_say(lead: Any, fitted: Fitted) -> Any:
    """The share of the parts that see only queries in doubt, given the best class's `lead` before them.

    It fades out round `doubt`, so that rounding, or another machine, cannot make a query's result jump.
    """
    share = sum(part.share for part in fitted.parts if part.only_in_doubt) / sum(part.share for part in fitted.parts)
    return share * (0.5 + (fitted.doubt - lead) / max(FADE * fitted.doubt, 1e-9)).clip(0, 1)


def _weighted_sum(parts: Sequence[Part], bank: Bank, rows: np.ndarray, classes: int) -> np.ndarray:
    """[2, row, class]."""
    total, size = np.zeros((2, len(rows), classes), np.float32), readout_size(len(rows))
    for part in parts:
        own = bank.under(part.params)
        own.fill([part.view], rows)
        chunks = [padded(rows[start : start + size], size) for start in range(0, len(rows), size)]
        results = [part.scorer.read_out(part.state, own.get(part.view, chunk)) for chunk in chunks]
        total += part.share * np.concatenate([np.stack(result) for result in results], 1)[:, : len(rows), :classes]
    return total
