"""Training curves, for the report and for TensorBoard."""

from collections.abc import Mapping
from pathlib import Path

from lamr_jax.files import write_text


class Curves:
    """`curves.csv` and `tensorboard/` in a run's folder. What a killed run logged after step `start` is dropped."""

    def __init__(self, run: Path, start: int) -> None:
        from tensorboardX import SummaryWriter  # slow to import

        self._path = run / "curves.csv"
        lines = self._path.read_text().splitlines()[1:] if self._path.is_file() else []
        self._lines = [line for line in lines if int(line.partition(",")[0]) <= start]
        self._board = SummaryWriter(str(run / "tensorboard"), purge_step=start + 1, flush_secs=30)

    def add(self, step: int, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self._lines.append(f"{step},{name},{value:.6g}")
            self._board.add_scalar(name, value, step)

    def save(self) -> None:
        write_text(self._path, "\n".join(["step,name,value", *self._lines, ""]))

    def close(self) -> None:
        self._board.close()
