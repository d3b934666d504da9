"""Sources that share a label set, and episodes drawn from them on the device (x-EML section 2.2)."""

import functools
import itertools
import zlib
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from lamr_jax.config import EpisodeConfig
from lamr_jax.data.sets import LabelledSet
from lamr_jax.errors import InputError
from lamr_jax.training.sources import Sources

Cells = list[list[np.ndarray]]  # [domain][class]: rows of the sources
_EPISODES_AT_ONCE = 512


def check_domains(sets: Sequence[LabelledSet], episodes: EpisodeConfig) -> None:
    """Refuses domains whose classes differ, or are too few or too small for an episode."""
    for one, other in itertools.permutations(sets, 2):
        if lacking := [str(label) for label in one.classes if label not in other.classes]:
            listed = ", ".join(lacking[:8]) + (", ..." if len(lacking) > 8 else "")
            raise InputError(f"Domains must share their classes, but {other.name} lacks {listed} of {one.name}.")
    for labelled in sets:
        if len(labelled.classes) < episodes.way:
            raise InputError(f"{labelled.name} has {len(labelled.classes)} classes; episodes need {episodes.way}.")
        for label, count in zip(labelled.classes, np.bincount(labelled.labels).tolist(), strict=True):
            held = _held_out(count, episodes)
            if count < (need := held + episodes.shot + episodes.queries):
                raise InputError(
                    f"Class {label} of {labelled.name} has {count} images, and training needs {need}: "
                    f"{episodes.shot} shots, {episodes.queries} queries and {held} held out."
                )


def hold_out(sources: Sources, episodes: EpisodeConfig) -> tuple[Cells, Cells]:
    """The rows to train on and the rows to stop by. Every method and seed holds out the same images."""
    training: Cells = []
    held: Cells = []
    for labelled, first in zip(sources.sets, sources.first_rows, strict=True):
        generator = np.random.default_rng(zlib.crc32(labelled.name.encode()))
        classes = [generator.permutation(rows) + first for rows in labelled.rows_by_class()]
        held.append([rows[: _held_out(len(rows), episodes)] for rows in classes])
        training.append([rows[_held_out(len(rows), episodes) :] for rows in classes])
    return training, held


def _held_out(count: int, episodes: EpisodeConfig) -> int:
    return max(episodes.shot + 1, round(episodes.held_out * count)) if episodes.held_out else 0


def domain_pairs(domains: int, cross_domain: bool) -> np.ndarray:
    """[pair, 2]: the support's and the queries' domains that an episode may have."""
    pairs = itertools.permutations(range(domains), 2) if cross_domain else [(d, d) for d in range(domains)]
    return np.array(list(pairs), np.int32)


def draw_episodes(cells: Cells, choices: np.ndarray, way: int, shot: int, queries: int, key: jax.Array) -> np.ndarray:
    """Rows [step, episode, image] for many steps: the support class by class, then the queries likewise.

    Each step takes one of `choices` [choice, episode, 2], which gives its episodes their pairs of domains.
    """
    counts = np.array([[len(rows) for rows in domain] for domain in cells], np.int32)
    starts = (np.cumsum(counts) - counts.ravel()).reshape(counts.shape).astype(np.int32)
    positions = _positions(key, starts, counts, choices, way, shot, queries)
    return np.concatenate([rows for domain in cells for rows in domain])[np.asarray(positions)]


def episode_batches(
    cells: Cells, choices: np.ndarray, episodes: EpisodeConfig, seed: int
) -> Callable[[int], np.ndarray]:
    """A step's [image, episode] rows. The first ones come again at the end, up to a multiple of 8 for the devices."""

    @functools.lru_cache(2)
    def block(number: int) -> np.ndarray:
        key = jax.random.fold_in(jax.random.fold_in(jax.random.PRNGKey(seed), 2), number)
        rows = draw_episodes(cells, choices, episodes.way, episodes.shot, episodes.queries, key)
        return np.pad(rows, [(0, 0), (0, 0), (0, -rows.shape[2] % 8)], "wrap").swapaxes(1, 2)

    return lambda step: block(step // _EPISODES_AT_ONCE)[step % _EPISODES_AT_ONCE]


@functools.partial(jax.jit, static_argnums=(4, 5, 6))
def _positions(
    key: jax.Array, starts: jax.Array, counts: jax.Array, choices: jax.Array, way: int, shot: int, queries: int
) -> jax.Array:
    choice_key, class_key, image_key = jax.random.split(key, 3)
    pairs = choices[jax.random.randint(choice_key, (_EPISODES_AT_ONCE,), 0, len(choices))]  # [step, episode, 2]
    shape = pairs.shape[:2]
    classes = _distinct(jax.random.uniform(class_key, (*shape, way)), jnp.asarray(counts.shape[1]))
    # Both halves use the same draws, so within one domain they are disjoint parts of one sample.
    draws = jax.random.uniform(image_key, (*shape, 1, way, shot + queries))
    cell = (pairs[..., None], classes[:, :, None])
    positions = starts[cell][..., None] + _distinct(draws, counts[cell])
    support, query = positions[:, :, 0, :, :shot], positions[:, :, 1, :, shot:]
    return jnp.concatenate([support.reshape(*shape, -1), query.reshape(*shape, -1)], -1)


def _distinct(draws: jax.Array, count: jax.Array) -> jax.Array:
    """Uniform `draws` [..., k] as k different integers below `count` [...], by decoding a Lehmer code."""
    places = jnp.arange(draws.shape[-1])
    left = count[..., None] - places

    def skip(back: jax.Array, code: jax.Array) -> jax.Array:
        place = len(places) - 1 - back
        return code + ((places > place) & (code >= code[..., place, None]))

    return jax.lax.fori_loop(0, len(places), skip, jnp.minimum((draws * left).astype(left.dtype), left - 1))
