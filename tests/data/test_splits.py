import numpy as np
import pytest
from sklearn.decomposition import PCA

from lamr_jax.data.splits import principal_splits, random_splits


@pytest.mark.parametrize(("classes", "splits"), [(64, 1), (64, 2), (64, 16), (37, 8)])
def test_every_class_is_in_one_of_balanced_splits(classes, splits):
    prototypes = np.random.default_rng(0).normal(size=(classes, 5))
    for owners in (random_splits(classes, splits, 0), principal_splits(prototypes, splits)):
        sizes = np.bincount(owners)
        assert owners.shape == (classes,) and len(sizes) == splits and sizes.max() - sizes.min() <= 1


def test_random_splits_follow_the_seed():
    assert (random_splits(64, 2, 0) == random_splits(64, 2, 0)).all()
    assert (random_splits(64, 2, 0) != random_splits(64, 2, 1)).any()


def test_each_part_is_halved_along_its_own_principal_component():
    prototypes = np.random.default_rng(0).normal(size=(32, 6)) + 10
    owners = principal_splits(prototypes, 4)
    for part, halves in [(owners >= 0, owners // 2), (owners < 2, owners % 2), (owners >= 2, owners % 2)]:
        position = PCA(1).fit_transform(prototypes[part])[:, 0]
        assert len(set(zip(position > np.median(position), halves[part], strict=True))) == 2
