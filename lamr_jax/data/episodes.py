"""Seeded few-shot episodes, of a fixed shape or of Meta-Dataset's varying ways and shots."""

import dataclasses
from collections.abc import Callable

import numpy as np

from lamr_jax.data.class_lists import keep_split_classes
from lamr_jax.data.sets import LabelledSet
from lamr_jax.errors import InputError

__all__ = ["Episode", "keep_split_classes", "sample_episodes", "sample_variable_episodes"]

# Meta-Dataset's limits (Triantafillou et al. 2020).
MIN_WAY = 5
MAX_WAY = 50
MAX_QUERIES = 10
MAX_SUPPORT = 500
MAX_CONTRIBUTION = 100  # of one class to the size of the support set

_GROUP_ATTEMPTS = 1000

_Shape = tuple[np.ndarray, np.ndarray, int]  # classes [way], their shots [way], queries of each


@dataclasses.dataclass(frozen=True, eq=False)
class Episode:
    """One task. Support and query rows both come class by class."""

    classes: np.ndarray  # [way], indexing the set's classes
    support: np.ndarray  # rows of the set
    support_labels: np.ndarray  # 0 to way - 1
    query: np.ndarray
    query_labels: np.ndarray


def sample_episodes(
    labelled: LabelledSet, *, way: int, shot: int, queries: int, count: int, seed: int
) -> list[Episode]:
    """Episodes of `way` classes, each with `shot` support images and `queries` others.

    Episode i depends on the seed, on i and on the set alone. No group has images on both sides.
    """
    for setting, value, least in (("way", way, 2), ("shot", shot, 1), ("queries", queries, 1)):
        if value < least:
            raise InputError(f"An episode's {setting} must be at least {least}, not {value}.")
    rows = labelled.rows_by_class()
    _check_set(labelled, rows, way, shot, queries)

    def draw_shape(random: np.random.Generator) -> _Shape:
        return random.choice(len(rows), way, replace=False), np.full(way, shot), queries

    return _sample(labelled, rows, draw_shape, count, seed)


def sample_variable_episodes(labelled: LabelledSet, *, count: int, seed: int) -> list[Episode]:
    """Meta-Dataset's episodes: 5 to 50 ways, up to 500 support images in unequal classes, up to 10 queries a class."""
    rows = labelled.rows_by_class()
    _check_set(labelled, rows, MIN_WAY, shot=1, queries=1)
    class_sizes = np.array([len(class_rows) for class_rows in rows])

    def draw_shape(random: np.random.Generator) -> _Shape:
        way = int(random.integers(MIN_WAY, min(MAX_WAY, len(rows)), endpoint=True))
        classes = random.choice(len(rows), way, replace=False)
        sizes = class_sizes[classes]
        queries = min(MAX_QUERIES, int(sizes.min()) // 2)
        spare = sizes - queries
        total = min(MAX_SUPPORT, np.floor(random.random() * np.minimum(MAX_CONTRIBUTION, spare) + 1).sum())
        weights = sizes * np.exp(random.uniform(np.log(0.5), np.log(2), way))
        shots = np.floor(weights / weights.sum() * (total - way)).astype(int) + 1
        return classes, np.minimum(shots, spare), queries

    return _sample(labelled, rows, draw_shape, count, seed)


def _check_set(labelled: LabelledSet, rows: list[np.ndarray], way: int, shot: int, queries: int) -> None:
    if len(labelled.classes) < way:
        raise InputError(f"{labelled.name} has {len(labelled.classes)} class(es), but {way}-way episodes need {way}.")
    need = f"{shot + queries} ({shot} for support and {queries} for queries)"
    small = sorted(
        (len(class_rows), index) for index, class_rows in enumerate(rows) if len(class_rows) < shot + queries
    )
    if small:
        size, index = small[0]
        others = f" {len(small) - 1} more class(es) are too small as well." if small[1:] else ""
        raise InputError(
            f"Class {labelled.classes[index]!r} of {labelled.name} has {size} image(s) but needs {need}.{others}"
        )
    if labelled.groups is None:
        return
    for label, class_rows in zip(labelled.classes, rows, strict=True):
        group_sizes = np.unique(labelled.groups[class_rows], return_counts=True)[1]
        if not _can_divide(group_sizes, shot, queries):
            raise InputError(
                f"Class {label!r} of {labelled.name} has {len(class_rows)} images in {len(group_sizes)} group(s) "
                f"but needs {need}, with no group on both sides."
            )


def _can_divide(group_sizes: np.ndarray, shot: int, queries: int) -> bool:
    """Whether some whole groups hold `shot` images and leave `queries` in the others."""
    totals = 1  # bit t is set if some choice of groups holds t images
    for size in group_sizes.tolist():
        totals |= totals << size
    at_most = (1 << (int(group_sizes.sum()) - queries + 1)) - 1
    return (totals & at_most) >> shot != 0


def _sample(
    labelled: LabelledSet,
    rows: list[np.ndarray],
    draw_shape: Callable[[np.random.Generator], _Shape],
    count: int,
    seed: int,
) -> list[Episode]:
    if count < 1 or seed < 0:
        raise InputError(f"Episodes need a count of 1 or more and a seed of 0 or more, not {count} and {seed}.")

    def draw(random: np.random.Generator) -> Episode:
        for _ in range(_GROUP_ATTEMPTS):
            classes, shots, queries = draw_shape(random)
            pools = [rows[index] for index in classes]
            if labelled.groups is None:
                sides = _divide(random, pools, shots, queries)
            else:
                sides = _divide_groups(random, pools, shots, queries, labelled.groups)
            if sides:
                labels = np.arange(len(classes), dtype=np.int32)
                support, query = map(np.concatenate, sides)
                return Episode(classes, support, labels.repeat(shots), query, labels.repeat(queries))
        raise InputError(
            f"The groups of {labelled.name} are too few to keep support and queries apart. Ask for fewer of either."
        )

    return [draw(np.random.default_rng([seed, index])) for index in range(count)]


_Sides = tuple[list[np.ndarray], list[np.ndarray]] | None  # support rows and query rows of each class


def _divide(random: np.random.Generator, pools: list[np.ndarray], shots: np.ndarray, queries: int) -> _Sides:
    drawn = [random.choice(pool, shot + queries, replace=False) for pool, shot in zip(pools, shots, strict=True)]
    return [rows[:-queries] for rows in drawn], [rows[-queries:] for rows in drawn]


def _divide_groups(
    random: np.random.Generator, pools: list[np.ndarray], shots: np.ndarray, queries: int, groups: np.ndarray
) -> _Sides:
    """Draws the support freely if that leaves enough queries in other groups, or else from few groups."""
    pools = [random.permutation(pool) for pool in pools]
    # One order of the groups for all classes, since a slide or a patient may hold several.
    present = np.unique(groups[np.concatenate(pools)])
    turn = random.permutation(len(present))
    by_group = [pool[np.argsort(turn[np.searchsorted(present, groups[pool])], kind="stable")] for pool in pools]
    for candidates in (pools, by_group):
        support = [pool[:shot] for pool, shot in zip(candidates, shots, strict=True)]
        taken = groups[np.concatenate(support)]
        query = [pool[~np.isin(groups[pool], taken)][:queries] for pool in pools]
        if all(len(rows) == queries for rows in query):
            return support, query
    return None
