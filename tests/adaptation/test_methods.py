"""What defines each of the papers' methods, against a separate calculation."""

import dataclasses
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import traverse_util
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import lamr_jax
from lamr_jax.adaptation import depth, losses
from lamr_jax.adaptation.composed import Composed
from lamr_jax.adaptation.methods.classifiers import MeanLogits
from lamr_jax.adaptation.registry import METHODS, get_method
from lamr_jax.data.augment import centre_view
from lamr_jax.embedding.encoders import Summaries
from lamr_jax.embedding.shapes import membership
from lamr_jax.models.backbone import BatchStatistics
from lamr_jax.models.dinov2 import DinoV2
from lamr_jax.models.heads import Heads
from lamr_jax.models.layers import ConvNorm
from lamr_jax.models.params import (
    Architecture,
    init_params,
    join_members,
    run_backbone,
    run_backbone_on_batch,
    run_heads,
)

LABELS = np.repeat(np.arange(3), 4)
MEMBERS = membership(LABELS, 12, 3)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def unit(x):
    return x / jnp.linalg.norm(x, axis=-1, keepdims=True)


def means(features):
    return jnp.stack([features[k == LABELS].mean(0) for k in range(3)])


def mean_cross_entropy(logits):
    return -jax.nn.log_softmax(logits)[np.arange(12), LABELS].mean()


def momentum_descent(loss, weights, rates, steps):
    """SGD with momentum 0.9 on a list of arrays, written out."""
    velocity, gradient = [0] * len(weights), jax.jit(jax.grad(loss))
    for step in range(steps):
        velocity = [0.9 * v + g for v, g in zip(velocity, gradient(weights, step), strict=True)]
        weights = [w - rate * v for w, rate, v in zip(weights, rates, velocity, strict=True)]
    return weights


def bilinear(first, second, cells):
    return ((cells @ first.T) * (cells @ second.T)).mean(1)


def fitted_scores(name, support, queries, heads=None, views=None, **settings):
    method = get_method(name, **settings)
    return method.scorer().read_out(method.solve(heads or {}, MEMBERS, support, views), queries)[0]


def changed(before, after):
    before, after = (traverse_util.flatten_dict(tree, sep=".") for tree in (before, after))
    return {name for name in before if not np.array_equal(before[name], after[name])}


@pytest.fixture(scope="module")
def support(pictures):
    return {label: pictures(label, 3) for label in range(3)}


def test_nnc_sums_the_heads_cosines_to_mean_features():
    support, queries = normal(12, 2, 6), normal(5, 2, 6, seed=1)
    expected = sum(unit(queries[:, h]) @ unit(means(support[:, h])).T for h in range(2)) / 2
    np.testing.assert_allclose(fitted_scores("nnc", support, queries), expected, atol=1e-5)


def test_protonet_scores_by_squared_distance():
    support, queries = normal(12, 1, 6), normal(5, 1, 6, seed=1)
    expected = [[-np.sum((q - p) ** 2) for p in means(support[:, 0])] for q in queries[:, 0]]
    np.testing.assert_allclose(fitted_scores("protonet", support, queries), expected, rtol=1e-5)


@pytest.mark.parametrize("name", ["lamr", "pid", "cfd", "pc", "pid+cfd", "pid+pc", "cfd+pc"])
def test_lamr_trains_each_head_alone_on_its_losses_taking_views_in_turn(name):
    heads = {"projection0": normal(2, 6, 6), "projection1": normal(2, 6, 6, seed=1)}
    support, views, queries = normal(12, 4, 6, seed=2), normal(12, 2, 4, 6, seed=3), normal(5, 4, 6, seed=4)

    def loss(weights, step):
        features, proxies = bilinear(*weights[:2], jnp.asarray(views)[:, step % 2]), weights[2]
        terms = {
            "pid": losses.instance_discrimination(*losses.scaled_cosines(features, proxies), MEMBERS),
            "cfd": losses.class_discrimination(*losses.scaled_cosines(features), MEMBERS),
            "pc": mean_cross_entropy(20 * unit(features) @ unit(means(proxies)).T),
        }
        return sum(value for term, value in terms.items() if name == "lamr" or term in name)

    expected = 0
    for first, second in zip(*heads.values(), strict=True):
        proxies = bilinear(first, second, support)
        start = [first, second, proxies / np.linalg.norm(proxies, axis=1).mean()]
        first, second, proxies = momentum_descent(loss, start, [0.02, 0.02, 0.05], steps=3)
        expected += unit(bilinear(first, second, queries)) @ unit(means(proxies)).T / 2
    ours = fitted_scores(name, support, queries, heads, views, steps=3, head_rate=0.02, proxy_rate=0.05)
    np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_lamr_plus_plus_moves_the_backbone_by_the_heads_mean_gradient(params, pictures):
    frames = np.concatenate([pictures(label, 4) for label in range(3)])
    images = centre_view(frames, 21, jnp.float32, 1 / 1.15)

    def loss(backbone):
        model = dataclasses.replace(params, backbone=backbone)
        features = run_heads(model, run_backbone_on_batch(model, images, BatchStatistics())[0][-1])
        each = [losses.class_discrimination(*losses.scaled_cosines(own), MEMBERS) for own in features]
        return sum(each) / len(features)

    settings = {"steps": 1, "views": 0, "pid": 0, "pc": 0, "backbone_rate": 0.1}
    adapted = lamr_jax.adapt(params, (frames, LABELS), "lamr++", **settings).fitted.main.params
    expected = jax.tree.map(lambda w, g: w - 0.1 * g, params.backbone, jax.jit(jax.grad(loss))(params.backbone))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-3), adapted.backbone, expected)
    assert (
        np.abs(adapted.backbone["block0"]["conv0"]["kernel"] - params.backbone["block0"]["conv0"]["kernel"]).max()
        > 0.02
    )
    # Queries get the clean support set's statistics, without its padding.
    _, statistics = run_backbone_on_batch(adapted, images, BatchStatistics())
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), adapted.statistics, statistics)


@pytest.mark.parametrize("name", ["ft-lc", "ft-cc", "ft-msr-lc", "ft-msr-cc"])
def test_fine_tuned_classifiers(name):
    first, second, support, queries = normal(6, 6), normal(6, 6, seed=1), normal(12, 4, 6, seed=2), normal(5, 4, 6)

    gain = 6 / np.linalg.norm(bilinear(first, second, support), axis=1).mean()

    def logits(weights, cells):
        features = bilinear(*weights[:2], cells)
        return 20 * unit(features) @ unit(weights[2]).T if "cc" in name else gain * features @ weights[2].T + weights[3]

    def loss(weights, _):
        return mean_cross_entropy(logits(weights, support)) + 0.5e-3 * sum((w**2).sum() for w in weights[2:])

    start = unit(means(bilinear(first, second, support))) * ("cc" in name)
    rates = [0.003 * ("msr" in name)] * 2 + [0.01] * 2
    expected = logits(momentum_descent(loss, [first, second, start, np.zeros(3)], rates, 4), queries)
    if "msr" in name:
        ours = fitted_scores(name, support, queries, {"projection0": first[None], "projection1": second[None]}, steps=4)
    else:
        ours = fitted_scores(name, *(bilinear(first, second, x)[:, None] for x in (support, queries)), steps=4)
    np.testing.assert_allclose(ours * (20 if "cc" in name else 1), expected, atol=1e-3)


def test_fn_changes_only_the_norms(params, support):
    adapted = lamr_jax.adapt(params, support, "fn", steps=3).fitted.main.params
    assert {name.rpartition(".")[2] for name in changed(params.backbone, adapted.backbone)} == {"scale", "bias"}


def test_sur_picks_the_one_informative_extractor():
    support = normal(12, 4, 16)
    support[:, 2] = 0.3 * support[:, 2] + normal(3, 16, seed=1)[LABELS]
    support[:, [0, 1, 3]] += normal(4, 3, 16, seed=2)[np.arange(12) % 4] * 3  # structure that is not the classes'
    gates = jax.nn.sigmoid(get_method("sur").solve({}, MEMBERS, support)["gates"])
    assert gates[2] > 0.9 and gates[np.array([0, 1, 3])].max() < 0.2


def test_url_ad_starts_as_nnc_and_takes_adadelta_steps():
    support, queries = normal(12, 1, 6), normal(5, 1, 6, seed=1)
    nnc = fitted_scores("nnc", support, queries)
    np.testing.assert_allclose(fitted_scores("url+ad", support, queries, steps=0), nnc, atol=1e-6)
    x = support[:, 0]
    gradient = jax.grad(lambda m: mean_cross_entropy(10 * unit(x @ m) @ unit(means(x @ m)).T))(jnp.eye(6))
    expected = np.eye(6) - gradient * np.sqrt(1e-6) / np.sqrt(0.1 * gradient**2 + 1e-6)
    ours = get_method("url+ad", steps=1).solve({}, MEMBERS, support)["matrix"][0]
    np.testing.assert_allclose(ours, expected, atol=1e-6)


def test_tsa_starts_as_nnc_and_trains_only_centre_taps(params, support, pictures):
    queries = pictures(0, 5, seed=1)
    still = lamr_jax.adapt(params, support, "tsa", steps=1, rate=0, backbone_rate=0).similarities(queries)
    np.testing.assert_allclose(still, lamr_jax.adapt(params, support, "nnc").similarities(queries), atol=2e-3)
    adapted = lamr_jax.adapt(params, support, "tsa", steps=2).fitted.main.params
    assert all(name.endswith("kernel") and "skip" not in name for name in changed(params.backbone, adapted.backbone))
    moved = np.abs(adapted.backbone["block1"]["conv1"]["kernel"] - params.backbone["block1"]["conv1"]["kernel"])
    assert moved[1, 1].max() > 5e-4 and moved.sum() == pytest.approx(moved[1, 1].sum())


def test_an_adapter_is_a_parallel_1x1_convolution():
    layer, x, adapter = ConvNorm(4), normal(2, 5, 5, 3), normal(3, 4)
    variables = layer.init(jax.random.key(0), x, None)
    merged = variables | {"params": depth.merged("adapters", variables["params"], {"kernel": adapter})}
    np.testing.assert_allclose(layer.apply(merged, x, None), layer.apply(variables, x, None) + x @ adapter, atol=1e-4)


def test_all_ebds_is_a_linear_classifier_on_every_layer_of_every_extractor():
    support, queries = ([normal(n, 2, 3, seed=n), normal(n, 2, 5, seed=n + 1)] for n in (12, 5))
    joined = (np.hstack([layer.reshape(len(layer), -1) for layer in part])[:, None] for part in (support, queries))
    np.testing.assert_allclose(fitted_scores("all-ebds", support, queries), fitted_scores("linear", *joined), atol=1e-5)


def test_ims_selects_the_informative_layer_of_the_informative_extractor():
    support = [normal(12, 3, 4), normal(12, 3, 8, seed=1)]
    support[0][:, 1] = 0.1 * support[0][:, 1] + 2 * np.eye(4)[LABELS]
    counts = np.asarray(get_method("ims-f").solve({}, MEMBERS, support)["counts"])
    assert counts[0, 1] >= 1 and counts[0, 1] == counts.sum()


def test_ims_f_fine_tunes_every_extractor_first(params, support):
    ensemble = join_members([params, params], ["a", "b"])
    adapted = lamr_jax.adapt(ensemble, support, "ims-f", tuning_steps=2, steps=2).fitted.main.params
    assert {"member0.block0.conv0.kernel", "member1.block3.skip.kernel"} <= changed(ensemble.backbone, adapted.backbone)


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_is_scikit_learns(classes):
    labels, support, queries = np.arange(12) % classes, normal(12, 6) + 1, normal(20, 6, seed=1) + 1
    centre = normalize(support).mean(0)
    method = get_method("logistic")
    model = LogisticRegression(C=method.readout.c).fit(normalize(normalize(support) - centre), labels)
    state = method.readout.fit([support[:, None]], membership(labels, 12, classes))
    ours = jax.nn.softmax(method.readout.scores(state, [queries[:, None]]))
    np.testing.assert_allclose(ours, model.predict_proba(normalize(normalize(queries) - centre)), atol=5e-3)


ON_ONE_CORE = """
import os
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
import jax, numpy as np
from lamr_jax.adaptation.registry import get_method
from lamr_jax.data.episodes import sample_episodes
from lamr_jax.data.support import as_labelled_set
from lamr_jax.evaluation.runner import Evaluator
from lamr_jax.models.convnet import ConvNet
from lamr_jax.models.heads import Heads
from lamr_jax.models.params import Architecture, init_params
params = init_params(Architecture(ConvNet(32, channels=(16,)), Heads(order=0)), jax.random.key(0))
labels = [0, 1] * 25
labelled = as_labelled_set((np.random.default_rng(0).integers(0, 255, (50, 32, 32, 3), np.uint8), labels))
episodes = sample_episodes(labelled, way=2, shot=20, queries=5, count=3, seed=0)
print(sum(len(predicted) for _, predicted in Evaluator(params, labelled, seed=0).run(get_method("logistic"), episodes)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it sets the process's affinity")
def test_logistic_does_not_hang_on_one_core_with_many_features():
    printed = subprocess.check_output([sys.executable, "-c", ON_ONE_CORE], text=True, timeout=120)
    assert printed.strip() == "30"


def test_ensemble_averages_its_members_nnc(params, support, pictures):
    other = dataclasses.replace(params, backbone=jax.tree.map(lambda w: w[..., ::-1], params.backbone))
    frames = np.concatenate([*support.values(), pictures(1, 2, seed=1)])
    expected = 0
    for member in (params, other):
        pooled = jax.jit(run_backbone)(member, centre_view(frames, 21, jnp.float32, 1 / 1.15))[-1].summary
        expected += unit(pooled[9:]) @ unit(pooled[:9].reshape(3, 3, -1).mean(1)).T / 2
    classifier = lamr_jax.adapt(join_members([params, other], ["a", "b"]), support, "ensemble")
    np.testing.assert_allclose(classifier.similarities(frames[9:]), expected, atol=1e-5)
    with pytest.raises(lamr_jax.InputError, match="one extractor"):
        lamr_jax.adapt(classifier.fitted.main.params, support, "lamr")


DISTINCT = {method: name for name, method in METHODS.items() if isinstance(method, Composed) and method.frozen}


@pytest.mark.parametrize("name", [*DISTINCT.values(), "ims-f", "fn"])
def test_every_method_learns_at_the_real_lengths_of_features(name):
    """Bilinear heads give lengths from 0.03, and a class token 50. Features that follow a ReLU share a large mean."""
    method, truth = get_method(name), np.repeat(np.arange(3), 10)
    raw = 1 + 0.5 * normal(3, 32)[[*LABELS, *truth]] + 0.4 * normal(42, 32, seed=1)
    heads = {"projection0": np.eye(32, dtype=np.float32)[None]}
    for length in (0.03, 1, 50):
        features = (length * unit(raw))[:, None]
        support, queries = ([x] if isinstance(method.encoder, Summaries) else x for x in jnp.split(features, [12]))
        with jax.disable_jit(not method.readout.traceable):
            state = method.solve(heads, MEMBERS, support)
        scores, _ = method.scorer().read_out(state, queries)
        assert np.mean(scores.argmax(1) == truth) > 0.9
        if isinstance(method.readout, MeanLogits):  # an untrained one can rank rightly, but is not sure
            assert jax.nn.softmax(method.readout.sharpness(state) * scores)[np.arange(30), truth].mean() > 0.8


def test_adapters_are_refused_where_they_would_train_nothing(support):
    backbone = DinoV2(image_size=32, channels=16, depth=1, heads=2, hidden=16, patch=8, grid=4)
    model = init_params(Architecture(backbone, Heads(order=1)), jax.random.key(0))
    for method in ("lamr++", "auto++", "tsa"):
        with pytest.raises(lamr_jax.InputError, match="3x3 convolutions"):
            lamr_jax.adapt(model, support, method, depth="adapters")


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_every_method_fits_saves_and_explains(name, params, support, pictures, tmp_path):
    classifier, queries = lamr_jax.adapt(params, support, name), pictures(1, 5, seed=1)
    assert classifier.predict([pictures(label, 2, seed=1) for label in range(3)]) == [0, 0, 1, 1, 2, 2]
    classifier.save(tmp_path / "saved")
    np.testing.assert_array_equal(
        lamr_jax.load_classifier(tmp_path / "saved").predict_proba(queries), classifier.predict_proba(queries)
    )
    assert (
        np.isfinite(classifier.activation_maps(queries)).all() and np.isfinite(classifier.similarities(queries)).all()
    )
