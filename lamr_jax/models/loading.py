"""`lamr_jax.load`: a model from a run's folder or from the Hugging Face hub."""

import os
import re
from pathlib import Path

from lamr_jax.errors import InputError
from lamr_jax.models import hub
from lamr_jax.models.params import Params


def load(source: str | os.PathLike[str] = hub.DEFAULT) -> Params:
    """Loads a training run's folder, a hub name such as "timm/resnet50.a1_in1k", or a local copy of a hub model."""
    folder = Path(source).expanduser()
    if (folder / "model" / "model.json").is_file():
        from lamr_jax.models.checkpoint import load_model  # Orbax is slow to import

        return load_model(folder)
    if (folder / hub.WEIGHTS).is_file():
        return hub.read(folder / hub.CONFIG, folder / hub.WEIGHTS)
    if folder.exists():
        raise InputError(
            f"{source} holds no model: expected a finished run (model/model.json), or {hub.CONFIG} and {hub.WEIGHTS}."
        )
    if isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) and not folder.parent.is_dir():
        return hub.read(hub.fetch(source, hub.CONFIG), hub.fetch(source, hub.WEIGHTS))
    raise InputError(f"{source} is neither a folder nor a hub name. Hub names include: {hub.EXAMPLES}.")
