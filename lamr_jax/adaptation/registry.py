"""Methods by name. The papers' methods go by the papers' names in lower case."""

import dataclasses
import numbers
from typing import Any

from lamr_jax.adaptation.method import Method
from lamr_jax.adaptation.methods.auto import Auto
from lamr_jax.adaptation.methods.auto_deep import AutoDeep
from lamr_jax.adaptation.methods.classifiers import FineTune, FineTuneHeads
from lamr_jax.adaptation.methods.feature_maps import Alignment, Sur
from lamr_jax.adaptation.methods.lamr import Lamr
from lamr_jax.adaptation.methods.layer_selection import AllEmbeddings, IncrementalSelection
from lamr_jax.adaptation.methods.logistic import Logistic
from lamr_jax.adaptation.methods.prototypes import NearestPrototype, ProtoNet
from lamr_jax.errors import InputError, unknown

METHODS: dict[str, Method] = {
    "auto": Auto(),
    "auto++": AutoDeep(),
    "lamr": Lamr(),
    "lamr++": Lamr(depth="all"),
    # These differ in the model that they are given, not in how they classify.
    **dict.fromkeys(
        ("nnc", "fixed-msr", "mean-centroid", "union-cc", "ensemble", "film-pf", "url"), NearestPrototype()
    ),
    "protonet": ProtoNet(),
    "logistic": Logistic(),
    "pid": Lamr(cfd=0.0, pc=0.0),
    "cfd": Lamr(pid=0.0, pc=0.0),
    "pc": Lamr(pid=0.0, cfd=0.0),
    "pid+cfd": Lamr(pc=0.0),
    "pid+pc": Lamr(cfd=0.0),
    "cfd+pc": Lamr(pid=0.0),
    "linear": FineTune(),
    "ft-lc": FineTune(),
    "ft-cc": FineTune(cosine=True),
    "ft-msr-lc": FineTuneHeads(),
    "ft-msr-cc": FineTuneHeads(cosine=True),
    "fn": FineTune(depth="norms", backbone_rate=0.01),
    "all-ebds": AllEmbeddings(),
    "ims-f": IncrementalSelection(),
    "sur": Sur(),
    "url+ad": Alignment(),
    "tsa": Alignment(depth="adapters"),
}

_ACCEPTED = {bool: bool, int: numbers.Integral, float: numbers.Real, str: str}


def register(name: str, method: Method) -> None:
    """Makes a method of your own available to `adapt`, configs and `load_classifier` in this process."""
    if METHODS.setdefault(name, method) != method:
        raise InputError(f"The method name {name!r} is taken.")


def get_method(name: str, /, **settings: Any) -> Method:
    """The named method, with `settings` in place of its defaults."""
    if not isinstance(name, str) or name not in METHODS:
        raise unknown("method", name, METHODS)
    defaults = METHODS[name].settings()
    for setting, value in settings.items():
        if setting not in defaults:
            raise unknown(f"{name} setting", setting, defaults or ["(it has none)"])
        kind = type(defaults[setting])
        if not isinstance(value, _ACCEPTED.get(kind, kind)):
            raise InputError(f"The setting {setting} takes a value like {defaults[setting]!r}, not {value!r}.")
        settings[setting] = kind(value)
    return dataclasses.replace(METHODS[name], **settings)
