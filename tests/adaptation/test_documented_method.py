import re
from pathlib import Path

import numpy as np

import lamr_jax
from lamr_jax.adaptation import registry
from lamr_jax.config import load_config


def test_the_example_in_the_docs_runs(params, pictures, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "METHODS", dict(registry.METHODS))
    page = (Path(__file__).parents[2] / "docs" / "adding-a-method.md").read_text()
    (tmp_path / "rescale.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    assert "rescale" in load_config(str(tmp_path / "rescale.py")).eval.methods

    support, queries = {label: pictures(label, 3) for label in range(3)}, pictures(1, 5, seed=1)
    nnc = lamr_jax.adapt(params, support, "nnc").similarities(queries)
    np.testing.assert_allclose(
        lamr_jax.adapt(params, support, "rescale", steps=0).similarities(queries), nnc, atol=1e-6
    )
    trained = lamr_jax.adapt(params, support, "rescale").similarities(queries)
    assert (trained[:, 1] - trained.mean(1)).mean() > (nnc[:, 1] - nnc.mean(1)).mean()
