"""`lamr label`."""

import argparse
import contextlib
import shlex
import threading
from pathlib import Path

from lamr_jax.cli import options
from lamr_jax.cli.output import tell

SUMMARY = "label a pile of images in your browser, and get a classifier"
DETAILS = (
    "Prints the address of a page on this computer, which asks about the images that help most. Each label goes at "
    "once to a label file, and the same command goes on where you stopped. Ctrl-C ends it."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pile", metavar="PILE", help="a folder or zip of images, which is only read")
    options.add_output(parser, "FILE", "the label file to write, or go on with (default: %(default)s)", "labels.csv")
    parser.add_argument(
        "--port", type=options.at_least(0), default=0, metavar="N", help="the port to listen on (default: a free one)"
    )
    parser.add_argument("--no-browser", dest="browser", action="store_false", help="only print the address")
    options.add_fitting_options(parser)


def run(arguments: argparse.Namespace) -> None:
    import webbrowser

    from lamr_jax.adaptation.methods.auto import Auto
    from lamr_jax.embedding.cache import Cache
    from lamr_jax.labelling.labels import Labels
    from lamr_jax.labelling.pile import Pile, list_pile
    from lamr_jax.labelling.server import Server, listen
    from lamr_jax.labelling.session import Session
    from lamr_jax.models import hub
    from lamr_jax.models.loading import load

    method = Auto(**options.checked_settings(arguments.settings, ["auto"])["auto"])
    names, images = list_pile(arguments.pile)
    with listen(arguments.port) as listener:
        labels = Labels(names, arguments.output)
        params = load(arguments.backbone or hub.DEFAULT, arguments.image_size)
        pile = Pile(params, names, images, method, arguments.bands, Cache.chosen(arguments.cache))
        server = Server(Session(pile, labels, Path(arguments.pile).resolve().name, arguments.seed), listener)
        tell(f"{len(pile):,} images; labels go to {arguments.output}. Open this address, and end with Ctrl-C:")
        print(server.address, flush=True)
        if arguments.browser:  # on a thread, since the call may last as long as the browser
            threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_page()
    if labels.file.trouble:
        tell(f"{labels.file.trouble} Then run this command again.")
    else:
        fit = f"lamr fit {shlex.quote(str(arguments.output))} -o MODEL"
        tell(f"{arguments.output} has {len(labels.given):,} label(s) of this pile. `{fit}` makes a classifier of them.")
