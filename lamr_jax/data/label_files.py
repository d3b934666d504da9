"""Label files: a table of image paths, their labels, and optionally their groups."""

import unicodedata
from pathlib import Path

from lamr_jax.data.sets import LabelledSet
from lamr_jax.data.tables import read_table
from lamr_jax.errors import InputError

_SUFFIXES = (".csv", ".tsv", ".txt")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")


def is_label_file(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES + _WORKBOOK_SUFFIXES and not path.is_dir()


def read_label_file(path: Path, name: str) -> LabelledSet:
    """The images that a label file lists, with paths taken from the file's own folder. Labels stay text."""
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise InputError(f'{path} is a workbook. Save the sheet as "CSV UTF-8" and give that file.')
    folder = path.absolute().parent
    images, names, labels, groups = [], [], [], []
    for line, row in read_table(str(path), ("path", "label"), optional=("group",)):
        for column, cell in row.items():
            if not cell and column != "group":
                raise InputError(f"{path}, line {line}: the {column} is empty.")
        relative = row["path"].replace("\\", "/")
        image = _find(folder, relative)
        if image is None:
            raise InputError(f"{path}, line {line}: there is no file {row['path']!r} (looked from {folder}).")
        images.append(str(image))
        names.append(relative)
        labels.append(_canonical(row["label"]))
        groups.append(_canonical(row.get("group", "")))
    if not images:
        raise InputError(f"{path} lists no images below its header.")
    # An image with no group is a group of its own.
    keys = [(group, "" if group else image) for group, image in zip(groups, names, strict=True)]
    labelled = LabelledSet.from_labels(name, images, names, labels, keys if any(groups) else None)
    # A repeated row would let one picture be both support and query.
    first_rows = {(images[row], labels[row]): row for row in reversed(range(len(images)))}
    return labelled.subset(sorted(first_rows.values()))


def _find(folder: Path, relative: str) -> Path | None:
    """The file, whichever way its accents are encoded: macOS stores them apart from their letters."""
    spellings = (relative, unicodedata.normalize("NFC", relative), unicodedata.normalize("NFD", relative))
    return next((path for spelling in spellings if (path := folder / spelling).is_file()), None)


def _canonical(text: str) -> str:
    """One spelling for texts that look the same in a spreadsheet, so that they do not become two classes."""
    return " ".join(unicodedata.normalize("NFC", text).split())
