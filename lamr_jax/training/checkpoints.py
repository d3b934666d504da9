"""A run's progress on disk. The arrays are NumPy's, so any number of devices and hosts can resume from them."""

import os
import re
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

from lamr_jax.errors import InputError
from lamr_jax.models.params import Tree

FORMAT = 1


class Checkpoints:
    """Keeps the latest checkpoint, and deletes it only once the next is complete. All processes call it together."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._manager = ocp.CheckpointManager(self._folder, options=options)

    def save(self, step: int, tree: Tree) -> None:
        latest = self._manager.latest_step()
        if latest == step:
            return
        arrays = {"format": np.asarray(FORMAT), **_by_name(tree)}
        try:
            saved = self._manager.save(step, args=ocp.args.PyTreeSave(arrays))
        except Exception as error:  # TensorStore reports a full disk as a ValueError, or a bare Exception
            raise InputError(
                f"Cannot save step {step} in {self._folder}: {_reason(error)}. "
                f"The same command resumes from step {latest or 0}."
            ) from error
        if not saved:
            raise InputError(f"{self._folder} holds a later step than {step}: is another run writing to it?")

    def restore(self, like: Tree) -> Tree | None:
        """The latest tree, if there is one. It must have the shapes of `like`."""
        step = self._manager.latest_step()
        if step is None:
            return None
        where, advice = f"The checkpoint {self._folder / str(step)}", "Delete it to train from the start."
        try:
            arrays = self._manager.restore(step, args=ocp.args.PyTreeRestore())
        except Exception as error:
            raise InputError(f"{where} is damaged: {_reason(error)}. {advice}") from error
        if (version := int(arrays.pop("format", 0))) != FORMAT:
            raise InputError(f"{where} has format {version}, and this lamr-jax reads format {FORMAT}. {advice}")
        expected = _by_name(like)
        for name in sorted(expected.keys() | arrays.keys()):
            need, have = (np.shape(side[name]) if name in side else "nothing" for side in (expected, arrays))
            if need != have:
                raise InputError(f"{where} is of another model: {name} holds {have} and should hold {need}. {advice}")
        return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in expected])

    def close(self) -> None:
        self._manager.close()


def _by_name(tree: Tree) -> dict[str, np.ndarray]:
    """Names such as state-trained-backbone-block0-conv0-kernel."""
    words = {ord(mark): " " for mark in ".,'()[]"}
    leaves = jax.tree.leaves_with_path(tree)
    return {"-".join(jax.tree_util.keystr(path).translate(words).split()): np.asarray(leaf) for path, leaf in leaves}


def _reason(error: Exception) -> str:
    if code := re.search(r"os_error_code='(\d+)'", str(error)):  # TensorStore puts it last, after several long paths
        return os.strerror(int(code[1]))
    return str(error).partition("\n")[0][:300] or type(error).__name__
