import socket
import subprocess
import sys
from pathlib import Path

import pytest

from lamr_jax.config import EvalConfig
from lamr_jax.evaluation import measure
from lamr_jax.evaluation.benchmark import evaluate_sets
from lamr_jax.evaluation.store import load_results
from tests.evaluation.scripted import ScriptedEvaluator, entry, plain_set

HOST = """
import sys, pathlib, jax
address, index, workdir = sys.argv[1], int(sys.argv[2]), pathlib.Path(sys.argv[3])
jax.config.update("jax_cpu_collectives_implementation", "gloo")
jax.distributed.initialize(address, 2, index, cluster_detection_method="deactivate", coordinator_bind_address=address)
from lamr_jax.evaluation import measure
from tests.evaluation import test_hosts

class Announcing(test_hosts.ScriptedEvaluator):
    def run(self, method, episodes):
        print("ran", len(episodes))
        return super().run(method, episodes)

measure.Evaluator = Announcing
test_hosts.evaluate(workdir, 41)
"""


def evaluate(workdir, episodes):
    config = EvalConfig(episodes=episodes, variable=True, figures=False)
    return evaluate_sets(workdir, config, {"set": plain_set()}, [entry(methods=("nnc",))])


@pytest.mark.slow
def test_two_hosts_divide_what_is_left_and_one_writes(tmp_path, monkeypatch):
    monkeypatch.setattr(measure, "Evaluator", ScriptedEvaluator)
    evaluate(tmp_path / "host0", 4)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    commands = [[sys.executable, "-c", HOST, address, str(i), str(tmp_path / f"host{i}")] for i in range(2)]
    hosts = [subprocess.Popen(c, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2]) for c in commands]
    try:
        first, second = (host.communicate(timeout=180)[0] for host in hosts)
    finally:
        for host in hosts:
            host.kill()
    assert [host.returncode for host in hosts] == [0, 0]
    assert "ran 19" in first and "accuracy" in first
    assert "ran 18" in second and "accuracy" not in second
    assert not (tmp_path / "host1").exists()
    assert load_results(tmp_path / "host0")[0].accuracies == evaluate(tmp_path / "alone", 41)[0].accuracies
