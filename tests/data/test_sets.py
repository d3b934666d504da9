import dataclasses
import os

import numpy as np

from lamr_jax.data.sets import LabelledSet
from lamr_jax.data.support import as_labelled_set
from tests.data.pictures import picture, write_classes, zip_folder

NAMES = ["b2", "a1", "c1", "b1", "a2", "b3"]
SET = LabelledSet.from_labels("letters", NAMES, NAMES, [name[0] for name in NAMES], [name[1] for name in NAMES])


def test_a_subset_drops_emptied_classes_and_relabels():
    part = SET.subset([2, 0])
    assert (part.classes, part.names, part.images) == (("b", "c"), ["c1", "b2"], ["c1", "b2"])
    assert (part.labels.tolist(), part.labels.dtype, part.groups.tolist()) == ([1, 0], np.int32, [0, 1])
    assert len(SET.subset([])) == 0


def test_halves_divide_each_class_by_name():
    assert SET.half(0).names == ["a1", "b1"]
    assert SET.half(1).names == ["a2", "b2", "b3", "c1"]


def test_the_fingerprint_follows_files_names_and_labels(tmp_path):
    root = write_classes(tmp_path / "set", {"a": 2, "b": 2})
    labelled = as_labelled_set(root)
    seen = [labelled.fingerprint()]
    assert as_labelled_set(root).fingerprint() == seen[0]
    seen.append(dataclasses.replace(labelled, labels=labelled.labels[::-1]).fingerprint())
    seen.append(dataclasses.replace(labelled, classes=("a", "c")).fingerprint())
    seen.append(dataclasses.replace(labelled, groups=np.arange(4)).fingerprint())
    os.utime(root / "a/000.png", (0, 10**9))
    seen.append(labelled.fingerprint())
    (root / "a/001.png").rename(root / "a/002.png")
    seen.append(as_labelled_set(root).fingerprint())
    seen.append(as_labelled_set(zip_folder(root, tmp_path / "set.zip")).fingerprint())
    picture(9).save(root / "b/000.png")
    seen.append(as_labelled_set(zip_folder(root, tmp_path / "set.zip")).fingerprint())
    assert len(set(seen)) == len(seen)


def test_the_fingerprint_follows_pixels_in_memory():
    def fingerprint(seed):
        return as_labelled_set({"a": picture(0), "b": np.asarray(picture(seed))}).fingerprint()

    assert fingerprint(1) == fingerprint(1) != fingerprint(2)
