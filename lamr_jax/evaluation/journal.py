"""Each episode's predictions, kept as they come so that an interrupted evaluation loses nothing."""

import contextlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Outcome(NamedTuple):
    episode: int
    seconds: float
    predicted: list[int]


def read(path: Path) -> dict[int, Outcome]:
    """The outcomes by episode. One that a kill or a full disk tore is left out, and so is run again."""
    outcomes: dict[int, Outcome] = {}
    for line in path.read_bytes().split(b"\n") if path.exists() else ():
        with contextlib.suppress(ValueError, TypeError):
            outcome = Outcome(*json.loads(line))
            outcomes.setdefault(outcome.episode, outcome)
    return outcomes


def append(path: Path, outcomes: Iterable[Outcome]) -> None:
    """Writes each outcome as it arrives, in one call, so that processes can share the file."""
    with path.open("ab") as file:
        for outcome in outcomes:
            # The line break goes first, to part this record from a torn one before it.
            file.write(b"\n" + json.dumps(outcome, separators=(",", ":")).encode())
            file.flush()
        os.fsync(file.fileno())
