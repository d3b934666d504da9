import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lamr_jax.data.episodes import keep_split_classes, sample_episodes, sample_variable_episodes
from lamr_jax.data.sets import LabelledSet
from lamr_jax.errors import InputError


def make_set(sizes, group_of=None):
    sizes = sizes if isinstance(sizes, dict) else {f"c{index:02d}": size for index, size in enumerate(sizes)}
    pairs = [(label, index) for label, size in sizes.items() for index in range(size)]
    names = [f"{label}/{index:04d}" for label, index in pairs]
    groups = group_of and [group_of(*pair) for pair in pairs]
    return LabelledSet.from_labels("things", names, names, [label for label, _ in pairs], groups)


def files(labelled, episodes):
    return [[labelled.names[row] for row in (*episode.support, *episode.query)] for episode in episodes]


def check_consistent(labelled, episode):
    rows = [*episode.support, *episode.query]
    assert len(set(rows)) == len(rows)
    assert len(set(episode.classes)) == len(episode.classes)
    np.testing.assert_array_equal(labelled.labels[episode.support], episode.classes[episode.support_labels])
    np.testing.assert_array_equal(labelled.labels[episode.query], episode.classes[episode.query_labels])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(6, 20), min_size=4, max_size=8), st.integers(2, 4), st.integers(1, 3), st.integers(0, 99))
def test_episodes_are_disjoint_prefixes_whatever_the_file_order(sizes, way, shot, seed):
    labelled = make_set(sizes)
    shuffled = labelled.subset(np.random.default_rng(seed).permutation(len(labelled)))
    episodes = sample_episodes(labelled, way=way, shot=shot, queries=3, count=5, seed=seed)
    fewer = sample_episodes(shuffled, way=way, shot=shot, queries=3, count=3, seed=seed)
    assert files(shuffled, fewer) == files(labelled, episodes[:3])
    for episode in episodes:
        check_consistent(labelled, episode)
        assert np.bincount(episode.support_labels).tolist() == [shot] * way
        assert np.bincount(episode.query_labels).tolist() == [3] * way


def test_every_image_is_as_likely_on_each_side_and_seeds_differ():
    labelled = make_set([10] * 4)
    episodes = sample_episodes(labelled, way=2, shot=2, queries=2, count=2000, seed=0)
    for side in ("support", "query"):
        counts = np.bincount(np.concatenate([getattr(episode, side) for episode in episodes]))
        assert np.abs(counts - 200).max() < 55
    other = sample_episodes(labelled, way=2, shot=2, queries=2, count=1, seed=1)
    assert files(labelled, other)[0] not in files(labelled, episodes[:5])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"way": 4}, "things has 3 class.* need 4"),
        ({"queries": 15}, "Class 'dog' of things has 7 image.* needs 20"),
        ({"shot": 0}, "shot must be at least 1"),
        ({"count": 0}, "count of 1 or more"),
        ({"seed": -1}, "seed of 0 or more"),
    ],
)
def test_impossible_episodes_are_refused_up_front(change, message):
    options = {"way": 2, "shot": 5, "queries": 1, "count": 1, "seed": 0} | change
    with pytest.raises(InputError, match=message):
        sample_episodes(make_set({"cat": 30, "dog": 7, "eel": 30}), **options)


@pytest.mark.parametrize(
    "group_of",
    [lambda label, index: (label, index // 4), lambda label, index: index // 12, lambda label, index: index < 5],
    ids=["patients", "two slides with all classes", "one way to divide"],
)
def test_no_group_is_on_both_sides(group_of):
    labelled = make_set([24] * 6, group_of)
    fixed = sample_episodes(labelled, way=5, shot=5, queries=10, count=20, seed=0)
    for episode in fixed + sample_variable_episodes(labelled, count=5, seed=0):
        check_consistent(labelled, episode)
        assert not set(labelled.groups[episode.support]) & set(labelled.groups[episode.query])


def test_a_class_whose_groups_cannot_be_divided_is_named():
    labelled = make_set({"cat": 20, "dog": 20}, lambda label, index: index if label == "cat" else index < 2)
    with pytest.raises(InputError, match=r"'dog' of things has 20 images in 2 group.* needs 10"):
        sample_episodes(labelled, way=2, shot=5, queries=5, count=1, seed=0)


def test_variable_episodes_keep_meta_datasets_limits():
    sizes = np.array([2, 9, *np.random.default_rng(0).integers(20, 300, 58)])
    labelled = make_set(sizes)
    episodes = sample_variable_episodes(labelled, count=300, seed=0)
    for episode in episodes:
        check_consistent(labelled, episode)
        way = len(episode.classes)
        assert np.bincount(episode.query_labels).tolist() == [min(10, sizes[episode.classes].min() // 2)] * way
        assert len(set(episode.support_labels)) == way and len(episode.support) <= 500
    ways = [len(episode.classes) for episode in episodes]
    assert (min(ways), max(ways)) == (5, 50)
    assert max(len(episode.support) for episode in episodes) > 480
    assert files(labelled, sample_variable_episodes(labelled, count=2, seed=0)) == files(labelled, episodes[:2])


def test_variable_episodes_need_five_classes_of_two_images():
    with pytest.raises(InputError, match="4 class"):
        sample_variable_episodes(make_set([9] * 4), count=1, seed=0)
    with pytest.raises(InputError, match=r"'c04'.* 1 image"):
        sample_variable_episodes(make_set([9, 9, 9, 9, 1]), count=1, seed=0)


@pytest.mark.parametrize(
    ("listed", "kept"),
    [
        (["737-400", "F/A-18"], ("737-400", "F_A-18")),
        ([0, 12], ("00000", "00012")),
        (["090.canna lily", "12.priority road"], ("00012", "canna lily")),
        (["001.Albatross"], ("001.Albatross",)),
    ],
)
def test_split_files_choose_classes(tmp_path, listed, kept):
    labelled = make_set(
        dict.fromkeys(["737-400", "F_A-18", "00000", "00001", "00012", "canna lily", "001.Albatross"], 2)
    )
    (tmp_path / "splits.json").write_text(json.dumps({"train": [], "valid": [], "test": listed}))
    assert keep_split_classes(labelled, tmp_path / "splits.json").classes == kept


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"test": ["c00", "owl"]}', "lacks 1 of the 2 .*'owl'"),
        ('{"train": ["c00"]}', "Unknown split 'test'.*train"),
        ('{"test": []}', "lists no classes"),
        ('["c00"]', "not a split file"),
        ("<html>", "not JSON"),
    ],
)
def test_unusable_split_files_get_a_message(tmp_path, content, message):
    (tmp_path / "splits.json").write_text(content)
    with pytest.raises(InputError, match=message):
        keep_split_classes(make_set([2, 2]), tmp_path / "splits.json")
