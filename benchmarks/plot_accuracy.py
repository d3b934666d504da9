"""Draws the README's picture from a run's results: python benchmarks/plot_accuracy.py RESULTS.csv OUT.png"""

import csv
import sys
from pathlib import Path

from matplotlib.figure import Figure


def main(results: str, picture: str) -> None:
    rows = list(csv.DictReader(Path(results).read_text(encoding="utf-8").splitlines()))
    targets, methods = (list(dict.fromkeys(row[column] for row in rows)) for column in ("target", "method"))
    figure = Figure((10, 2.8), layout="constrained")
    for axes, target in zip(figure.subplots(1, len(targets), squeeze=False)[0], targets, strict=True):
        for method, colour in zip(methods, ("#888888", "#0072b2", "#d55e00", "#009e73"), strict=False):
            own = [row for row in rows if (row["target"], row["method"]) == (target, method)]
            points = sorted((int(row["shot"]), float(row["accuracy"]), float(row["ci95"])) for row in own)
            shots, accuracy, interval = zip(*points, strict=True)
            axes.errorbar(list(map(str, shots)), accuracy, interval, marker="o", capsize=3, color=colour, label=method)
        axes.set(title=target, xlabel="examples a class")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel(f"{rows[0]['way']}-way accuracy (%)")
    figure.axes[0].legend(frameon=False)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
