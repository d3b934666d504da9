"""The working set of a fit or a benchmark: a set's encodings under one model, each made on first use."""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from lamr_jax.embedding import records
from lamr_jax.embedding.embeddings import Embedded, Key
from lamr_jax.embedding.pictures import Pictures
from lamr_jax.embedding.shapes import bucket, chunk_size, padded
from lamr_jax.embedding.views import View
from lamr_jax.images.intensity import Scale
from lamr_jax.images.parallel import core_count, map_ahead
from lamr_jax.models import policy
from lamr_jax.models.frozen import for_frozen_use
from lamr_jax.models.params import Params, Tree, weights_digest
from lamr_jax.progress import progress_bar

_RECALLED_AT_ONCE = 100
_MOST_CHUNKS_AT_ONCE = 8


class _Buffer:
    """One view's encodings in `capacity` slots: in NumPy, or on the device."""

    def __init__(self, images: int, capacity: int, on_host: bool) -> None:
        self.arrays: Tree = None
        self.slot_of = np.full(images, -1, np.int32)
        self.capacity, self.on_host = capacity, on_host

    def make_room(self, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` that are missing. If too few slots are empty, all other rows are dropped."""
        missing = rows[self.slot_of[rows] < 0]
        if np.count_nonzero(self.slot_of >= 0) + len(missing) > self.capacity:
            self.slot_of[np.setdiff1d(np.arange(len(self.slot_of)), rows)] = -1
        return missing

    def put(self, rows: np.ndarray, encoded: Tree) -> None:
        """`encoded` may be padded with repeats of its last row."""
        free = np.setdiff1d(np.arange(self.capacity, dtype=np.int32), self.slot_of)[: len(rows)]
        slots = padded(free, len(jax.tree.leaves(encoded)[0]))
        if self.on_host:
            if self.arrays is None:
                self.arrays = jax.tree.map(lambda x: np.empty((self.capacity, *x.shape[1:]), x.dtype), encoded)
            jax.tree.map(lambda whole, part: whole.__setitem__(slots, np.asarray(part)), self.arrays, encoded)
        else:
            self.arrays = _put(_empty(self.capacity, encoded) if self.arrays is None else self.arrays, slots, encoded)
        self.slot_of[rows] = free

    def take(self, rows: np.ndarray) -> Tree:
        return (_take if self.on_host else _take_on_device)(self.arrays, self.slot_of[rows])


class Bank:
    """Takes each encoding from the image's embeddings, the cache or the backbone, and keeps it where it is used.

    `memory` bounds each view's encodings, in bytes. `seed` decides the augmentation.
    """

    def __init__(
        self, params: Params, pictures: Pictures, scale: Scale, seed: int = 0, memory: int | None = None
    ) -> None:
        self.params, self.pictures, self.scale, self.seed, self.memory = params, pictures, scale, seed, memory
        self._buffers: dict[View, _Buffer] = {}
        self._adapted = False

    def under(self, params: Params) -> Self:
        """The same images, seen by a model that serves one task, whose encodings are not worth remembering."""
        if params is self.params:
            return self
        bank = type(self)(params, self.pictures, self.scale, self.seed, memory=0)
        bank._adapted = True
        return bank

    @property
    def planes(self) -> range:
        return range(len(self.scale.plane_names))

    def key(self, view: View) -> Key:
        return Key(weights_digest(self.params), self.scale, view)

    def keep_only(self, views: Sequence[View]) -> None:
        self._buffers = {view: buffer for view, buffer in self._buffers.items() if view in views}

    def capacity(self, view: View) -> int:
        """How many images' encodings fit in `memory`."""
        whole = bucket(len(self.pictures))
        if not self.memory:
            return whole if self.memory is None else 0
        size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(view.shapes(self.params)))
        return min(whole, self.memory // size)

    def get(self, view: View, rows: np.ndarray) -> Tree:
        """The encodings of `rows`, which may have any shape."""
        self.fill([view], rows)
        return self._buffers[view].take(rows)

    def fill(self, views: Sequence[View], rows: np.ndarray) -> None:
        """Makes what is missing of `rows`."""
        rows = np.unique(rows)
        for view in views:
            if view not in self._buffers or self._buffers[view].capacity < len(rows):
                capacity = max(self.capacity(view), bucket(len(rows)))
                self._buffers[view] = _Buffer(len(self.pictures), capacity, self._keeps_on_host())
        missing = {view: absent for view in views if len(absent := self._buffers[view].make_room(rows))}
        if not missing:
            return
        with progress_bar("Embedding", sum(map(len, missing.values())), "view") as bar:
            for view, absent in missing.items():
                for part, encoded in self._fetch(view, absent):
                    self._buffers[view].put(part, encoded)
                    bar.update(len(part))

    def hand_over(self, images: Sequence[Embedded] | Mapping[int, Embedded]) -> None:
        """Gives each row's image all that the bank holds of it."""
        for view, buffer in self._buffers.items():
            key = self.key(view)
            rows = [row for row in np.flatnonzero(buffer.slot_of >= 0).tolist() if not images[row].holds([key])]
            for row, record in zip(rows, records.pack(buffer.take(np.array(rows, int)), len(rows)), strict=True):
                images[row].remember(key, record)

    def _fetch(self, view: View, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Tree]]:
        """Some of the rows at a time, with their encodings."""
        remembers, unknown = not self._adapted and self.pictures.remembers(rows.tolist()), []
        for start in range(0, len(rows), _RECALLED_AT_ONCE):
            part = rows[start : start + _RECALLED_AT_ONCE].tolist()
            if known := self.pictures.recall(self.key(view), part) if remembers else {}:
                yield np.array(list(known)), records.unpack(list(known.values()))
            unknown += [row for row in part if row not in known]
        for computed, encoded in self._compute(view, np.array(unknown)) if unknown else ():
            if remembers:
                made = zip(computed.tolist(), records.pack(encoded, len(computed)), strict=True)
                self.pictures.remember(self.key(view), dict(made))
            yield computed, encoded

    def _compute(self, view: View, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Tree]]:
        size, params = self._chunk_size(view, len(rows)), self.running_params()
        parts = np.split(rows, range(size, len(rows), size))

        def encode(pixels: tuple[np.ndarray, np.ndarray]) -> Tree:
            return self._encode(view, params, *(padded(array, size) for array in pixels))

        pixels = (self.pictures.pixels(part, self.scale, view.plane) for part in parts)
        side_by_side = policy.current().cpu and not params.architecture.backbone.convolutional
        return zip(parts, (_side_by_side if side_by_side else _one_ahead)(encode, pixels), strict=True)

    def running_params(self) -> Params:
        return self.params if self._adapted else for_frozen_use(self.params)

    def _keeps_on_host(self) -> bool:
        return policy.current().cpu

    def _chunk_size(self, view: View, count: int) -> int:
        backbone = self.params.architecture.backbone
        return chunk_size(backbone, count if self._adapted else len(self.pictures), view.pixels(backbone))

    def _encode(self, view: View, params: Params, frames: np.ndarray, aspects: np.ndarray) -> Tree:
        return view.encode(params, frames, aspects)


def _one_ahead(encode: Callable[[Any], Tree], chunks: Iterable[Any]) -> Iterator[Tree]:
    """One chunk ahead keeps the device busy, and the progress bar true."""
    running: collections.deque[Tree] = collections.deque()
    for chunk in chunks:
        running.append(encode(chunk))
        if len(running) > 1:
            yield jax.block_until_ready(running.popleft())
    yield from running


def _side_by_side(encode: Callable[[Any], Tree], chunks: Iterable[Any]) -> Iterator[Tree]:
    """A small chunk cannot keep all of a CPU's cores busy, so several run at once, under this thread's settings."""
    chosen, precision, device = policy.chosen(), jax.default_matmul_precision.value, jax.default_device.value

    def run(chunk: Any) -> Tree:
        with policy.using(chosen), jax.default_matmul_precision(precision), jax.default_device(device):
            return jax.block_until_ready(encode(chunk))

    workers = min(core_count(), _MOST_CHUNKS_AT_ONCE)
    return map_ahead(run, chunks, workers=workers, ahead=2 * workers)


@functools.partial(jax.jit, static_argnums=0)
def _empty(capacity: int, like: Tree) -> Tree:
    return jax.tree.map(lambda leaf: jnp.zeros((capacity, *leaf.shape[1:]), leaf.dtype), like)


@functools.partial(jax.jit, donate_argnums=0)
def _put(arrays: Tree, slots: jax.Array, encoded: Tree) -> Tree:
    return jax.tree.map(lambda whole, part: whole.at[slots].set(part), arrays, encoded)


def _take(arrays: Tree, slots: np.ndarray) -> Tree:
    return jax.tree.map(lambda whole: whole[slots], arrays)


_take_on_device = jax.jit(_take)
