"""Methods' settings, as written on a command line or in a config."""

import ast
from collections.abc import Iterable
from typing import Any

from lamr_jax.errors import InputError

_WORDS = {"true": True, "false": False}


def parse_settings(assignments: Iterable[str], methods: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Each method's keyword arguments. "lamr.views=100" is for one method, and "views=100" for all of `methods`."""
    shared: dict[str, Any] = {}
    own: dict[str, dict[str, Any]] = {}
    for assignment in assignments:
        dotted, equals, value = (part.strip() for part in assignment.partition("="))
        method, _, name = dotted.rpartition(".")
        if not (name and equals):
            raise InputError(f"A setting is written as name=value or method.name=value, not as {assignment!r}.")
        (own.setdefault(method, {}) if method else shared)[name] = _value(value)
    return own | {method: shared | own.get(method, {}) for method in methods}


def _value(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return _WORDS.get(text.lower(), text)
