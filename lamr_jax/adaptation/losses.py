"""LAMR's adaptation losses (section 4.2) for one head. `members` is one-hot [image, class]; zeros are padding."""

import jax
import jax.numpy as jnp

from lamr_jax.models.metrics import cosine

SCALE = 20.0  # 1 / temperature. Its exponential is far from overflow, so sums need no shift by their maximum.


def class_means(features: jax.Array, members: jax.Array) -> jax.Array:
    """Eqs. 4 and 15: [..., image, feature] to [..., class, feature]."""
    return jnp.matmul((members / members.sum(0).clip(min=1)).T, features, precision="highest")


def instance_discrimination(features: jax.Array, proxies: jax.Array, members: jax.Array) -> jax.Array:
    """PID, eqs. 11 and 12; `features` and `proxies` are [image, feature]."""
    to_proxies = SCALE * cosine(features, proxies)
    against = (jnp.exp(to_proxies) + jnp.exp(SCALE * cosine(features, features))) * _negatives(members)
    own = jnp.diagonal(to_proxies)
    return _mean_over_images(jnp.log1p(against.sum(1) * jnp.exp(-own)), members)


def class_discrimination(features: jax.Array, members: jax.Array) -> jax.Array:
    """CFD, eqs. 13 and 14. An image that is alone in its class adds 0."""
    logits = SCALE * cosine(features, features)
    against = (jnp.exp(logits) * _negatives(members)).sum(1, keepdims=True)
    positives = members @ members.T * (1 - jnp.eye(len(members)))
    pairs = jnp.log1p(against * jnp.exp(-logits)) * positives
    return _mean_over_images(pairs.sum(1) / positives.sum(1).clip(min=1), members)


def prototypical(features: jax.Array, prototypes: jax.Array, members: jax.Array, present: jax.Array) -> jax.Array:
    """PC, eqs. 16 and 17, as a mean and with the scale; `present` [class] marks the classes that are no padding."""
    return cross_entropy(SCALE * cosine(features, prototypes), members, present)


def cross_entropy(logits: jax.Array, members: jax.Array, present: jax.Array) -> jax.Array:
    """The mean over images of `logits` [..., image, class]. The entries of `members` weigh the images."""
    log_probabilities = jax.nn.log_softmax(jnp.where(present, logits, -1e9))
    return -(log_probabilities * members).sum((-2, -1)) / members.sum()


def _negatives(members: jax.Array) -> jax.Array:
    """[image, image]: whether two images are of different classes."""
    real = members.sum(1)
    return jnp.outer(real, real) - members @ members.T


def _mean_over_images(values: jax.Array, members: jax.Array) -> jax.Array:
    return (values * members.sum(1)).sum(-1) / members.sum().clip(min=1)
