"""URL (Li et al. 2021): one extractor distilled from one teacher a source."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lamr_jax.config import PretrainConfig
from lamr_jax.models.heads import unit
from lamr_jax.models.params import Params, Tree, run_backbone, run_heads
from lamr_jax.training.multi_source import cosine_logits, padded_owners
from lamr_jax.training.objective import (
    Batch,
    Objective,
    Outcome,
    accuracy,
    adam,
    cross_entropy,
    feature_size,
    pooled_features,
    random_weights,
)
from lamr_jax.training.sources import Sources, batches_by_domain

TEMPERATURE = 4.0
SHORTEST_LESSON = 0.2  # the share of the run for which even the smallest source's teacher is heard


def distillation(
    model: Params, sources: Sources, settings: PretrainConfig, teachers: Sequence[tuple[Params, Tree]]
) -> Objective:
    """`teachers` are each source's headless model, with its cosine classifier under "joint"."""
    owners, size = padded_owners(sources.owners), feature_size(model)
    classifier = np.ones((len(owners), size), np.float32)
    for domain, (_, extra) in enumerate(teachers):
        classifier[owners == domain] = extra["joint"][: np.sum(owners == domain)]
    sizes = np.array([len(labelled) for labelled in sources.sets])
    return Objective(
        model=model,
        loss=loss,
        rows=batches_by_domain(sources.rows, settings.batch_size, settings.seed),
        extra={
            "classifier": random_weights(np.random.default_rng(settings.seed), len(owners), size),
            "adaptors": np.tile(np.eye(size, dtype=np.float32), (len(teachers), 1, 1)),
        },
        constants={
            "owners": owners,
            "teachers": [teacher for teacher, _ in teachers],
            "classifier": classifier,
            "lessons": np.maximum(SHORTEST_LESSON, sizes / sizes.max()).astype(np.float32),
        },
        optimisers={"adaptors": adam(0.1, 5e-4)},
    )


def loss(model: Params, extra: Tree, constants: Tree, batch: Batch) -> Outcome:
    """The mean over domains of cross-entropy + weight x (KL + 1 - CKA). The batch is [image, domain]."""
    images, domains = batch.labels.shape
    features, statistics = pooled_features(model, batch.images.reshape(-1, *batch.images.shape[2:]), batch.devices)
    features = features.reshape(images, domains, -1).swapaxes(0, 1)
    targets = jnp.stack(
        [
            run_heads(teacher, run_backbone(teacher, batch.images[:, domain])[-1])[0]
            for domain, teacher in enumerate(constants["teachers"])
        ]
    )
    allowed = constants["owners"] == jnp.arange(domains)[:, None, None]
    logits = cosine_logits(features, extra["classifier"], allowed)
    divergence = soft_divergence(logits, cosine_logits(targets, constants["classifier"], allowed))
    # CKA compares images with each other, so it needs those on the other devices too.
    whole = [batch.devices.gather(unit(x).swapaxes(0, 1)) for x in (features @ extra["adaptors"], targets)]
    misalignment = 1 - jax.vmap(kernel_alignment, 1)(*whole)
    weights = jax.nn.relu(1 - batch.step / (constants["lessons"] * batch.steps))
    total = cross_entropy(logits, batch.labels.T) + (weights * (divergence + misalignment)).mean()
    metrics = {"kl": divergence.mean(), "cka_loss": misalignment.mean(), "accuracy": accuracy(logits, batch.labels.T)}
    return Outcome(total, statistics, metrics)


def soft_divergence(student: jax.Array, teacher: jax.Array) -> jax.Array:
    """T^2 KL(teacher || student) of logits [..., image, class] softened by T, as a mean over the images."""
    student, teacher = (jax.nn.log_softmax(logits / TEMPERATURE) for logits in (student, teacher))
    return TEMPERATURE**2 * optax.losses.kl_divergence_with_log_targets(student, teacher).mean(-1)


def kernel_alignment(x: jax.Array, y: jax.Array) -> jax.Array:
    """Centred kernel alignment of two [image, feature] arrays under Gaussian kernels."""
    return jnp.vdot(*(unit(_centred_kernel(features).ravel()) for features in (x, y)), precision="highest")


def _centred_kernel(x: jax.Array) -> jax.Array:
    distances = jnp.square(x[:, None] - x).sum(-1)
    variance = jnp.median(jax.lax.stop_gradient(distances)[np.triu_indices(len(x), 1)])
    kernel = jnp.exp(-0.5 * distances / jnp.maximum(variance, 1e-8))
    return kernel - kernel.mean(0) - kernel.mean(1, keepdims=True) + kernel.mean()
