"""One source's classes divided into several domains (LAMR section 4.3)."""

import numpy as np


def random_splits(classes: int, splits: int, seed: int) -> np.ndarray:
    """Each class's domain. The domains' sizes differ by at most one."""
    return np.random.default_rng(seed).permutation(np.arange(classes) % splits)


def principal_splits(prototypes: np.ndarray, splits: int) -> np.ndarray:
    """Each class's domain, from halving [class, feature] along its principal component, and each half along its own.

    `splits` is a power of two.
    """
    parts = [np.arange(len(prototypes))]
    while len(parts) < splits:
        parts = [half for part in parts for half in np.array_split(part[_principal_order(prototypes[part])], 2)]
    owners = np.empty(len(prototypes), int)
    for domain, part in enumerate(parts):
        owners[part] = domain
    return owners


def _principal_order(points: np.ndarray) -> np.ndarray:
    centred = points.astype(np.float64) - points.mean(0)
    component = np.linalg.svd(centred, full_matrices=False).Vh[0]
    # The sign of a singular vector is arbitrary, and may differ between machines.
    return np.argsort(centred @ component * np.sign(component[np.abs(component).argmax()]), kind="stable")
