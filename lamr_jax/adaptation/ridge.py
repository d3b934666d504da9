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
    residuals = _leave_one_out_residuals(kernel, members, ridge)
    weights = image_weights(members) * (members @ (members.sum(0) > 1))
    return (weights * jnp.square(residuals).sum(1)).sum() / weights.sum().clip(min=1e-9)


def class_offsets(kernel: jax.Array, members: jax.Array, ridge: float) -> jax.Array:
    """[class]: midway between a class's score for its own new images and for other classes'. Equal if their sizes are.

    With more features than images the fit all but interpolates, so weighting the images does little, and a large class
    scores high for everything. The two levels come from a model of the kernel: 1 on the diagonal, `signal` within a
    class and 0 between classes. The more the sizes differ, the more the lower level follows the leave-one-out scores.
    """
    sizes, weights = members.sum(0), image_weights(members)
    classes, signal = (sizes > 0).sum(), _signal(kernel, members)
    precision = sizes / (sizes * signal + 1 - signal)
    share, gain = precision / precision.sum(), signal * precision
    own, other = share + gain * (1 - share), share * (1 - (gain.sum() - gain) / (classes - 1))

    outsiders = (1 - members) * weights[:, None]
    observed = ((members - _leave_one_out_residuals(kernel, members, ridge)) * outsiders).sum(0) / outsiders.sum(0)
    imbalance = 1 - jnp.square(sizes.sum()) / (classes * jnp.square(sizes).sum())
    return (own + other) / 2 + imbalance * (observed - other)


def _signal(kernel: jax.Array, members: jax.Array) -> jax.Array:
    """The share of the squared distance between images of different classes that is not also there within a class."""
    distances = kernel.diagonal()[:, None] + kernel.diagonal() - 2 * kernel
    weights, same = image_weights(members), members @ members.T
    within, between = same * (1 - jnp.eye(len(same))) * weights, (1 - same) * jnp.outer(weights, weights)
    near, far = ((distances * pairs).sum() / pairs.sum().clip(min=1e-9) for pairs in (within, between))
    return (1 - near / far.clip(min=1e-9)).clip(0.02, 0.98)


def _leave_one_out_residuals(kernel: jax.Array, members: jax.Array, ridge: float) -> jax.Array:
    inverse = cho_solve(_factor(kernel, members, ridge), jnp.eye(len(kernel)))
    return jnp.matmul(inverse, members, precision="highest") / inverse.diagonal()[:, None]


def _factor(kernel: jax.Array, members: jax.Array, ridge: float) -> tuple[jax.Array, bool]:
    real, weights = members.sum(1), image_weights(members)
    penalties = jnp.where(real > 0, ridge / weights.clip(min=1e-9), 1)
    return cho_factor((kernel + INTERCEPT) * jnp.outer(real, real) + jnp.diag(penalties))
