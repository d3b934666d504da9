"""Peak memory of a training run on 1,000,000 generated images, which take 21 GB decoded. For Linux.

python benchmarks/million_images.py [--images N] [--scratch DIR]
"""

import argparse
import contextlib
import io
import re
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from lamr_jax.progress import progress_bar

LIMIT_GB = 4.0
CLASSES, SIDE = 100, 16


def write_images(path: Path, count: int) -> None:
    """Each class is a colour, under noise."""
    random = np.random.default_rng(0)
    colours = random.integers(0, 192, (CLASSES, 3), np.uint8)
    with zipfile.ZipFile(path, "w") as archive, progress_bar("Generating", count, "image") as bar:
        for index in range(count):
            label, encoded = index % CLASSES, io.BytesIO()
            Image.fromarray(colours[label] + random.integers(0, 64, (SIDE, SIDE, 3), np.uint8)).save(encoded, "JPEG")
            archive.writestr(f"class{label:03d}/{index:07d}.jpg", encoded.getvalue())
            bar.update()


def peak_bytes(command: list[str]) -> list[int]:
    """Runs the command, and returns the most resident memory that it and then each of its descendants held.

    These are the kernel's high-water marks, so a spike between two looks still counts. The file cache does not.
    """
    peaks = {}
    with psutil.Popen(command) as run:
        while run.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
                for process in [run, *run.children(recursive=True)]:
                    if found := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text()):
                        peaks[process.pid] = 1024 * int(found[1])
            time.sleep(0.2)
    if run.returncode:
        raise subprocess.CalledProcessError(run.returncode, command)
    return list(peaks.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, default=1_000_000)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--scratch", default=".", help="a folder on disk, not in memory; nothing is left in it")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="million-images-", dir=arguments.scratch) as scratch:
        write_images(Path(scratch, "generated.zip"), arguments.images)
        command = [sys.executable, "-m", "lamr_jax.main", "--config=bscd", "--train_only", f"--workdir={scratch}/run"]
        command += [f"--config.data_root={scratch}", "--config.pretrain.sources=('generated',)"]
        command += ["--config.model.width=0.125", f"--config.pretrain.steps={arguments.steps}"]
        start = time.monotonic()
        own, *workers = peak_bytes(command)
        seconds = time.monotonic() - start
        cache = sum(path.stat().st_size for path in Path(scratch).glob("run/models/decoded/**/*"))
    total = (own + sum(workers)) / 1e9
    print(f"{arguments.images:,} images, {cache / 1e9:.1f} GB on disk, {arguments.steps} steps, {seconds:.0f} s in all")
    print(f"Peak memory: {own / 1e9:.2f} GB, and {total:.2f} GB with its workers' peaks added (limit {LIMIT_GB} GB)")
    return int(total > LIMIT_GB)


if __name__ == "__main__":
    sys.exit(main())
