"""LFT (Tseng et al. 2020): ProtoNet under feature-wise noise, whose strength is learned to help on another domain."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import traverse_util

from lamr_jax.config import EpisodeConfig, PretrainConfig
from lamr_jax.models.params import Params, Tree
from lamr_jax.training.domains import domain_pairs, episode_batches, hold_out
from lamr_jax.training.episodic import held_out_accuracy, is_output_norm, query_scores
from lamr_jax.training.objective import (
    Batch,
    Objective,
    Outcome,
    accuracy,
    adam,
    cross_entropy,
    feature_size,
    pooled_features,
)
from lamr_jax.training.sources import Sources

INNER_RATE = 1e-3
INITIAL_NOISE = {"scale": 0.3, "bias": 0.5}
SHARPNESS = 100.0  # of the softplus that keeps the noise's deviation positive


def lft(model: Params, sources: Sources, settings: PretrainConfig) -> Objective:
    episodes = settings.episodes
    training, held = hold_out(sources, episodes)
    noise = {
        path: np.full(weight.shape, INITIAL_NOISE[path[-1]], np.float32)
        for path, weight in traverse_util.flatten_dict(model.backbone).items()
        if is_output_norm(path)
    }
    # Two episodes a step, each within one domain: a pseudo-seen one and a pseudo-unseen one.
    choices = np.repeat(domain_pairs(len(training), cross_domain=True)[..., None], 2, -1)
    return Objective(
        model=model,
        loss=functools.partial(loss, episodes=episodes),
        rows=episode_batches(training, choices, episodes, settings.seed),
        extra={
            "noise": traverse_util.unflatten_dict(noise),
            "classifier": np.zeros((feature_size(model), len(training[0])), np.float32),
        },
        optimisers={"noise": adam(1e-3, 1e-8)},
        validate=held_out_accuracy(sources, held, dataclasses.replace(episodes, cross_domain=False)),
    )


def loss(model: Params, extra: Tree, constants: Tree, batch: Batch, episodes: EpisodeConfig) -> Outcome:
    """The model follows the seen episode's gradient. The noise follows the unseen episode's, through one such step."""

    def run(backbone: Tree, episode: int) -> tuple[jax.Array, Tree, jax.Array, jax.Array]:
        changed = dataclasses.replace(model, backbone=backbone)
        features, statistics = pooled_features(changed, batch.images[:, episode], batch.devices)
        whole = batch.devices.gather(features)
        return features, statistics, *query_scores(whole, episodes.way, episodes.shot, episodes.queries)

    def seen_loss(backbone: Tree, classifier: jax.Array) -> jax.Array:
        features, _, scores, labels = run(perturb(backbone, extra["noise"], batch.key), 0)
        auxiliary = cross_entropy(features @ classifier, batch.labels[:, 0] % classifier.shape[1])
        return cross_entropy(scores, labels) + 0.9 ** (20 * batch.step // batch.steps) * auxiliary

    weights = (model.backbone, extra["classifier"])
    start = jax.lax.stop_gradient(weights)
    seen, gradients = jax.value_and_grad(seen_loss, (0, 1))(*start)
    gradients = batch.devices.mean(gradients)
    _, statistics, scores, labels = run(jax.tree.map(lambda w, g: w - INNER_RATE * g, start[0], gradients[0]), 1)
    unseen = cross_entropy(scores, labels)
    # Zero, with the seen episode's gradient for the weights, which need not then be computed twice.
    carrier = optax.tree.vdot(jax.tree.map(jnp.subtract, weights, start), jax.lax.stop_gradient(gradients))
    # The statistics are those of the pass without noise, as in evaluation.
    return Outcome(unseen + carrier, statistics, {"seen_loss": seen, "accuracy": accuracy(scores, labels)})


def perturb(backbone: Tree, noise: Tree, key: jax.Array) -> Tree:
    """Multiplies each batch norm's output by N(1, s) and adds N(0, t), a draw a channel, through its scale and bias."""
    weights, strengths = traverse_util.flatten_dict(backbone), traverse_util.flatten_dict(noise)
    for index, norm in enumerate(sorted({path[:-1] for path in strengths})):
        scale, bias = (*norm, "scale"), (*norm, "bias")
        deviations = jax.nn.softplus(SHARPNESS * jnp.stack([strengths[scale], strengths[bias]])) / SHARPNESS
        gain, shift = deviations * jax.random.normal(jax.random.fold_in(key, index), deviations.shape, jnp.float32)
        weights[scale], weights[bias] = weights[scale] * (1 + gain), weights[bias] * (1 + gain) + shift
    return traverse_util.unflatten_dict(weights)
