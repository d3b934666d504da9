"""A sketch is an embedding folded to about a twentieth of its length: enough to tell which images are alike."""

import functools
import zlib

import jax
import jax.numpy as jnp
import numpy as np

from lamr_jax.adaptation import priors
from lamr_jax.embedding.bank import Bank
from lamr_jax.embedding.encoders import Encoder
from lamr_jax.embedding.pooling import SOURCE, SUMMARY
from lamr_jax.embedding.shapes import padded, readout_size
from lamr_jax.embedding.views import View
from lamr_jax.models.params import Tree

Sketches = dict[str, np.ndarray]  # float16 [image, feature], by head

_WEIGHTY = (SUMMARY, SOURCE, "centre covariance")
_LONG, _SHORT = 384, 64  # features that are left of a weighty head, and of another
_FAMILIARITY_SAMPLE = 100


def sketch(bank: Bank, encoder: Encoder, rows: np.ndarray) -> Sketches:
    """The planes of a many-band image share one sketch."""
    size, parts = readout_size(len(rows)), []
    for start in range(0, len(rows), size):
        chunk = padded(rows[start : start + size], size)
        parts.append(_sketch(encoder, [bank.get(View(encoder, plane), chunk) for plane in bank.planes]))
    return {name: np.concatenate([part[name] for part in parts])[: len(rows)] for name in parts[0]}


def unit_vectors(sketches: Sketches, spread: float) -> np.ndarray:
    """float32 [image, feature], whose products are the heads' cosines about the pile's mean, under `auto`'s priors.

    `spread` is the backbone's.
    """
    count = len(sketches[SUMMARY])
    sample = np.linspace(0, count - 1, _FAMILIARITY_SAMPLE).astype(int)
    weights = np.asarray(_weights({name: head[sample] for name, head in sketches.items()}, spread))
    parts = []
    for name, weight in zip(sorted(sketches), weights, strict=True):
        head = sketches[name].astype(np.float32)
        head -= head.mean(0)
        head *= np.sqrt(weight / (np.einsum("ij,ij->i", head, head) + 1e-6))[:, None]
        parts.append(head)
    return np.hstack(parts)


@functools.partial(jax.jit, static_argnums=0)
def _sketch(encoder: Encoder, planes: list[Tree]) -> dict[str, jax.Array]:
    heads = [encoder.features(encoded) for encoded in planes]
    joined = {name: jnp.hstack([plane[name] for plane in heads]).astype(jnp.float32) for name in heads[0]}
    return {name: _folded(name, features).astype(jnp.float16) for name, features in joined.items()}


def _folded(name: str, features: jax.Array) -> jax.Array:
    """Sums of features under random signs, which keep the products between images, up to noise."""
    length, count = _LONG if name.startswith(_WEIGHTY) else _SHORT, features.shape[1]
    if count <= length:
        return features
    signs = np.random.default_rng(zlib.crc32(name.encode())).choice(np.array([-1, 1], np.float32), count)
    return jnp.pad(features * signs, ((0, 0), (0, -count % length))).reshape(len(features), -1, length).sum(1)


@jax.jit
def _weights(sample: dict[str, jax.Array], spread: float) -> jax.Array:
    """[head], in order of name. With no labels, each image stands for a class of its own."""
    names, no_errors = sorted(sample), jnp.zeros(len(sample))
    heads = {name: head.astype(jnp.float32) for name, head in sample.items()}
    known = priors.familiarity(priors.summaries(heads), jnp.eye(_FAMILIARITY_SAMPLE)) / spread
    return priors.head_weights(names, no_errors, known, jnp.ones(()), 0.0)
