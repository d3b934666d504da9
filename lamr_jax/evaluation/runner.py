"""Runs methods on episodes: the code of `adapt`, batched, on embeddings that the episodes share."""

import collections
import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from lamr_jax.adaptation.composed import Composed
from lamr_jax.adaptation.method import Method, Support
from lamr_jax.adaptation.scoring import score
from lamr_jax.data.episodes import Episode
from lamr_jax.data.sets import LabelledSet
from lamr_jax.embedding.bank import Bank
from lamr_jax.embedding.cache import Cache
from lamr_jax.embedding.pictures import FRAME_MEMORY, Pictures
from lamr_jax.embedding.shapes import bucket, padded
from lamr_jax.embedding.views import View
from lamr_jax.images.intensity import Scale
from lamr_jax.models import policy
from lamr_jax.models.params import Params, Tree

EMBEDDING_SHARE = 0.4  # of a device's memory, for all views together; a batch's work takes up to 6 GB more
HOST_EMBEDDING_MEMORY = 12 << 30  # in its place, on a CPU
BATCH_IMAGES = 1000  # support images of all the episodes that an accelerator adapts at once in bfloat16
CPU_WINDOW = 10  # episodes embedded at a time, so that results come, and are kept, early

Result = tuple[int, np.ndarray]  # an episode's position, and the class predicted for each of its queries
Window = dict[int, Episode]  # by position


class Evaluator:
    """Decodes and embeds each image of a set on first use, and keeps it for other episodes and methods."""

    def __init__(
        self,
        params: Params,
        labelled: LabelledSet,
        seed: int,
        bands: Sequence[int] | None = None,
        cache: Cache | None = None,
    ) -> None:
        self.params, self.seed, self.bands = params, seed, bands
        self._pictures = Pictures(labelled.images, labelled.names, params.architecture.backbone.frame_size, cache)
        self._bank = Bank(params, self._pictures, Scale(), seed)

    def run(self, method: Method, episodes: Sequence[Episode]) -> Iterator[Result]:
        """Results as they come, not always in order. Each episode takes its intensity scale from its support set."""
        method.check(self.params)
        params = method.prepared(self.params)
        by_scale: dict[Scale, Window] = collections.defaultdict(dict)
        for position, episode in enumerate(episodes):
            by_scale[self._pictures.scale(episode.support.tolist(), self.bands)][position] = episode
        for scale, alike in by_scale.items():
            if (params.architecture, scale) != (self._bank.params.architecture, self._bank.scale):
                self._bank = Bank(params, self._pictures, scale, self.seed)
            planes, largest = len(scale.plane_names), max(len(episode.support) for episode in alike.values())
            views = method.support_views(params, planes, largest, self.seed)
            self._bank.keep_only(views)
            self._bank.memory = (int(EMBEDDING_SHARE * policy.device_memory()) or HOST_EMBEDDING_MEMORY) // max(
                2, len(views)
            )
            for window in self._windows(alike, views, method.query_views(params, planes)):
                if isinstance(method, Composed) and method.frozen and method.readout.traceable and planes == 1:
                    yield from self._batched(method, window)
                else:
                    yield from self._one_by_one(method, window)

    def _windows(self, episodes: Window, support_views: list[View], query_views: list[View]) -> Iterator[Window]:
        """Runs of episodes whose images and encodings fit in memory together."""
        room = min(FRAME_MEMORY // (3 * self._pictures.size**2), *map(self._bank.capacity, query_views))
        support_room = min(map(self._bank.capacity, support_views))
        most = CPU_WINDOW * jax.local_device_count() if policy.current().cpu else len(episodes)
        window: Window = {}
        seen: set[int] = set()
        support: set[int] = set()
        for position, episode in episodes.items():
            seen.update(_rows(episode).tolist())
            support.update(episode.support.tolist())
            if window and (len(seen) > room or len(support) > support_room or len(window) >= most):
                yield window
                window, seen, support = {}, set(_rows(episode).tolist()), set(episode.support.tolist())
            window[position] = episode
        if window:
            yield window

    def _batched(self, method: Composed, window: Window) -> Iterator[Result]:
        clean, *augmented = method.views(0, self.seed)
        self._bank.fill([clean], np.concatenate([_rows(episode) for episode in window.values()]))
        self._bank.fill(augmented, np.concatenate([episode.support for episode in window.values()]))
        by_shape, cpu = collections.defaultdict(list), policy.current().cpu
        for position, episode in window.items():
            by_shape[_shape(episode)].append(position)
        for shape, positions in by_shape.items():
            together = 1 if cpu else max(1, policy.in_same_memory(BATCH_IMAGES) // max(shape[0], 25))
            size = jax.local_device_count() * together
            pending: list[tuple[list[int], jax.Array]] = []
            for start in range(0, len(positions), size):
                part = positions[start : start + size]
                episodes = [window[position] for position in padded(np.array(part), size)]
                pending.append((part, self._launch(method, episodes, shape)))
                if len(pending) > (0 if cpu else 1):  # an accelerator stays one batch ahead of the host
                    yield from _unpack(window, *pending.pop(0))
            for waiting in pending:
                yield from _unpack(window, *waiting)

    def _launch(self, method: Composed, episodes: list[Episode], shape: tuple[int, int, int]) -> jax.Array:
        images, classes, queries = shape
        tasks = [Support.of(episode.support, episode.support_labels, images, classes) for episode in episodes]
        rows, members = np.stack([task.rows for task in tasks]), np.stack([task.members for task in tasks])
        query_rows, views = (
            np.stack([padded(episode.query, queries) for episode in episodes]),
            method.views(0, self.seed),
        )
        batch = (members, [self._bank.get(view, rows) for view in views], self._bank.get(views[0], query_rows))
        if jax.local_device_count() > 1:
            mesh = jax.sharding.Mesh(jax.local_devices(), ("episode",))
            batch = jax.device_put(batch, jax.NamedSharding(mesh, jax.sharding.PartitionSpec("episode")))
        return _predict_episodes(method, self._bank.params.heads, *batch)

    def _one_by_one(self, method: Method, window: Window) -> Iterator[Result]:
        """An episode at a time; on each device, if every episode adapts a model of its own."""
        devices, shared = jax.local_devices()[: 1 if method.frozen else None], self._bank
        banks = [shared, *(shared.under(jax.device_put(shared.params, device)) for device in devices[1:])]

        def predict(place: int, position: int) -> Result:
            episode, bank = window[position], banks[place]
            classes = len(episode.classes)
            with jax.default_device(devices[place]):
                fitted = method.fit(
                    bank, Support.of(episode.support, episode.support_labels, len(episode.support), classes)
                )
                return position, score(fitted, bank, episode.query, classes)[0].argmax(1)

        positions = list(window)
        with ThreadPoolExecutor(len(devices)) as pool:
            spread = pool.map if len(devices) > 1 else map  # a single device's work stays interruptible
            for start in range(0, len(positions), len(devices)):
                yield from spread(predict, range(len(devices)), positions[start : start + len(devices)])


@functools.partial(jax.jit, static_argnums=0)
def _predict_episodes(
    method: Composed, heads: Tree, members: jax.Array, support: list[Tree], queries: Tree
) -> jax.Array:
    """[episode, query]. The arguments after `heads` lead with an episode axis; `support` has each view's encodings."""

    def predict(members: jax.Array, support: list[Tree], queries: Tree) -> jax.Array:
        scores, _ = method.scorer().read_out(method.solve(heads, members, *support), queries)
        return jax.numpy.where(members.any(0), scores, -np.inf).argmax(1)

    return jax.vmap(predict)(members, support, queries)


def _rows(episode: Episode) -> np.ndarray:
    return np.concatenate([episode.support, episode.query])


def _shape(episode: Episode) -> tuple[int, int, int]:
    """Padded numbers of support images, classes and queries."""
    return bucket(len(episode.support)), bucket(len(episode.classes)), bucket(len(episode.query))


def _unpack(window: Window, positions: list[int], predictions: jax.Array) -> Iterator[Result]:
    for position, predicted in zip(positions, np.asarray(predictions), strict=False):
        yield position, predicted[: len(window[position].query)]
