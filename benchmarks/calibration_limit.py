"""How well any rule for the temperature can do at one shot, where no example can be held out.

    python benchmarks/calibration_limit.py DATA_ROOT [--episodes 50]

A rule gives the log of the inverse temperature as a linear function of facts about the support set. Facts are added one
at a time, each the one that lowers the calibration error most. A rule is scored on the sets that chose it, and on each
set after the others alone have chosen it.
"""

import numpy as np
from scipy.special import softmax
from suite import arguments, targets

import lamr_jax
from lamr_jax.classifier.calibration import calibration_error
from lamr_jax.compilation import enable_cache
from lamr_jax.evaluation.targets import Target

LEVELS = np.linspace(-1, 4.5, 111)  # logs of the inverse temperature
MOST_FACTS = 5


def facts_of(classifier: lamr_jax.Classifier) -> dict[str, float]:
    facts = {}
    for look, part in zip(("glance", "full"), classifier.fitted.parts, strict=True):
        facts |= {f"{look} {name}": part.state[name] for name in ("steadiness", "familiarity")}
        facts |= {f"{look} {name}": np.log(head["variance"] + 1e-4) for name, head in part.state["heads"].items()}
    return facts


def measure(params: lamr_jax.Params, target: Target) -> tuple[dict[str, float], np.ndarray]:
    """A set's mean facts, and its calibration error at each of LEVELS."""
    pile, facts, scores, correct = lamr_jax.embed(params, target.labelled.images, cache=True), [], [], []
    for episode in target.episodes[1]:
        classifier = lamr_jax.adapt(params, (pile[episode.support], episode.support_labels))
        facts.append(facts_of(classifier))
        scores.append(np.log(classifier.predict_proba(pile[episode.query])) / classifier.limits.sharpness)
        correct.append(scores[-1].argmax(1) == episode.query_labels)
    confidences = (softmax(np.exp(level) * np.concatenate(scores), 1).max(1) for level in LEVELS)
    errors = np.array([100 * calibration_error(each, np.concatenate(correct)) for each in confidences])
    return {name: float(np.mean([each[name] for each in facts])) for name in facts[0]}, errors


def rule_errors(facts: np.ndarray, errors: np.ndarray, choosing: np.ndarray) -> np.ndarray:
    """[count of facts, set], of the rules that the sets `choosing` choose. `facts` is [set, fact]."""
    best = LEVELS[errors.argmin(1)]
    weights = 1 / (errors < errors.min(1, keepdims=True) + 6).sum(1)  # a set that is picky about its level counts more

    def scored(columns: list[int]) -> np.ndarray:
        inputs = np.column_stack([np.ones(len(facts)), facts[:, columns]])
        rule = np.linalg.lstsq((inputs * weights[:, None])[choosing], (best * weights)[choosing])[0]
        return np.array([np.interp(level, LEVELS, own) for level, own in zip(inputs @ rule, errors, strict=True)])

    chosen: list[int] = []
    for _ in range(MOST_FACTS):
        chosen.append(min(range(facts.shape[1]), key=lambda column: scored([*chosen, column])[choosing].mean()))
    return np.array([scored(chosen[:count]) for count in range(MOST_FACTS + 1)])


def main() -> None:
    args = arguments(__doc__, episodes=50).parse_args()
    enable_cache()
    params = lamr_jax.load(args.backbone)
    by_set, curves = zip(*(measure(params, target) for target in targets(args, (1,))), strict=True)
    facts, errors, sets = np.array([list(each.values()) for each in by_set]), np.array(curves), np.arange(len(curves))
    inside = rule_errors(facts, errors, sets).mean(1)
    outside = np.mean([rule_errors(facts, errors, sets[sets != left])[:, left] for left in sets], 0)
    print(f"With each set's own best temperature: {errors.min(1).mean():.1f}. There are {facts.shape[1]} facts.")
    print("Those inverse temperatures:", *(f"{level:.1f}" for level in np.exp(LEVELS[errors.argmin(1)])))
    for title, row in (("facts", range(MOST_FACTS + 1)), ("chose it", inside), ("left out", outside)):
        print(f"| {title} |", *(f"{value:.3g} |" for value in row))


if __name__ == "__main__":
    main()
