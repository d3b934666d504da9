"""Confusion matrices, summed over a result's episodes."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from lamr_jax.evaluation.results import Result

MOST_CLASSES = 12


class Confusion(NamedTuple):
    classes: list[str]
    percent: np.ndarray  # [true class, predicted class], as a share of all of the true class's queries
    left_out: int  # classes that are not shown


def confusion_matrix(result: Result) -> Confusion:
    """Of a set with many classes, keeps those of the pairs that are confused most."""
    queries: Counter[str] = Counter()
    for true, _, count in result.confusions:
        queries[true] += count
    share = {(true, predicted): 100 * count / queries[true] for true, predicted, count in result.confusions}
    errors = sorted((pair for pair in share if pair[0] != pair[1]), key=share.__getitem__, reverse=True)
    shown = set(list(dict.fromkeys([*(name for pair in errors for name in pair), *queries]))[:MOST_CLASSES])
    classes = [name for name in queries if name in shown]
    percent = np.array([[share.get((true, predicted), 0.0) for predicted in classes] for true in classes])
    return Confusion(classes, percent, len(queries) - len(classes))
