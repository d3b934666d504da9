"""What each part of `auto` is worth: the paired change in accuracy when that part alone is taken away.

    python benchmarks/ablate_auto.py DATA_ROOT SET [SET ...] [--half 1] [--episodes 200]

Prints a table for 1 shot, 5 shots, and classes of 1, 2, 3, 5 and 14 images.
"""

import argparse
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

import lamr_jax
from lamr_jax.adaptation.methods.auto import Auto
from lamr_jax.adaptation.pooling import PooledHeads, projected_covariance, upper_triangle
from lamr_jax.adaptation.registry import get_method
from lamr_jax.compilation import enable_cache
from lamr_jax.data.catalog import open_set
from lamr_jax.data.episodes import Episode, sample_episodes
from lamr_jax.data.sets import LabelledSet
from lamr_jax.evaluation.runner import Evaluator
from lamr_jax.models.hub import DEFAULT

TASKS = {"1 shot": (1,) * 5, "5 shots": (5,) * 5, "unequal classes": (1, 2, 3, 5, 14)}


@dataclasses.dataclass(frozen=True)
class SignedRootHeads(PooledHeads):
    def covariance(self, cells: jax.Array, focus: float, seed: int) -> jax.Array:
        entries = upper_triangle(projected_covariance(cells, focus, seed))
        return jnp.sign(entries) * jnp.sqrt(jnp.abs(entries))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ablated(Auto):
    without: tuple[str, ...] = ()
    fixed_familiarity: float | None = None
    signed_root: bool = False

    @property
    def encoder(self) -> PooledHeads:
        return SignedRootHeads() if self.signed_root else PooledHeads()

    def log_prior(self, name: str, known: jax.Array) -> jax.Array:
        known = known if self.fixed_familiarity is None else self.fixed_familiarity
        return jnp.array(-jnp.inf) if name.startswith(self.without) else super().log_prior(name, known)


# Those with auto's own encoder come first, and share its embeddings.
VARIANTS = {
    "auto": Auto(),
    "no covariance heads": Ablated(without=("covariance", "centre covariance")),
    "no leave-one-out weighting": Auto(selectivity=0.0),
    "no familiarity": Ablated(fixed_familiarity=0.64),
    "no minor heads": Ablated(without=("centre mean", "maximum", "colours", "layout", "thumbnail")),
    "signed square root for the matrix root": Ablated(signed_root=True),
    "no centre weighting": Auto(focus=0.0),
    "one view": Auto(turns=False),
    "logistic regression": get_method("logistic"),
}


def draw(labelled: LabelledSet, sizes: tuple[int, ...], count: int) -> list[Episode]:
    shot = max(sizes)
    queries = min(15, np.bincount(labelled.labels).min() - shot)
    episodes = []
    for episode in sample_episodes(labelled, way=5, shot=shot, queries=int(queries), count=count, seed=0):
        kept = np.concatenate([np.flatnonzero(episode.support_labels == k)[:size] for k, size in enumerate(sizes)])
        support = {"support": episode.support[kept], "support_labels": episode.support_labels[kept]}
        episodes.append(dataclasses.replace(episode, **support))
    return episodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data_root")
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--half", type=int, choices=(0, 1), help="use only this half of each class")
    parser.add_argument("--backbone", default=DEFAULT)
    parser.add_argument("--quick", action="store_true", help="leave out the variants of auto that must embed anew")
    args = parser.parse_args()
    variants = {
        name: method
        for name, method in VARIANTS.items()
        if not (args.quick and isinstance(method, Auto) and method.encoder != PooledHeads())
    }
    enable_cache()
    params = lamr_jax.load(args.backbone)
    accuracy = np.zeros((len(TASKS), len(variants), len(args.sets), args.episodes))
    for column, name in enumerate(args.sets):
        labelled = open_set(name, args.data_root)
        labelled = labelled if args.half is None else labelled.half(args.half)
        evaluator = Evaluator(params, labelled, seed=0)
        tasks = [draw(labelled, sizes, args.episodes) for sizes in TASKS.values()]
        for row, method in enumerate(variants.values()):
            for table, episodes in enumerate(tasks):
                for position, predicted in evaluator.run(method, episodes):
                    accuracy[table, row, column, position] = 100 * np.mean(predicted == episodes[position].query_labels)

    for task, (full, *others) in zip(TASKS, accuracy, strict=True):
        print(f"\n| {task} | {' | '.join(args.sets)} | mean |\n{'|---' * (len(args.sets) + 2)}|")
        print(f"| auto | {' | '.join(f'{value:.1f}' for value in full.mean(1))} | {full.mean():.2f} |")
        for variant, other in zip(list(variants)[1:], others, strict=True):
            change = other - full
            interval = 1.96 * np.sqrt(change.var(1, ddof=1).sum() / args.episodes) / len(args.sets)
            cells = " | ".join(f"{value:+.1f}" for value in change.mean(1))
            print(f"| {variant} | {cells} | {change.mean():+.2f} ± {interval:.2f} |")


if __name__ == "__main__":
    main()
