"""Kernel ridge regression onto class indicators, with its leave-one-out error in closed form.

`members` is one-hot [image, class], with zero rows and columns for padding. Every class weighs the same.
"""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve

INTERCEPT = 10.0  # a constant in the kernel: an intercept that is all but unpenalised


def image_weights(members: jax.Array) -> jax.Array:
    """[image]: 1 when the classes are of one size, and 0 for padding."""
    return members @ (members.sum() / members.any(0).sum() / members.sum(0).clip(min=1))


def coefficients(kernel: jax.Array, members: jax.Array, ridge: float) -> jax.Array:
    """[image, class]. A query's scores are (its kernel row + INTERCEPT) times these."""
    return cho_solve(_factor(kernel, members, ridge), members)


def leave_one_out_error(kernel: jax.Array, members: jax.Array, ridge: float) -> jax.Array:
    """The mean squared error of each image's scores when it is left out of the fit.

    An image that is alone in its class does not count, since nothing could predict it. With no others it is 0.
    """
    inverse = cho_solve(_factor(kernel, members, ridge), jnp.eye(len(kernel)))
    residuals = jnp.matmul(inverse, members, precision="highest") / inverse.diagonal()[:, None]
    weights = image_weights(members) * (members @ (members.sum(0) > 1))
    return (weights * jnp.square(residuals).sum(1)).sum() / weights.sum().clip(min=1e-9)


def _factor(kernel: jax.Array, members: jax.Array, ridge: float) -> tuple[jax.Array, bool]:
    real, weights = members.sum(1), image_weights(members)
    penalties = jnp.where(real > 0, ridge / weights.clip(min=1e-9), 1)
    return cho_factor((kernel + INTERCEPT) * jnp.outer(real, real) + jnp.diag(penalties))
