"""A rough forecast of an experiment's time on a CPU, from its arithmetic and this machine's speed."""

import functools
import time
from collections.abc import Mapping, Sequence

import jax
import numpy as np

from lamr_jax.adaptation.method import Method
from lamr_jax.config import Config
from lamr_jax.data.sets import LabelledSet
from lamr_jax.embedding.views import View
from lamr_jax.evaluation.benchmark import configured_methods
from lamr_jax.experiment.jobs import Job
from lamr_jax.models.params import Architecture, Params, init_params, run_backbone, run_heads
from lamr_jax.training.building import initial_architecture
from lamr_jax.training.recipes import EPISODIC, JOINED, Recipe
from lamr_jax.training.trainer import step_count

WORTH_SAYING = 20 * 60  # seconds
_TRAINING_COST = 6  # of a step with gradients, in forward passes; a CPU's convolution gradients are slow
_TARGET_IMAGES = 3000  # about as many different images as the episodes of one target draw


def advice(
    config: Config,
    untrained: Sequence[Recipe],
    sets: Mapping[str, LabelledSet],
    jobs: Sequence[Job],
    given: Params | None,
) -> str:
    """How long the run will take and what to run instead, or nothing if it is short."""
    training = sum(_training_flops(recipe, sets) for recipe in untrained if recipe.runs_steps)
    evaluation = 0.0
    for job in jobs:
        architecture = initial_architecture(job.recipe) if job.recipe else given.architecture  # type: ignore[union-attr]
        extractors = len(job.recipe.needs) if job.recipe and job.recipe.pretrain.objective in JOINED else 1
        methods = configured_methods(config.eval, job.methods).values()
        evaluation += extractors * sum(_evaluation_flops(config, architecture, method) for method in methods)
    speed = _flops_per_second()
    if (training + evaluation) / speed < WORTH_SAYING:
        return ""
    parts = {"training": training, "evaluation": evaluation}
    times = " and ".join(f"{name} about {_spoken(flops / speed)}" for name, flops in parts.items() if flops)
    lines = [f"There is no accelerator. On this CPU, expect {times}. For a result in minutes, try instead:"]
    lines.append("  --config=quickstart")
    if training:
        lines.append("  --config.model.width=0.125 --config.pretrain.steps=500, or --config.checkpoint=RUN_OR_HUB_NAME")
    if evaluation:
        lines.append("  --config.eval.shots='(5,)' --config.eval.episodes=10, and fewer --config.eval.methods")
    return "\n".join(lines)


def _training_flops(recipe: Recipe, sets: Mapping[str, LabelledSet]) -> float:
    settings, episodes = recipe.pretrain, recipe.pretrain.episodes
    episodic = settings.objective in EPISODIC
    batch = episodes.way * (episodes.shot + episodes.queries) if episodic else settings.batch_size
    images = sum(len(sets[name]) for name in recipe.sources)
    steps = step_count(settings, images, batch, stops_early=episodic and episodes.held_out > 0)
    backbone, heads = _forward_flops(initial_architecture(recipe))
    return steps * batch * (backbone * (1 if recipe.model.frozen else _TRAINING_COST) + 3 * heads)


def _evaluation_flops(config: Config, architecture: Architecture, method: Method) -> float:
    settings, (backbone, heads), total = config.eval, _forward_flops(architecture), 0.0
    params, steps = _shapes_of(architecture), method.settings().get("steps", 0)

    def passes(views: Sequence[View]) -> float:
        return sum(view.pixels(architecture.backbone) for view in views) / architecture.backbone.image_size**2

    of_query = passes(method.query_views(params, 1))
    of_example = passes(method.support_views(params, 1, settings.way * min(settings.shots, default=1), 0))
    images = min(_TARGET_IMAGES, settings.most_classes * settings.most_images or _TARGET_IMAGES)
    for episodes in map(settings.episodes_for, settings.targets):
        support, queries = (
            episodes * settings.way * sum(n) for n in (settings.shots, [settings.queries] * len(settings.shots))
        )
        if not method.frozen:
            total += backbone * (_TRAINING_COST * steps * support + queries)
        else:
            total += backbone * of_query * min(images, support + queries)
            total += backbone * (of_example - of_query) * min(images, support) + 2 * heads * steps * support
    return total


def _shapes_of(architecture: Architecture) -> Params:
    return init_params.eval_shape(architecture, jax.ShapeDtypeStruct((2,), np.uint32))


@functools.cache
def _forward_flops(architecture: Architecture) -> tuple[float, float]:
    """Of the backbone and of the heads, for one image."""
    params = _shapes_of(architecture)
    side = architecture.backbone.image_size
    backbone = jax.jit(run_backbone).lower(params, jax.ShapeDtypeStruct((1, side, side, 3), np.float32))
    last = jax.tree.map(lambda part: jax.ShapeDtypeStruct(part.shape, part.dtype), backbone.out_info[-1])
    backbone_cost, heads_cost = (
        program.cost_analysis() or {} for program in (backbone, jax.jit(run_heads).lower(params, last))
    )
    return backbone_cost.get("flops", 0), heads_cost.get("flops", 0)


def _flops_per_second() -> float:
    square, times = np.ones((1024, 1024), np.float32), []
    for _ in range(10):
        started = time.perf_counter()
        np.matmul(square, square)
        times.append(time.perf_counter() - started)
    return 2 * len(square) ** 3 / min(times)


def _spoken(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(2, seconds / 60):.0f} minutes"
