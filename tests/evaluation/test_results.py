import math

import numpy as np
import pytest

from lamr_jax.errors import InputError
from lamr_jax.evaluation.results import estimate, paired_difference
from tests.evaluation.scripted import result


def test_one_episode_has_no_interval():
    assert math.isnan(estimate([50.0]).ci95)
    assert f"{estimate([50.0])}" == "50.00"
    assert not estimate([50.0]).excludes_zero


def test_pairing_cancels_the_episodes_difficulty_and_uses_those_that_both_ran():
    hardness = np.random.default_rng(0).uniform(20, 80, 50)
    results = [result(hardness, method="nnc"), result(hardness[:10] + 2)]
    assert paired_difference(results, ("model", "lamr"), ("model", "nnc"), 5) == pytest.approx((2, 0))


def test_the_interval_of_a_mean_over_targets_covers_the_truth_95_times_in_100():
    random, covered = np.random.default_rng(0), 0
    for _ in range(1000):
        results = [result(np.zeros(60), target, method="nnc") for target in "ab"]
        results += [result(random.normal(1, 1, 60), "a"), result(random.normal(3, 5, 40), "b")]
        gain = paired_difference(results, ("model", "lamr"), ("model", "nnc"), 5)
        covered += abs(gain.mean - 2) < gain.ci95
    assert 925 < covered < 970


def test_a_group_stands_for_the_mean_of_its_seeds():
    results = [result([10 + seed, 20 + seed], backbone=f"x{seed}", group="x") for seed in (0, 4)]
    results.append(result([10, 20], backbone="y"))
    assert paired_difference(results, ("x", "lamr"), ("y", "lamr"), 5).mean == 2
    assert paired_difference(results, ("x4", "lamr"), ("y", "lamr"), 5, "eurosat").mean == 4
    with pytest.raises(InputError, match="x4"):
        paired_difference(results, ("z", "lamr"), ("y", "lamr"), 5)
