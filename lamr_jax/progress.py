"""Progress bars."""

import sys

from tqdm import tqdm


def progress_bar(description: str, total: int | None, unit: str, initial: int = 0) -> tqdm:
    """A bar on standard error that shows only for work of over two seconds, and seldom writes to a log file."""
    interval = 0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 15
    return tqdm(desc=description, total=total, unit=unit, initial=initial, delay=2, leave=None, mininterval=interval)
