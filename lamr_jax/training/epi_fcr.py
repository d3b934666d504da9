"""Epi-FCR (Li et al. 2019): a shared extractor and classifier, each made to work with partners from other domains."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from lamr_jax.config import PretrainConfig
from lamr_jax.models.params import Params, Tree
from lamr_jax.training.domains import hold_out
from lamr_jax.training.episodic import held_out_accuracy
from lamr_jax.training.objective import (
    Batch,
    Objective,
    Outcome,
    accuracy,
    cross_entropy,
    feature_size,
    pooled_features,
    random_weights,
)
from lamr_jax.training.sources import Sources, batches_by_domain

WEIGHTS = {"feature_loss": 2.0, "classifier_loss": 0.05, "random_loss": 0.1}
IMAGES_PER_DOMAIN = 32
WARMUP_STEPS, WARMUP_SHARE = 500, 1 / 6  # whichever ends first


def epi_fcr(model: Params, sources: Sources, settings: PretrainConfig) -> Objective:
    training, held = hold_out(sources, settings.episodes)
    domains, classes, generator = len(training), len(training[0]), np.random.default_rng(settings.seed)

    def classifier(*stack: int) -> dict[str, np.ndarray]:
        kernel = random_weights(generator, *stack, classes, feature_size(model))
        return {"kernel": kernel, "bias": np.zeros((*stack, classes), np.float32)}

    return Objective(
        model=model,
        loss=loss,
        rows=batches_by_domain([np.concatenate(rows) for rows in training], IMAGES_PER_DOMAIN * domains, settings.seed),
        extra={
            "classifier": classifier(),
            "own_classifiers": classifier(domains),
            "own_backbones": jax.tree.map(lambda leaf: np.stack([leaf] * domains), jax.device_get(model.backbone)),
        },
        constants={"random_classifier": classifier()},
        validate=held_out_accuracy(sources, held, settings.episodes),
    )


def loss(model: Params, extra: Tree, constants: Tree, batch: Batch) -> Outcome:
    """The batch is [image, domain]. A step's feature and classifier terms pair one domain with one other."""
    images, domains = batch.labels.shape
    labels = batch.labels % len(extra["classifier"]["bias"])
    shared, statistics = pooled_features(model, batch.images.reshape(-1, *batch.images.shape[2:]), batch.devices)
    shared = shared.reshape(images, domains, -1)

    def own_features(backbones: Tree, owner: jax.Array | int, domain: jax.Array | int) -> jax.Array:
        specialist = dataclasses.replace(model, backbone=_pick(backbones, owner))
        return pooled_features(specialist, batch.images[:, domain], batch.devices)[0]

    own = [
        linear(_pick(extra["own_classifiers"], d), own_features(extra["own_backbones"], d, d)) for d in range(domains)
    ]
    domain, partner = draw_pair(batch.key, domains)
    held = jax.lax.stop_gradient(extra)
    stranger = own_features(held["own_backbones"], partner, domain)
    logits = linear(extra["classifier"], shared)
    terms = {
        "pooled_loss": cross_entropy(logits, labels),
        "own_loss": cross_entropy(jnp.stack(own, 1), labels),
        "feature_loss": cross_entropy(
            linear(_pick(held["own_classifiers"], partner), shared[:, domain]), labels[:, domain]
        ),
        "classifier_loss": cross_entropy(linear(extra["classifier"], stranger), labels[:, domain]),
        "random_loss": cross_entropy(linear(constants["random_classifier"], shared), labels),
    }
    warm = batch.step >= jnp.minimum(WARMUP_STEPS, WARMUP_SHARE * batch.steps)
    # Each specialist learns from its own domain's mean loss, so those are summed.
    total = terms["pooled_loss"] + domains * terms["own_loss"]
    total += warm * sum(weight * terms[name] for name, weight in WEIGHTS.items())
    return Outcome(total, statistics, {**terms, "accuracy": accuracy(logits, labels)})


def draw_pair(key: jax.Array, domains: int) -> jax.Array:
    return jax.random.permutation(key, domains)[:2]


def linear(classifier: Tree, features: jax.Array) -> jax.Array:
    return features @ classifier["kernel"].T + classifier["bias"]


def _pick(stacked: Tree, index: jax.Array | int) -> Tree:
    return jax.tree.map(lambda leaf: leaf[index], stacked)
