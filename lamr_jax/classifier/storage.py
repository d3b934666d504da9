"""A classifier on disk: one safetensors file, with the backbone in it and its description as JSON metadata."""

import json
import os
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
import xxhash
from flax import traverse_util

from lamr_jax.adaptation.method import Fitted, Part
from lamr_jax.adaptation.methods.detector import Detector
from lamr_jax.adaptation.registry import get_method
from lamr_jax.classifier import format2, saved_examples
from lamr_jax.classifier.examples import Examples
from lamr_jax.classifier.fitting import Lazy, Model, Recipe
from lamr_jax.classifier.trust import HeldOut
from lamr_jax.classifier.validation import Guard, Trust
from lamr_jax.classifier.verdicts import Limits, Tolerance
from lamr_jax.errors import InputError
from lamr_jax.files import atomic_path
from lamr_jax.images.intensity import Scale
from lamr_jax.models.params import Architecture, Params, Tree, from_arrays, to_arrays

FORMAT = 3
_KEY, _CHECKSUM = "lamr_jax.classifier", "lamr_jax.checksum"
_HELD_OUT = ("labels", "groups", "scores", "similarities", "sketches")

Description = dict[str, Any]


def check_output(path: str | os.PathLike[str]) -> None:
    """Refuses a path that holds anything but a classifier."""
    file = Path(path).expanduser()
    if file.exists() and _KEY not in _metadata(file):
        raise InputError(f"{path} exists and is not a classifier, so it is left alone. Choose another name.")


def write(model: Model, path: str | os.PathLike[str]) -> None:
    check_output(path)
    description, tree = _taken_apart(model)
    # A name is its path as JSON, since the name of a head may hold any character.
    arrays = {json.dumps(keys): np.asarray(leaf, order="C") for keys, leaf in traverse_util.flatten_dict(tree).items()}
    text = json.dumps(description)
    with atomic_path(Path(path).expanduser()) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays, {_KEY: text, _CHECKSUM: _checksum(text, arrays)}))


def read(path: str | os.PathLike[str]) -> Model:
    file = Path(path).expanduser()
    if not file.exists():
        raise InputError(f"{path} does not exist.")
    metadata = _metadata(file)
    if _KEY not in metadata:
        raise InputError(f"{path} is not a saved classifier, or is damaged. `lamr fit` and `save` write them.")
    try:
        description, arrays = json.loads(metadata[_KEY]), safetensors.numpy.load_file(file)
        if description["format"] > FORMAT:
            raise InputError(f"{path} was written by a newer lamr-jax (format {description['format']}); upgrade.")
        if description["format"] == 2 and _CHECKSUM not in metadata:
            return _put_together(*format2.migrated(description, arrays), str(path))
        if metadata[_CHECKSUM] != _checksum(metadata[_KEY], arrays):
            raise ValueError("its checksum does not match")
        tree = traverse_util.unflatten_dict({tuple(json.loads(name)): array for name, array in arrays.items()})
        return _put_together(description, tree, None)
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, safetensors.SafetensorError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged: {reason}. Copy it again, or fit it again.") from error


def _taken_apart(model: Model) -> tuple[Description, Tree]:
    parts, (held_out, limits, guard) = model.fitted.parts, model.trust()
    models = list({id(part.params): part.params for part in parts}.values())
    description = {
        "format": FORMAT,
        "method": model.recipe.name,
        "settings": model.recipe.method.settings(),
        "seed": model.recipe.seed,
        "classes": [checked_label(label) for label in model.classes],
        "scale": model.scale.to_dict(),
        "architectures": [params.architecture.to_dict() for params in models],
        "parts": [
            {
                "model": [params is part.params for params in models].index(True),
                "encoder": saved_examples.described(part.scorer.encoder),
                **{name: getattr(part, name) for name in ("plane", "share", "only_in_doubt")},
            }
            for part in parts
        ],
        "doubt": model.fitted.doubt,
        "tolerance": vars(model.recipe.tolerance),
        "limits": _described(limits),
        "good": None if model.recipe.good is None else checked_label(model.recipe.good),
        "guard": guard and {"column": guard.column, "limits": _described(guard.limits)},
        "extents": None if model.extents is None else model.extents.tolist(),
        "support": list(held_out.names),
    }
    tree = {
        "models": _numbered(map(to_arrays, models)),
        "states": _numbered(part.state for part in parts),
        "guard": _numbered(part.state for part in guard.fitted.parts) if guard else {},
        "held_out": {name: array for name in _HELD_OUT if (array := getattr(held_out, name)) is not None},
    }
    if (examples := model.examples()) and (saved := saved_examples.taken_apart(model, examples)):
        description["examples"], tree["examples"] = saved
    return description, tree


def _put_together(description: Description, tree: Tree, origin: str | None) -> Model:
    method, scale = get_method(description["method"], **description["settings"]), Scale.from_dict(description["scale"])
    tolerance, good = Tolerance(**description["tolerance"]), _with_tuples(description["good"])
    recipe = Recipe(description["method"], method, description["seed"], tolerance, good)
    models = [
        from_arrays(Architecture.from_dict(architecture), tree["models"][str(index)], origin)
        for index, architecture in enumerate(description["architectures"])
    ]
    parts = tuple(
        Part(
            recipe.method_for(len(description["classes"])).scorer(saved_examples.encoder_of(part["encoder"])),
            models[part["model"]],
            jax.device_put(tree["states"][str(index)]),
            *(part[name] for name in ("plane", "share", "only_in_doubt")),
        )
        for index, part in enumerate(description["parts"])
    )
    classes, names = tuple(map(_with_tuples, description["classes"])), description["support"]
    guard = description["guard"] and _guard(description["guard"], tree["guard"], models[0])
    trust = Trust(HeldOut(names, **tree["held_out"]), _limits(description["limits"]), guard)

    def examples() -> Examples:
        labels = [classes[label] for label in trust.held_out.labels.tolist()]
        return saved_examples.put_together(description["examples"], stored, names, labels, method, models[0], scale)

    stored = tree.get("examples")
    extents = description["extents"] and np.array(description["extents"])
    fitted = Fitted(parts, description["doubt"])
    return Model(
        recipe, fitted, classes, scale, Lazy(None, trust), Lazy(stored and examples), stored and models[0], extents
    )


def _guard(description: Description, states: Tree, params: Params) -> Guard:
    parts = (
        Detector().part(params, jax.device_put(states[str(plane)]), plane, len(states)) for plane in range(len(states))
    )
    return Guard(description["column"], Fitted(tuple(parts)), _limits(description["limits"]))


def _described(limits: Limits) -> Description:
    return {name: np.asarray(value).tolist() for name, value in limits._asdict().items()}


def _limits(description: Description) -> Limits:
    limits = Limits(**description)
    return limits._replace(known=np.array(limits.known, np.float32), typical=np.array(limits.typical, np.float32))


def _numbered(items: Any) -> dict[str, Any]:
    return {str(index): item for index, item in enumerate(items)}


def _checksum(description: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = xxhash.xxh3_128(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.name}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _metadata(file: Path) -> dict[str, str]:
    try:
        with safetensors.safe_open(file, "numpy") as opened:
            return opened.metadata() or {}
    except (OSError, ValueError, safetensors.SafetensorError):
        return {}


def checked_label(label: Hashable) -> Hashable:
    """A label that JSON gives back with its type."""
    if type(label) is tuple:
        return tuple(map(checked_label, label))
    if type(label) not in (str, int, float, bool):
        raise InputError(f"The label {label!r} cannot be saved: use text, numbers, booleans or tuples of them.")
    return label


def _with_tuples(label: Any) -> Hashable:
    return tuple(map(_with_tuples, label)) if isinstance(label, list) else label
