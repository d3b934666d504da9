"""A finished model on disk: `model/` in a run's folder, with an Orbax checkpoint and its architecture."""

import json
from pathlib import Path

import jax
import orbax.checkpoint as ocp

from lamr_jax.errors import InputError
from lamr_jax.files import atomic_path
from lamr_jax.models.params import Architecture, Params, from_arrays, to_arrays

FORMAT = 1


def has_model(run: Path) -> bool:
    return (run / "model" / "model.json").is_file()


def save_model(params: Params, run: Path) -> None:
    """Writes `run/model` atomically. With several processes, only one calls this."""
    if (run / "model").exists():
        raise InputError(f"{run / 'model'} exists already; choose another folder.")
    with atomic_path(run.absolute() / "model") as draft:
        draft.mkdir()
        _checkpointer().save(draft / "weights", to_arrays(params))
        description = {"format": FORMAT, "architecture": params.architecture.to_dict()}
        (draft / "model.json").write_text(json.dumps(description, indent=2))


def load_model(run: Path) -> Params:
    folder = run.absolute() / "model"
    try:
        description = json.loads((folder / "model.json").read_text())
        if description["format"] > FORMAT:
            raise InputError(f"{run} was written by a newer lamr-jax (format {description['format']}); upgrade.")
        architecture = Architecture.from_dict(description["architecture"])
        arrays = _checkpointer().restore(folder / "weights")
    except InputError:
        raise
    except Exception as error:  # TensorStore reports damage as a bare Exception
        raise InputError(f"The model in {run} is damaged: {str(error).splitlines()[0]}") from error
    return from_arrays(architecture, arrays, f"The model in {run}")


def _checkpointer() -> ocp.Checkpointer:
    """One that waits for no other process."""
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me}, barrier_sync_key_prefix="model")
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)
