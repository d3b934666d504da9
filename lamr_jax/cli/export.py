"""`lamr export`."""

import argparse

from lamr_jax.cli import options

SUMMARY = "write a saved classifier as one ONNX file, which runs without JAX"
DETAILS = (
    "The file takes an image of any size, and gives probabilities, similarities and a verdict. It is run in ONNX "
    "Runtime first, and is not written if its answers are too far from the classifier's. Needs lamr-jax[export]."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a classifier written by `lamr fit`")
    options.add_output(parser, "FILE.onnx", "the file to write")
    parser.add_argument(
        "--int8", action="store_true", help="round the weights to one byte, for a quarter of the size and more speed"
    )
    parser.add_argument(
        "--check",
        metavar="IMAGES",
        help="an image, or a folder or zip of them, on which to compare the file with the classifier "
        "(default: made-up pictures)",
    )


def run(arguments: argparse.Namespace) -> None:
    import json

    from lamr_jax.classifier.classifier import load_classifier

    classifier = load_classifier(arguments.model)
    agreement = classifier.export(arguments.output, int8=arguments.int8, check=arguments.check)
    print(f"Wrote {arguments.output} ({arguments.output.stat().st_size / 1e6:.1f} MB).")
    print(f"Classes: {json.dumps(classifier.classes, ensure_ascii=False)}")
    print(agreement)
