"""Chooses the command, and turns whatever stops it into one line and an exit status."""

import argparse
import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence

from lamr_jax.cli import evaluate, explain, export, fit, label, predict, scan, suggest, test
from lamr_jax.cli.output import tell
from lamr_jax.errors import InputError

_COMMANDS = {
    command.__name__.rpartition(".")[2]: command
    for command in (label, suggest, fit, test, predict, scan, explain, export, evaluate)
}
_EXAMPLES = """\
examples:
  lamr label photos/ -o labels.csv
  lamr fit leaves/ -o leaves.lamr
  lamr predict leaves.lamr new/ > labels.csv
  lamr explain leaves.lamr new/spotted.jpg -o maps/
  lamr export leaves.lamr -o leaves.onnx --int8
  lamr evaluate leaves/ --shots 1,5 --method nnc,auto -o scores/

`lamr COMMAND --help` describes each command."""


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status."""
    arguments = _parser().parse_args(argv)
    atexit.register(gc.freeze)  # a last search for garbage among JAX's objects would only delay the exit
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows would write a redirected table in a code page that lacks most scripts.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        from lamr_jax import compilation

        compilation.enable_cache()
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            _COMMANDS[arguments.command].run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail too
    except (InputError, OSError) as error:
        tell(str(error))
        return 1
    except KeyboardInterrupt:
        tell("interrupted.")
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lamr",
        description="Image classifiers from a few examples of each class.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        description = f"{command.SUMMARY[0].upper()}{command.SUMMARY[1:]}. {command.DETAILS}"
        command.add_arguments(subparsers.add_parser(name, help=command.SUMMARY, description=description))
    return parser
