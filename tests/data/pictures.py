"""Images and trees for the tests to read."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image


def picture(seed: int = 0, width: int = 48, height: int = 32) -> Image.Image:
    """Smooth colours with no symmetry, so that compression changes little and any turn changes much."""
    coarse = np.random.default_rng(seed).integers(256, size=(3, 4, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def write_files(root: Path, names: Iterable[str]) -> Path:
    """A different picture under each image name, a folder for a name ending in a slash, and text under the rest."""
    for seed, name in enumerate(names):
        path = root / name
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() in (".png", ".jpg", ".webp"):
            picture(seed, 12, 8).save(path)
        elif not name.endswith("/"):
            path.write_text("notes")
    return root


def write_classes(root: Path, sizes: dict[str, int]) -> Path:
    return write_files(root, [f"{label}/{index:03d}.png" for label, size in sizes.items() for index in range(size)])


def zip_folder(folder: Path, archive: Path, prefix: str = "") -> Path:
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as opened:
        for path in sorted(folder.rglob("*"), reverse=True):
            opened.write(path, prefix + path.relative_to(folder).as_posix())
    return archive


def difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first.astype(float) - second)
