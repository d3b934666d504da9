"""Small sets and configs for the training tests. As a script, it saves the weights after a few steps."""

import sys
from pathlib import Path

import jax
import numpy as np
from PIL import Image

from lamr_jax.config import Config, EpisodeConfig, EvalConfig, ModelConfig, PretrainConfig, changed
from lamr_jax.data.sets import LabelledSet
from lamr_jax.data.store import decode_sets
from lamr_jax.training import building
from lamr_jax.training.recipes import Recipe
from lamr_jax.training.sources import Sources
from lamr_jax.training.trainer import Trainer

DOMAINS = ("pacs/art_painting", "pacs/cartoon", "pacs/sketch")
SIDE = 8


def labelled_set(name, classes=3, images=12, seed=0):
    """Each class is a colour, under noise."""
    labels = np.repeat(np.arange(classes), images)
    colours = np.random.default_rng(7).integers(40, 215, (classes, 1, 1, 3))
    noise = np.random.default_rng(seed).integers(-40, 40, (len(labels), SIDE, SIDE, 3))
    names = [f"c{label:02d}/{row:03d}.png" for row, label in enumerate(labels)]
    pictures = list((colours[labels] + noise).astype(np.uint8))
    return LabelledSet.from_labels(name, pictures, names, [f"c{label:02d}" for label in labels])


def domain_sets():
    return [labelled_set(name, images=12 + 2 * index, seed=index) for index, name in enumerate(DOMAINS)]


def write_set(labelled, root):
    for name, image in zip(labelled.names, labelled.images, strict=True):
        path = Path(root, labelled.name, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)


def get_config(**changes):
    """Keywords name settings with two underscores for a dot."""
    episodes = EpisodeConfig(way=2, shot=2, queries=3, check_every=5)
    config = Config(
        name="tiny",
        model=ModelConfig(backbone="convnet", width=1 / 128, depth=1, image_size=SIDE),
        pretrain=PretrainConfig(sources=DOMAINS, steps=20, batch_size=8, learning_rate=0.01, episodes=episodes),
        eval=EvalConfig(way=2, shots=(2,), queries=3, episodes=6, methods=("nnc",), figures=False),
    )
    return changed(config, {name.replace("__", "."): value for name, value in changes.items()})


def objective_for(config, sets=None):
    """The objective and its sources. Models that it needs stand in with their first weights."""
    recipe, sets = Recipe.of(config), sets or domain_sets()
    model = building.initial_model(recipe)
    sources = Sources(sets, decode_sets(sets, building.frame_size(recipe, model), None))
    needed = []
    for seed, need in enumerate(recipe.needs, 1):
        reseeded = Recipe(need.model, changed(need.pretrain, {"seed": seed}))
        teacher = building.initial_model(reseeded)
        needed.append((teacher, building.build_objective(reseeded, teacher, sources, ()).extra))
    return building.build_objective(recipe, model, sources, needed), sources


def trainer_for(config):
    return Trainer(*objective_for(config), config.pretrain)


def weights_after_three_steps(objective, batch_size):
    trainer = trainer_for(get_config(pretrain__objective=objective, pretrain__batch_size=batch_size))
    trainer.run(3)
    return jax.tree.leaves(trainer.weights())


def assert_close(actual, expected, tolerance=1e-5):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for one, other in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance)


if __name__ == "__main__":
    np.savez(sys.argv[1], *weights_after_three_steps(sys.argv[2], int(sys.argv[3])))
