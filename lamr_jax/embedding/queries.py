"""The bank of one batch of queries. It has a fixed few programs, whatever the batch's size, and uses every device."""

import jax
import numpy as np

from lamr_jax.embedding.bank import Bank
from lamr_jax.embedding.devices import device_count, encode_on_all
from lamr_jax.embedding.encoders import encode
from lamr_jax.embedding.shapes import query_chunk_sizes
from lamr_jax.embedding.views import UPRIGHT, View
from lamr_jax.models import policy
from lamr_jax.models.params import Params, Tree

_compiled: dict[tuple[object, ...], Tree] = {}


class QueryBank(Bank):
    """Keeps its encodings on the host, since a device would need a program for each size of buffer."""

    def compile(self, view: View) -> Tree:
        """Makes every program that any batch may need for a view. Gives an encoding of blank frames."""
        architecture, settings = self.params.architecture, (policy.current(), jax.default_matmul_precision.value)
        key = (view.encoder, architecture, self._adapted, device_count(), *settings)
        if key not in _compiled:
            side, run = architecture.backbone.frame_size, encode if device_count() == 1 else encode_on_all
            for size in self._chunk_sizes(view):
                blank = np.zeros((size, side, side, 3), np.uint8), np.ones(size, np.float32)
                encoded = jax.device_get(run(view.encoder, self.running_params(), *blank))
            _compiled[key] = encoded
        return _compiled[key]

    def _keeps_on_host(self) -> bool:
        return True

    def _chunk_sizes(self, view: View) -> list[int]:
        backbone = self.params.architecture.backbone
        return [size * device_count() for size in query_chunk_sizes(backbone, view.pixels(backbone))]

    def _chunk_size(self, view: View, count: int) -> int:
        """The largest of which at most half is padding, or else the smallest."""
        sizes = self._chunk_sizes(view)
        return max((size for size in sizes if size <= 2 * count), default=min(sizes))

    def _encode(self, view: View, params: Params, frames: np.ndarray, aspects: np.ndarray) -> Tree:
        if device_count() > 1 and view.copy == UPRIGHT and view.augmentation is None:
            return encode_on_all(view.encoder, params, frames, aspects)
        return view.encode(params, frames, aspects)
