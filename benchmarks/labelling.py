"""Suggested labels against random ones, learning from the pile, and the page's interval, on the suite.

    python benchmarks/labelling.py DATA_ROOT gains [--labels 10 20 40 60] [--episodes 4] [--chart docs/labels.png]
    python benchmarks/labelling.py DATA_ROOT piles [--shots 1 5] [--episodes 4]
    python benchmarks/labelling.py DATA_ROOT interval [--labels 40] [--episodes 2]

`gains` pools the runs of `lamr evaluate --labelling` over the sets. `piles` fits five classes with and without a pile.
`interval` answers the page's questions with the true labels, and counts how often its interval holds its classifier's
accuracy on images outside the pile.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from suite import arguments, targets

import lamr_jax
from lamr_jax.adaptation.methods.auto import Auto
from lamr_jax.compilation import enable_cache
from lamr_jax.data.sets import LabelledSet
from lamr_jax.embedding.cache import Cache
from lamr_jax.evaluation.report import labelling as report
from lamr_jax.evaluation.simulated_labelling import AS_GIVEN, KINDS, SKEWED, STRANGERS, Draw, Simulation, draw_piles
from lamr_jax.labelling import estimate
from lamr_jax.labelling.learner import Example, fit_classifier
from lamr_jax.labelling.pile import Pile
from lamr_jax.labelling.questions import next_questions

WAY, TESTED = 5, 10


def sets(args: argparse.Namespace) -> Iterator[tuple[LabelledSet, list[Draw]]]:
    for seed, target in enumerate(targets(args, (1,))):  # or sets of one size would share their random orders
        yield target.labelled, draw_piles(target.labelled, args.episodes, max(args.labels), seed, (AS_GIVEN, SKEWED))


def gains(params: lamr_jax.Params, args: argparse.Namespace) -> None:
    scores = []
    for labelled, draws in sets(args):
        own = Simulation(params, labelled, draws, Auto(), cache=Cache.chosen(True)).scores(args.labels, [False])
        print(labelled.name, *report.table(own).splitlines()[1:], sep="\n", flush=True)
        scores += own
    print("All sets", report.table(scores), sep="\n")
    if args.chart:
        Path(args.chart).write_bytes(report.chart(scores, {AS_GIVEN: "Balanced piles", SKEWED: "Skewed piles"}))


def piles_of_a_task(labelled: LabelledSet, shots: int, generator: np.random.Generator) -> list[Draw]:
    """One of each of KINDS, which all begin with the examples. Skewed classes halve in turn."""
    by_class = [generator.permutation(rows) for rows in labelled.rows_by_class()]
    by_class = [by_class[label] for label in generator.permutation(len(by_class))]
    examples, test = (np.concatenate([rows[part] for rows in by_class[:WAY]]) for part in np.s_[:shots, -TESTED:])
    rest = [rows[shots:-TESTED] for rows in by_class]
    skewed = [rows[: len(rows) >> rank] for rank, rows in enumerate(rest[:WAY])]
    piles = {AS_GIVEN: rest[:WAY], SKEWED: skewed, STRANGERS: rest}
    return [Draw(kind, 0, np.concatenate([examples, *piles[kind]]), test) for kind in KINDS]


def piles(params: lamr_jax.Params, args: argparse.Namespace) -> None:
    results = {shots: [] for shots in args.shots}  # [set, episode, labels alone and each kind of pile]
    print("| set | shots | labels alone |", *(f"{kind} |" for kind in KINDS))
    for seed, target in enumerate(targets(args, (1,))):
        labelled, generator = target.labelled, np.random.default_rng(seed)
        every = np.arange(len(labelled))
        simulation = Simulation(params, labelled, [Draw(AS_GIVEN, 0, every, every)], Auto(), cache=Cache.chosen(True))
        for shots, by_set in results.items():
            by_set.append([])
            for _ in range(args.episodes):
                draws = piles_of_a_task(labelled, shots, generator)
                shown = draws[0].pile[: shots * min(WAY, len(labelled.classes))]
                alone = simulation.accuracy(draws[0], shown, with_pile=False)
                by_set[-1].append([alone, *(simulation.accuracy(draw, shown, True) - alone for draw in draws)])
            print(f"| {target.name} | {shots} |", *(f"{100 * x:.1f} |" for x in np.mean(by_set[-1], 0)), flush=True)
    for shots, by_set in results.items():
        margins = 196 * np.sqrt(np.var(by_set, 1, ddof=1).mean(0) / args.episodes / len(by_set))
        cells = zip(100 * np.mean(by_set, (0, 1)), margins, strict=True)
        print(f"| mean | {shots} |", *(f"{mean:.2f} ± {margin:.2f} |" for mean, margin in cells))


def page_run(params: lamr_jax.Params, images: lamr_jax.Embeddings, truth: np.ndarray, draw: Draw, size: int) -> list:
    """The true accuracy; the page's estimate, its ends and its checks; and the estimate from all labels."""
    pile, answers = Pile(params, images[draw.pile].names, images[draw.pile], Auto()), truth[draw.pile]
    pile.embed(range(len(pile)))
    order, labels = estimate.random_order(pile.names, draw.run), {}
    while len(labels) < size:
        asked = next_questions(pile, order, labels, [], [], min(4, size - len(labels)))
        labels |= {question.row: int(answers[question.row]) for question in asked}
    classifier = fit_classifier(pile, [Example(*pair) for pair in labels.items()], seed=0)
    right = np.array(classifier.predict(images[draw.test])) == truth[draw.test]
    shares = (
        np.bincount(answers, minlength=truth.max() + 1)[truth[draw.test]]
        / np.bincount(truth[draw.test])[truth[draw.test]]
    )
    shown = estimate.estimate(classifier.held_out, list(labels), estimate.checks(order, labels, []))
    return [np.average(right, weights=shares), *shown, estimate.estimate(classifier.held_out, list(labels), labels)[0]]


def interval(params: lamr_jax.Params, args: argparse.Namespace) -> None:
    runs = {size: [] for size in args.labels}
    for labelled, draws in sets(args):
        images = lamr_jax.embed(params, labelled.images, cache=True)
        for size, rows in runs.items():
            rows += [page_run(params, images, labelled.labels, draw, size) for draw in draws]
    for size, rows in runs.items():
        true, shown, low, high, checks, naive = np.transpose(rows)
        print(
            f"{size} labels: the interval held in {((low <= true) & (true <= high)).sum()} of {len(true)} runs. Means: "
            f"true {true.mean():.1%}, shown {shown.mean():.1%}, from all labels {naive.mean():.1%}, "
            f"width {(high - low).mean():.0%}, {checks.mean():.0f} checks."
        )


def main() -> None:
    parser = arguments(__doc__, episodes=4)
    parser.add_argument("what", choices=["gains", "piles", "interval"])
    parser.add_argument("--shots", type=int, nargs="+", default=[1, 5])
    parser.add_argument("--labels", type=int, nargs="+", default=[10, 20, 40, 60])
    parser.add_argument("--chart", help="a PNG to write")
    args = parser.parse_args()
    enable_cache()
    warnings.filterwarnings("ignore", "The same picture")
    {"gains": gains, "piles": piles, "interval": interval}[args.what](lamr_jax.load(args.backbone), args)


if __name__ == "__main__":
    main()
