"""`auto` and `auto++`, against slow and literal calculations."""

import dataclasses
import functools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import lamr_jax
from lamr_jax.adaptation import priors, ridge
from lamr_jax.adaptation.methods.auto import Auto
from lamr_jax.adaptation.methods.auto_deep import chosen_depth
from lamr_jax.adaptation.methods.weighted_heads import WeightedHeads
from lamr_jax.adaptation.registry import get_method
from lamr_jax.data.catalog import open_set
from lamr_jax.data.episodes import sample_episodes
from lamr_jax.embedding import covariances
from lamr_jax.embedding.shapes import membership
from lamr_jax.evaluation.runner import Evaluator
from lamr_jax.models.dinov2 import DinoV2
from lamr_jax.models.heads import Heads
from lamr_jax.models.params import Architecture, init_params


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def primal_ridge(x, targets, weights, penalty, queries):
    """Weighted least squares on the features and a constant."""
    x, queries = (np.column_stack([a, np.full(len(a), ridge.INTERCEPT**0.5)]) for a in (x, queries))
    return queries @ np.linalg.solve((x.T * weights) @ x + penalty * np.eye(x.shape[1]), (x.T * weights) @ targets)


def literal_left_out(x, labels, penalty):
    """Of `x` [image, copy, feature]: each image's scores from a fit without any of its copies."""
    sizes, targets, copies = np.bincount(labels), np.eye(labels.max() + 1)[labels], x.shape[1]
    weights, rows = len(labels) / len(sizes) / sizes[labels], []
    for i in range(len(labels)):
        rest = np.arange(len(labels)) != i
        others = x[rest].reshape(-1, x.shape[2]), targets[rest].repeat(copies, 0), weights[rest].repeat(copies)
        rows += [*primal_ridge(*others, penalty, x[i, :1])]
    return np.array(rows)


def literal_error(x, labels, penalty):
    sizes = np.bincount(labels)
    errors = np.square(literal_left_out(x, labels, penalty) - np.eye(len(sizes))[labels]).sum(1)
    counted = sizes[labels] > 1
    return np.average(errors, weights=counted / sizes[labels]) / (1 - 1 / len(sizes)) if counted.any() else 0.0


@functools.partial(jax.jit, static_argnums=0)
def fitted(names, copies, members):
    rows = jax.tree.map(lambda *each: jax.numpy.stack(each, 1).reshape(-1, each[0].shape[1]), *copies)
    return WeightedHeads().fit_copies(names, rows, members)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(1, 4), min_size=2, max_size=3),
    st.lists(st.booleans(), min_size=2, max_size=2),
    st.integers(0, 999),
)
def test_leaving_an_image_out_with_its_copies_is_refitting(sizes, used, seed):
    labels, x, used = np.repeat(np.arange(len(sizes)), sizes), unit(normal(45, 6, seed=seed)), np.array([True, *used])
    members, real = membership(labels, 15, 5), x.reshape(15, 3, 6)[: len(labels), used]
    left_out = jax.jit(ridge.solve)(x @ x.T, members, 0.1, used.astype(np.float32)).left_out
    np.testing.assert_allclose(left_out[: len(labels), : len(sizes)], literal_left_out(real, labels, 0.1), atol=5e-3)
    assert jax.jit(ridge.held_out_error)(left_out, members) == pytest.approx(literal_error(real, labels, 0.1), rel=5e-3)


def test_auto_is_ridge_on_heads_weighted_by_prior_and_error_in_mixes_of_copies():
    labels, names = np.repeat([0, 1], 5), ("upright", "tilted", "flipped")
    signal = np.eye(8)[[*labels, 0, 0, 1, 1]][:, None]
    heads = {
        name: unit(
            normal(14, 1, 8, seed=index) + 0.5 * normal(14, 3, 8, seed=9 - index) + strength * signal + 2
        ).astype("f")
        for index, (name, strength) in enumerate({"colours": 2, "covariance 8": 1, "summary": 0}.items())
    }
    centred = [unit(x - x[:10, 0].mean(0)) for x in heads.values()]
    errors = np.array([literal_error(x[:10, :1], labels, 0.05) for x in centred])
    familiarity = 1 - np.corrcoef(heads["summary"][:10, 0])[:5, 5:].mean()
    familiar = np.interp(familiarity, (0.6, 0.8), (0, 1))
    assert familiar > 0 and errors[2] > 0.9  # so the labels deny that they name these familiar things
    weights = np.array([0.35, 0.5 * np.exp(3.5 * familiar), 0.7]) * errors**-3 * np.exp(-4.5 * (5**0.5 - 2) * errors)
    joined = np.concatenate([np.sqrt(w / weights.sum()) * x for w, x in zip(weights, centred, strict=True)], 2)
    votes, scores = [], []
    for log_prior, copies in ((6 * familiar - 3, [0]), (-1.5, [0, 1]), (-1.5, [0, 2]), (0, [0, 1, 2])):
        rows = joined[:10, copies]
        votes.append(np.exp(log_prior) * literal_error(rows, labels, 0.05) ** -30)
        targets = np.eye(2)[labels].repeat(len(copies), 0)
        scores.append(primal_ridge(rows.reshape(len(targets), -1), targets, 1, 0.05, joined[10:, 0]))
    expected = np.average(scores, 0, votes)

    copies = [{name: x[:10, copy] for name, x in heads.items()} for copy in range(3)]
    state = fitted(names, copies, membership(labels, 10, 2))
    ours = WeightedHeads().scores(state, {name: x[10:, 0] for name, x in heads.items()})
    np.testing.assert_allclose(ours[:, 1] - ours[:, 0], expected[:, 1] - expected[:, 0], atol=5e-3)
    assert state["familiarity"] == pytest.approx(familiarity, abs=1e-4)


@pytest.mark.parametrize("common", [2, 0], ids=["unfamiliar", "familiar"])
def test_a_minor_head_takes_over_when_it_alone_tells_the_classes_apart(common):
    labels, names = np.repeat([0, 1], 5), ("centre covariance 6", "centre covariance 8", "summary")
    heads = {name: unit(normal(10, 50, seed=index) + common * normal(50, seed=7)) for index, name in enumerate(names)}
    heads["thumbnail"] = unit(normal(10, 50, seed=9) + 2 * normal(2, 50)[labels])
    state = fitted(("upright",), [heads], membership(labels, 10, 2))
    assert (state["familiarity"] > priors.FAMILIARITY[1]) == (not common)
    assert state["heads"]["thumbnail"]["weight"] > 0.8


@pytest.mark.parametrize(("known", "leader"), [(0.3, "centre covariance 8"), (0.9, "covariance 12")])
def test_where_labels_do_not_name_familiar_things_the_whole_frame_counts_and_stays_upright(known, leader):
    names, guessing = ("centre covariance 8", "covariance 12", "summary"), jax.numpy.ones(3)
    assert names[priors.head_weights(names, guessing, jax.numpy.float32(known), 5.0, 3.0).argmax()] == leader
    mix = priors.MIXES[priors.mix_weights(jax.numpy.ones(4), jax.numpy.float32(known), 0.0).argmax()]
    assert ("flipped" in mix.turns) == (known < 0.5)


@pytest.mark.parametrize("shots", [1, 4])
def test_copies_that_turn_one_class_into_another_are_left_out(params, shots):
    ramp = np.linspace(60, 190, 32)[:, None, None] * np.ones((32, 3))
    noise = np.random.default_rng(0).integers(-5, 6, (2, 9, 32, 32, 1))
    up, down = (np.stack([ramp, ramp[::-1]])[:, None] + noise).astype(np.uint8)
    classifier = lamr_jax.adapt(params, {"up": up[:shots], "down": down[:shots]})
    assert classifier.predict([up[4:], down[4:]]) == ["up"] * 5 + ["down"] * 5
    votes = zip(priors.MIXES, classifier.fitted.main.state["choices"]["mixes"], strict=True)
    assert sum(vote for mix, vote in votes if "flipped" in mix.turns) < 0.01


def test_proportions_decide_only_where_the_pictures_do_not(params, pictures):
    def resized(frames, *size):
        return [Image.fromarray(frame).resize(size, Image.Resampling.NEAREST) for frame in frames]

    alike = pictures(0, 16)
    by_shape = lamr_jax.adapt(params, {"wide": resized(alike[:5], 256, 128), "tall": resized(alike[5:10], 128, 256)})
    assert (
        by_shape.predict([*resized(alike[10:13], 192, 96), *resized(alike[13:], 96, 192)])
        == ["wide"] * 3 + ["tall"] * 3
    )
    by_camera = lamr_jax.adapt(params, {0: resized(pictures(0, 5), 256, 128), 1: resized(pictures(1, 5), 128, 256)})
    assert by_camera.head_weights["proportions"] == 0 and by_camera.predict(resized(alike[10:], 128, 256)) == [0] * 6


def test_a_plane_counts_even_if_it_separates_only_one_pair_of_classes():
    labels = np.repeat(np.arange(6), 5)
    members, lumped = membership(labels, 30, 6), np.minimum(labels, 4)
    most = np.where(np.minimum(np.arange(6), 4) == lumped[:, None], 1 / np.bincount(lumped)[lumped, None] * 5, 0)
    scores = [most, 1 / 6 + members - most, 1 / 6 + 0.1 * normal(30, 6)]
    states = [{"left_out": x, "error": ridge.held_out_error(x, members)} for x in scores]
    most, pair, noise = Auto()._plane_shares(states, members)
    assert most > pair > most / 4 and noise == 0


def test_a_larger_support_set_takes_the_first_of_a_smaller_ones_copies():
    lists = [Auto().copy_names(images) for images in (25, 100, 300, 2000)]
    assert list(map(len, lists)) == [8, 4, 2, 1] and all(lists[0][: len(names)] == names for names in lists)
    assert Auto(turns=False).copy_names(25) == ("upright", "tilted", "darker")


def test_only_a_query_in_doubt_gets_the_full_look(pictures, embedded):
    backbone = DinoV2(image_size=160, channels=16, depth=2, heads=2, hidden=16, patch=40, grid=4)
    model = init_params(Architecture(backbone, Heads(order=1)), jax.random.key(0))
    classifier = lamr_jax.adapt(model, {label: pictures(label, 3) for label in range(2)}, copies=1)
    clear, halfway = pictures(0, 3, seed=1), (pictures(0, 1, seed=2) // 2 + pictures(1, 1, seed=2) // 2)
    embedded.clear()
    together = classifier.similarities([clear, halfway])
    assert len(embedded) == 5 and embedded[-1] == embedded[-2]
    np.testing.assert_allclose(together, np.vstack([classifier.similarities(x) for x in (*clear, halfway)]), atol=1e-6)
    glance, full = (
        lamr_jax.Classifier(dataclasses.replace(classifier.model, fitted=alone)).similarities([clear, halfway])
        for alone in (
            classifier.fitted._replace(parts=(p._replace(only_in_doubt=False),)) for p in classifier.fitted.parts
        )
    )
    np.testing.assert_allclose(together, [*glance[:3], 0.1 * glance[3] + 0.9 * full[3]], atol=1e-6)


def test_equal_classes_get_equal_offsets():
    x, members = unit(normal(15, 6)), membership(np.repeat(np.arange(4), 3), 15, 5)
    offsets = ridge.class_offsets(x @ x.T, ridge.solve(x @ x.T, members, 0.05).left_out, members)[:4]
    np.testing.assert_allclose(offsets, offsets[0], atol=1e-6)


@pytest.mark.parametrize("sizes", [(1, 3, 40), (1, 1, 14), (5, 5, 30), (1, 199)])
def test_no_class_draws_the_others_queries(sizes):
    """Plain ridge regression gives nearly all of these to the largest class."""
    classes, recalls = len(sizes), []
    labels, truth = np.repeat(np.arange(classes), sizes), np.repeat(np.arange(classes), 50)
    for seed in range(5):
        means = 0.45 * normal(classes, 300, seed=99 - seed)[[*labels, *truth]]
        support, queries = np.split(unit(normal(*means.shape, seed=seed) + means + 1), [len(labels)])
        state = fitted(("upright",), [{"summary": support}], membership(labels, len(labels), classes))
        recalls.append((WeightedHeads().scores(state, {"summary": queries}).argmax(1) == truth).reshape(classes, -1))
    assert np.mean(recalls, (0, 2)).min() > 0.85


EIGENVALUE_MAPS = {
    "newton": lambda x: x**0.25,
    "squarings": lambda x: sum(2 ** (-k / 4) * (1 - (1 - x) ** 2**k) for k in range(8)),
}


@pytest.mark.parametrize("name", covariances.ROOTS)
def test_a_root_is_the_eigendecompositions(name):
    x, root = normal(200, 16) * np.linspace(0.3, 2, 16, dtype=np.float32), covariances.ROOTS[name]
    values, vectors = np.linalg.eigh(x.T @ x)
    exact = (vectors * EIGENVALUE_MAPS[name](values / np.linalg.norm(values))) @ vectors.T
    assert np.linalg.norm(unit(np.ravel(root(x.T @ x))) - unit(exact.ravel())) < 0.01
    assert np.isfinite(root(np.stack([x[:2].T @ x[:2], np.zeros((16, 16), np.float32)]))).all()


def test_the_centre_covariance_is_numpys_weighted_one():
    cells, offsets = normal(1, 1, 4, 4, 3), np.array([-0.75, -0.25, 0.25, 0.75])
    weights = np.exp(-3 * (offsets[:, None] ** 2 + offsets**2)).ravel()
    expected = np.cov(cells.reshape(16, 3).T, aweights=weights, bias=True)
    np.testing.assert_allclose(covariances.weighted_covariance(cells, 3.0)[0], expected, atol=1e-5)


def test_the_projection_that_saved_classifiers_rely_on_is_fixed():
    projection = covariances.projection(384, 128, 8)
    np.testing.assert_allclose(projection[[0, 383], [0, 127]], [0.0046629, -0.0293257], atol=1e-6)
    np.testing.assert_allclose(projection.T @ projection, np.eye(128), atol=1e-5)


def test_the_weights_are_shown_and_include_the_source_heads(params, pictures):
    weights = lamr_jax.adapt(params, {label: pictures(label, 3) for label in range(3)}).head_weights
    assert {"source first", "source joint", "centre covariance 3", "colours"} <= set(weights)
    assert sum(weights.values()) == pytest.approx(1) and max(weights.values()) > 10 * min(weights.values())


@pytest.mark.parametrize(
    ("known", "error", "depth"), [(0.9, 0.3, "none"), (0.3, 0.01, "none"), (0.3, 0.5, "all"), (0.3, 0.0, "all")]
)
def test_the_depth_follows_the_support_set(known, error, depth):
    assert chosen_depth(known, error) == depth


def test_auto_plus_plus_adapts_a_transformer_to_the_depth_asked(pictures, tmp_path):
    backbone = DinoV2(image_size=32, channels=16, depth=3, heads=2, hidden=16, patch=8, grid=5)
    model = init_params(Architecture(backbone, Heads(order=1)), jax.random.key(0))
    mixed = np.concatenate([pictures(0, 5), pictures(1, 5)]), [0, 1] * 5
    frozen, deep = (
        lamr_jax.adapt(model, mixed, "auto++", depth=d, steps=2, backbone_rate=0.02) for d in ("none", "last")
    )
    kept, adapted = deep.fitted.parts
    moved = jax.tree.map(lambda a, b: not np.array_equal(a, b), model.backbone, adapted.params.backbone)
    assert [name for name, part in moved.items() if any(jax.tree.leaves(part))] == ["block2"]
    assert deep.head_weights == pytest.approx(frozen.head_weights) and kept.params is model
    np.testing.assert_array_equal(frozen.similarities(mixed[0]), lamr_jax.adapt(model, mixed).similarities(mixed[0]))

    frames = mixed[0][:5]
    _, adapted_alone = adapted.scorer.forward(adapted.params, adapted.state, frames, np.ones(5, np.float32))
    blended = 0.3 * adapted_alone[:, :2] + 0.7 * frozen.similarities(frames)
    np.testing.assert_allclose(deep.similarities(frames), blended, atol=1e-4)
    assert np.abs(adapted_alone[:, :2] - frozen.similarities(frames)).max() > 1e-3
    deep.save(tmp_path / "deep")
    np.testing.assert_array_equal(
        lamr_jax.load_classifier(tmp_path / "deep").predict_proba(frames), deep.predict_proba(frames)
    )
    assert np.abs(deep.activation_maps(frames)).max() > 0


def test_auto_plus_plus_leaves_a_solved_task_alone(params, pictures):
    classifier = lamr_jax.adapt(params, {label: pictures(label, 3) for label in range(3)}, "auto++")
    assert classifier.fitted.main.params is params


def test_the_readout_can_follow_lamr(params, pictures):
    adapted = lamr_jax.adapt(params, {label: pictures(label, 3) for label in range(3)}, lamr_steps=2).fitted.main.params
    assert not np.array_equal(adapted.heads["projection0"], params.heads["projection0"])
    assert adapted.backbone is params.backbone


def test_lamr_steps_with_an_adapting_backbone_are_refused(params, pictures):
    with pytest.raises(lamr_jax.InputError, match="lamr_steps is for a frozen backbone"):
        lamr_jax.adapt(params, {label: pictures(label, 3) for label in range(3)}, "auto++", lamr_steps=2)


def test_the_default_keeps_its_accuracy_on_real_images(default_model, real_data):
    blood = open_set("domains/blood", real_data)
    episodes = sample_episodes(blood, way=5, shot=3, queries=12, count=1, seed=0)
    evaluator = Evaluator(default_model, blood, seed=0)
    ours, plain = (
        np.mean(predicted == episodes[0].query_labels)
        for name in ("auto", "nnc")
        for _, predicted in evaluator.run(get_method(name), episodes)
    )
    assert ours >= 0.72 and ours >= plain + 0.1
