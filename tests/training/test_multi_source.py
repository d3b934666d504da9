import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lamr_jax.config import PretrainConfig
from lamr_jax.models.backbone import BatchStatistics
from lamr_jax.models.checkpoint import save_model
from lamr_jax.models.dinov2 import DinoV2
from lamr_jax.models.heads import Heads
from lamr_jax.models.params import Architecture, init_params, run_backbone_on_batch
from lamr_jax.training.building import make_trainer
from lamr_jax.training.objective import Batch
from lamr_jax.training.recipes import Recipe
from lamr_jax.training.sources import shuffled_batches
from lamr_jax.training.step import schedule
from lamr_jax.training.trainer import Trainer
from tests.training import tiny


def test_loss_and_averaged_gradients_match_a_literal_loop():
    sets = [tiny.labelled_set(name, classes) for name, classes in zip(tiny.DOMAINS, (2, 4, 3), strict=True)]
    objective, sources = tiny.objective_for(tiny.get_config(), sets)
    rows, first = [0, 30, 70, 100], [0, 2, 6, 9]
    images, labels = sources.store.array[rows] / np.float32(255), sources.labels[rows]

    def cross_entropy(feature, classifier, label):
        cosines = classifier @ feature / jnp.linalg.norm(classifier, axis=1) / jnp.linalg.norm(feature)
        return jnp.log(jnp.exp(20 * cosines).sum()) - 20 * cosines[label]

    def literal(model, extra):
        maps = run_backbone_on_batch(model, images, BatchStatistics())[0][-1].cells
        total = 0
        for cells, label, domain in zip(maps, labels, (0, 1, 1, 2), strict=True):
            p, q = model.heads["projection0"], model.heads["projection1"]
            own, joint = (((cells @ p[head].T) * (cells @ q[head].T)).sum((0, 1)) for head in (domain, 3))  # eq. 6
            total += cross_entropy(own, extra["own"][first[domain] : first[domain + 1]], label - first[domain])  # eq. 8
            total += cross_entropy(joint, extra["joint"][:9], label)  # eq. 9
        return total / len(rows)

    def ours(model, extra):
        return objective.loss(model, extra, {"owners": jnp.asarray(objective.constants["owners"])}, batch).loss

    batch = Batch(images, labels, None, 0, 1)
    (value, gradients), (expected, (model, extra)) = (
        jax.jit(jax.value_and_grad(loss, (0, 1)))(objective.model, objective.extra) for loss in (ours, literal)
    )
    averaged = dataclasses.replace(model, backbone=jax.tree.map(lambda g: g / 2, model.backbone))
    tiny.assert_close((value, gradients), (expected, (averaged, extra)), 1e-4)


def test_two_steps_are_nesterov_sgd_with_weight_decay():
    config = tiny.get_config(pretrain__augment=False, pretrain__weight_decay=0.1, pretrain__warmup=0.1)
    objective, sources = tiny.objective_for(config)

    @jax.jit
    def gradient(weights, constants, images, labels):
        def loss(backbone, heads, extra):
            model = dataclasses.replace(objective.model, backbone=backbone, heads=heads)
            return objective.loss(model, extra, constants, Batch(images, labels, None, 0, 1)).loss

        return jax.grad(loss, (0, 1, 2))(*weights)

    weights = jax.device_get((objective.model.backbone, objective.model.heads, objective.extra))
    velocity = jax.tree.map(np.zeros_like, weights)
    for step, rate in enumerate([0.005, 0.01]):
        rows = objective.rows(step)
        raw = gradient(weights, objective.constants, sources.store.array[rows] / np.float32(255), sources.labels[rows])
        decayed = jax.tree.map(lambda g, w: np.asarray(g) + 0.1 * w, raw, weights)
        velocity = jax.tree.map(lambda v, g: 0.9 * v + g, velocity, decayed)
        weights = jax.tree.map(lambda w, g, v, rate=rate: w - rate * (g + 0.9 * v), weights, decayed, velocity)
    trainer = Trainer(objective, sources, config.pretrain)
    trainer.run(2)
    model, extra = trainer.weights()
    tiny.assert_close((model.backbone, model.heads, extra), weights)


def test_the_rate_drops_tenfold_after_100_of_140_epochs():
    factors = schedule(PretrainConfig(), np.array([0, 13, 999, 1001, 1399]), np.int32(1400))
    np.testing.assert_allclose(factors, [1 / 14, 1, 1, 0.1, 0.1], rtol=1e-5)


@pytest.mark.parametrize("size", [4, 25])
def test_each_epoch_visits_each_image_once(size):
    batch = shuffled_batches(np.arange(10), size, 0)
    epochs = np.concatenate([batch(step) for step in range(10)]).reshape(-1, 10)
    assert (np.sort(epochs) == np.arange(10)).all()
    assert (epochs[0] != epochs[1]).any()


def test_a_film_member_changes_only_its_norms():
    config = tiny.get_config(model__heads=False)
    member = Recipe.of(tiny.get_config(model__backbone="resnet12", pretrain__objective="film-pf")).needs[1]
    assert member.pretrain.sources == tiny.DOMAINS[1:2]
    assert member.needs[0].pretrain.sources == tiny.DOMAINS[:1]
    base, sources = tiny.objective_for(config)
    objective = tiny.building.build_objective(member, None, sources, [(base.model, {})])
    trainer = Trainer(objective, sources, config.pretrain)
    trainer.run(2)
    before, after = base.model, trainer.weights()[0]
    same = {
        name: np.array_equal(weight, after.backbone["block0"][name])
        for name, weight in before.backbone["block0"].items()
    }
    assert same == {"kernel": True, "scale": False, "bias": False}
    assert not np.allclose(before.statistics["block0"]["mean"], after.statistics["block0"]["mean"])


@pytest.mark.parametrize("frozen", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_training_starts_from_a_pretrained_transformer(tmp_path, frozen):
    backbone = DinoV2(image_size=8, channels=8, depth=1, heads=2, hidden=8, patch=4, grid=2)
    start = init_params(Architecture(backbone, Heads(order=1)), jax.random.PRNGKey(0))
    save_model(start, tmp_path)
    config = tiny.get_config(model__backbone=str(tmp_path), model__width=1, model__image_size=0, model__frozen=frozen)
    trainer = make_trainer(config, tiny.domain_sets())
    trainer.run(2)
    model = trainer.weights()[0]
    assert model.architecture.heads == Heads((*tiny.DOMAINS, "joint"), order=1)
    assert 0 < np.abs(model.heads["projection0"] - np.eye(8)).max() < 0.5
    assert jax.tree.all(jax.tree.map(np.array_equal, model.backbone, start.backbone)) == frozen
    tiny.assert_close(model.backbone, start.backbone, 0.01)
