"""A classifier inside a service: uploads, threads, no compiling after the first request, and several devices."""

import contextlib
import dataclasses
import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from PIL import Image

import lamr_jax
from lamr_jax.models import policy

pytestmark = pytest.mark.filterwarnings("ignore:Some images are several times the size")


def upload(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@contextlib.contextmanager
def compilations():
    """Counts the programs that are made, also those that a cache on disk would supply."""
    events = []

    def listen(event, *_, **__):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield lambda: sum(event.endswith("backend_compile_duration") for event in events)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def test_uploads_from_many_threads_get_their_own_answers(leaves, queries):
    uploads, expected = list(map(upload, queries)), leaves.predict_proba(queries)
    fresh = lamr_jax.Classifier(dataclasses.replace(leaves.model))
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(fresh.predict_proba, uploads * 3))
    np.testing.assert_allclose(np.vstack(found), np.tile(expected, (3, 1)), atol=1e-5)


@pytest.mark.parametrize("kind", ["glance", "convolutional", pytest.param("accelerator", marks=pytest.mark.slow)])
def test_nothing_is_compiled_after_one_prediction(leaves, params, pictures, queries, kind):
    classifier = lamr_jax.Classifier(dataclasses.replace(leaves.model))
    if kind != "glance":
        classifier = lamr_jax.adapt(params, {label: pictures(label, 3) for label in range(3)}, "nnc")
    classifier.report()
    # A new precision has no programs yet.
    with (
        policy.using(policy.ACCELERATOR if kind == "accelerator" else None),
        jax.default_matmul_precision("high"),
    ):
        with compilations() as count:
            classifier.predict(queries[0])  # which is not in doubt
            assert count()
        with compilations() as count:
            for size in (1, 2, 7, 13, 26, 51, 130):
                assert len(classifier.verdicts([queries[2][:32, :32], *pictures(0, size - 1)])) == size
            assert not count()


ON_THREE_DEVICES = """
import sys, jax, numpy as np, lamr_jax
from lamr_jax.embedding import queries

used, encode = [], queries.encode_on_all

def spy(*arguments):
    encoded = encode(*arguments)
    used.append({(shard.device, shard.index[0].start) for shard in jax.tree.leaves(encoded)[0].addressable_shards})
    return encoded

queries.encode_on_all = spy
classifier, images = lamr_jax.load_classifier("leaves.lamr"), np.load("images.npy")
np.save("direct.npy", classifier.predict_proba(images))
predicting = len(used)
np.save("embedded.npy", classifier.predict_proba(lamr_jax.embed(classifier.model.params, images)))
assert 0 < predicting < len(used) and all(len({start for _, start in shards}) == 3 for shards in used)
"""


def test_predict_and_embed_share_a_batch_among_all_devices(leaves, pictures, tmp_path):
    leaves.save(tmp_path / "leaves.lamr")
    images = np.concatenate([pictures(0, 10, seed=3), pictures(0, 10, seed=4) // 2 + pictures(1, 10, seed=4) // 2])
    np.save(tmp_path / "images.npy", images)
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    subprocess.run([sys.executable, "-c", ON_THREE_DEVICES], cwd=tmp_path, env=environment, check=True)
    for name in ("direct.npy", "embedded.npy"):
        np.testing.assert_allclose(np.load(tmp_path / name), leaves.predict_proba(images), atol=0.02)
