"""Results go to standard output, and messages to standard error."""

import sys


def tell(message: str) -> None:
    _clear_progress_bar()
    print(f"lamr: {message}", file=sys.stderr)


def print_row(*cells: object) -> None:
    """Prints one line of CSV."""
    from lamr_jax.data.text import csv_text  # not at the top, so that help comes at once

    if sys.stdout.isatty():
        _clear_progress_bar()
    print(csv_text([cells]), end="", flush=True)


def _clear_progress_bar() -> None:
    """Not `tqdm.write`, which would draw a bar that is still waiting to appear."""
    if sys.stderr.isatty():
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)
