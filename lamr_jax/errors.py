"""The error that users can act on."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad data, settings or paths. The command lines print its message without a traceback."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the valid choices."""
    return InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(choices)}.")
