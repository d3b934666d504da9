"""Sets by name."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lamr_jax.data import tfds
from lamr_jax.data.benchmarks import BENCHMARKS
from lamr_jax.data.folders import Tree, class_folders, find_archive, read_tree
from lamr_jax.data.label_files import is_label_file
from lamr_jax.data.sets import LabelledSet
from lamr_jax.data.support import open_path
from lamr_jax.errors import InputError

_DIGITS = {"digits": range(10), "digits/base": range(5), "digits/novel": range(5, 10)}


def open_set(name: str, data_root: str | os.PathLike[str]) -> LabelledSet:
    """The set that `name` stands for.

    That is a folder, zip or label file under `data_root` (or at an absolute path), optionally with a sub-folder; a
    benchmark set as its official download unpacks; "digits/base" or "digits/novel"; or "tfds:NAME".
    """
    root = Path(data_root).expanduser()
    require_sets([name], root)
    if name.startswith(tfds.PREFIX):
        return tfds.open_tfds(name, root)
    head, _, part = name.partition("/")
    if head in BENCHMARKS:
        tree = _benchmark_tree(head, root)
        labelled = BENCHMARKS[head].read(tree, part)
        if labelled is None:
            labelled = class_folders(tree.descend(part) if part else tree, name)
        return dataclasses.replace(labelled, name=name)
    path = _locate(name, root)
    return open_path(path, name) if path else _digits(name)


def require_sets(names: Iterable[str], data_root: str | os.PathLike[str]) -> None:
    """Raises one error that lists every missing set, with where to get it and where to put it."""
    root = Path(data_root).expanduser()
    missing = [f"  {name}: {advice}" for name in dict.fromkeys(names) if (advice := _advice_if_missing(name, root))]
    if missing:
        heading = f"{len(missing)} image set(s) missing from {root.absolute()} (set by --config.data_root):"
        raise InputError("\n".join([heading, *missing]))


def _advice_if_missing(name: str, root: Path) -> str | None:
    if name.startswith(tfds.PREFIX):
        return tfds.advice_if_missing(name, root)
    head, _, part = name.partition("/")
    if head not in BENCHMARKS:
        if name in _DIGITS or _locate(name, root):
            return None
        present = sorted({path.name.removesuffix(".zip") for path in root.glob("[!.]*") if _is_tree(path)})
        choices = ", ".join([*present[:30], "digits/base", "digits/novel", "tfds:NAME"])
        return f"put its class folders in {root / name}, or a zip of them beside it. Or choose from: {choices}."
    benchmark = BENCHMARKS[head]
    if _benchmark_paths(head, root):
        return None
    advice = f"get {benchmark.source} and unpack it in {root / head}, to give {benchmark.tree}."
    if benchmark.in_tfds:
        advice += f" Or name it {tfds.PREFIX}{name} to have it downloaded."
    if head == "caltech256" and _locate("caltech101", root):
        advice += " caltech101 is there, but is another set: to use it instead, name it in --config.pretrain.sources."
    return advice


def _is_tree(path: Path) -> bool:
    return path.is_dir() or find_archive(path) is not None


def _locate(name: str, root: Path) -> Path | None:
    """Where a name leads, if any one of its parts may be a zip without its suffix."""
    path = root / Path(name).expanduser()
    if _is_tree(path) or (is_label_file(path) and path.exists()):
        return path
    for part in (path, *path.parents)[: len(Path(name).parts)]:
        if (archive := Path(f"{part}.zip")).is_file():
            return archive / path.relative_to(part)
    return None


def _benchmark_paths(head: str, root: Path) -> list[Path]:
    """The folder or zip of a benchmark set's name, or else what its download leaves when unpacked in the root."""
    path = _locate(head, root)
    return [path] if path else [path for name in BENCHMARKS[head].unpacks_as if (path := _locate(name, root))]


def _benchmark_tree(head: str, root: Path) -> Tree:
    trees = [read_tree(path) for path in _benchmark_paths(head, root)]
    if _locate(head, root):
        return trees[0]
    # Seen from the root, so that the layout's own top folder is part of each name.
    tops = {Path(tree.location).name.removesuffix(".zip"): tree for tree in trees}
    files = {f"{top}/{name}": file for top, tree in tops.items() for name, file in tree.files.items()}
    folders = [*tops, *(f"{top}/{name}" for top, tree in tops.items() for name in tree.folders)]
    return Tree(str(root), files, folders)


def _digits(name: str) -> LabelledSet:
    """scikit-learn's 8 x 8 handwritten digits, which come with the package."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = list(np.rint(digits.images * (255 / 16)).astype(np.uint8))
    names = [f"{label}[{row}]" for row, label in enumerate(digits.target)]
    return LabelledSet.from_labels(name, images, names, digits.target).keep_classes(_DIGITS[name])
