"""How often the 95% band of f holds the truth, with and without averaging.

python -m benchmarks.coverage gaussian|binomial [runs]
"""

import itertools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

import tgp_widgets as tgp
from tgp_widgets._types import Floats
from tgp_widgets.engine.result import solution_of

POINTS, TRIALS = 40, 20
GRID = (np.arange(50) + 0.5) / 50
SIZES = (0, 0.2, 0.4, 0.8, 2)  # the height of the sine, in noise SDs
MODELS = ("given", "line", "cubic")
_LOG_ODDS_SD = 1 / np.sqrt(TRIALS * 0.23)


def _model(name: str, link: Callable[[Floats], Floats]) -> Any:
    if name == "given":
        return lambda x: link(2 * x - 1)
    start = [2, -1] if name == "line" else [0, 0, 2, -1]
    return tgp.Curve(lambda x, *coefficients: link(np.polyval(coefficients, x)), start)


def coverage(likelihood: str, model: str, size: float, runs: int) -> dict[str, Floats]:
    """For each treatment: the share of the grid covered, and the mean width of the band."""
    random, is_binomial = np.random.default_rng(0), likelihood == "binomial"
    link: Any = special.expit if is_binomial else np.positive
    found: dict[str, list[tuple[float, float]]] = {"optimize": [], "average": []}
    for _ in range(runs):
        x, phase = random.uniform(size=POINTS), random.uniform(0, 2 * np.pi)
        both = np.append(x, GRID)
        sine = size * (_LOG_ODDS_SD if is_binomial else 1) * np.sin(3 * np.pi * both + phase)
        f, truth = np.split(link(2 * both - 1 + sine), [POINTS])
        y = random.binomial(TRIALS, f) if is_binomial else random.normal(f)
        fit = tgp.fit(x=x, y=y, model=_model(model, link), trials=TRIALS if is_binomial else None)
        for name, each in (("optimize", fit), ("average", fit.replace(hyperparameters="average"))):
            lower, upper = solution_of(each).posterior.marginals(GRID).band
            found[name].append(
                (np.mean((lower <= truth) & (truth <= upper)), np.mean(upper - lower))
            )
    return {name: np.mean(values, axis=0) for name, values in found.items()}


def main(likelihood: str, runs: int) -> None:
    print(
        "| Data | M | Sine | Plug-in | Averaged | Width, averaged / plug-in |",
        "|---" * 6 + "|",
        sep="\n",
    )
    for model, size in itertools.product(MODELS, SIZES):
        plain, averaged = coverage(likelihood, model, size, runs).values()
        cells = f"{plain[0]:.1%} | {averaged[0]:.1%} | {averaged[1] / plain[1]:.2f}"
        print(f"| {likelihood} | {model} | {size} | {cells} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 500)
