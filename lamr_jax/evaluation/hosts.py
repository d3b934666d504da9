"""Episodes divided among the hosts of a `jax.distributed` job, which need no shared file system."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import jax
import numpy as np
from jax.experimental import multihost_utils

from lamr_jax.data.episodes import Episode
from lamr_jax.evaluation.journal import Outcome

Predict = Callable[[Sequence[Episode]], Iterable[tuple[int, np.ndarray]]]

_ROUND = 16  # episodes that a host runs between exchanges, and so the most that a kill costs it
_HEADER = 2  # an exchanged row holds the episode, its milliseconds, then its predictions


def agree_on_pending(done: Iterable[int], count: int) -> list[int]:
    """The episodes below `count` that the first host lacks. Only its `done` counts."""
    pending = ~np.isin(np.arange(count), list(done))
    if jax.process_count() > 1:
        pending = multihost_utils.broadcast_one_to_all(pending.astype(np.int32))
    return np.flatnonzero(pending).tolist()


def run_divided(predict: Predict, episodes: Sequence[Episode], pending: Sequence[int]) -> Iterator[Outcome]:
    """Runs this host's share of the `pending` episodes, and yields every host's outcomes. All must read to the end."""
    hosts = jax.process_count()
    mine = _timed(predict, episodes, pending[jax.process_index() :: hosts])
    if hosts == 1:
        yield from mine
        return
    width = _HEADER + max(len(episode.query) for episode in episodes)
    for _ in range(0, len(pending), hosts * _ROUND):
        rows = np.full((_ROUND, width), -1, np.int32)
        for slot, outcome in enumerate(itertools.islice(mine, _ROUND)):
            fields = [outcome.episode, round(1000 * outcome.seconds), *outcome.predicted]
            rows[slot, : len(fields)] = fields
        for episode, milliseconds, *predicted in multihost_utils.process_allgather(rows, tiled=True).tolist():
            if episode >= 0:
                yield Outcome(episode, milliseconds / 1000, predicted[: len(episodes[episode].query)])


def _timed(predict: Predict, episodes: Sequence[Episode], chosen: Sequence[int]) -> Iterator[Outcome]:
    started = time.perf_counter()
    for position, predicted in predict([episodes[index] for index in chosen]) if chosen else ():
        yield Outcome(chosen[position], round(time.perf_counter() - started, 5), np.asarray(predicted).tolist())
        started = time.perf_counter()
