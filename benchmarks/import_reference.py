"""Turns the reference ResNet12 checkpoint into a run folder: python benchmarks/import_reference.py IN OUT"""

import argparse
from pathlib import Path

import safetensors.numpy

from lamr_jax.errors import InputError
from lamr_jax.models.checkpoint import save_model
from lamr_jax.models.heads import Heads
from lamr_jax.models.params import Architecture, Params, from_arrays
from lamr_jax.models.resnet12 import ResNet12

HEADS = ("mini_imagenet", "cub", "cifar100", "dtd", "caltech101", "joint")


def read_reference(file: Path) -> Params:
    """The file has `backbone.block{i}.{conv}.{kernel,scale,bias,mean,var}`, and `heads` as [head, 2, in, out]."""
    try:
        stored = safetensors.numpy.load_file(file)
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"Cannot read {file}: {error}") from error
    arrays = {}
    for name, array in stored.items():
        if name == "heads":
            arrays |= {f"heads.projection{i}": array[:, i].swapaxes(1, 2) for i in range(array.shape[1])}
        else:
            arrays[name.replace("backbone", "statistics") if name.endswith((".mean", ".var")) else name] = array
    arrays = {name: array.astype("float32", order="C") for name, array in arrays.items()}
    return from_arrays(Architecture(ResNet12(), Heads(HEADS)), arrays, str(file))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="the .safetensors file")
    parser.add_argument("run", type=Path, help="the folder to write")
    args = parser.parse_args()
    try:
        save_model(read_reference(args.checkpoint), args.run)
    except InputError as error:
        raise SystemExit(f"error: {error}") from None
    print(f"Wrote {args.run}")


if __name__ == "__main__":
    main()
