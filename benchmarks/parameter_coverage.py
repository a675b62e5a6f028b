"""How often the 95% interval of a parameter holds its true value.

python -m benchmarks.parameter_coverage [runs] [words of the designs]

r is a draw from a Gaussian process, and every hyperparameter is left to the fit.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

import tgp_widgets as tgp
from benchmarks.harness import Table, span
from benchmarks.joint_mcmc import sigmoid_centre
from tgp_widgets._types import Floats

EVEN = np.linspace(0, 10, 30)
TRIALS = 50


def line(x: Floats, intercept: float = 1, slope: float = 0.5) -> Floats:
    return intercept + slope * x


def decay(x: Floats, start: float = 5, rate: float = 0.3) -> Floats:
    return start * np.exp(-rate * x)


def logistic(x: Floats, middle: float = 5, slope: float = 0.8) -> Floats:
    return special.expit(slope * (x - middle))


def proportional(x: Floats, theta: float = 0.65) -> Floats:
    return theta * x


@dataclass(frozen=True)
class Design:
    function: Callable[..., Floats]  # whose defaults are the truth
    x: Floats = field(default_factory=EVEN.copy)
    amplitude: float = 0.5
    is_rough: bool = False

    def rows(self, random: np.random.Generator) -> dict[str, Any]:
        x, model = self.x, self.function(self.x)
        if self.function is proportional:
            return {"y": random.normal(model / (1 + x / 20), 0.01), "envelope": np.square}
        steps = np.abs(np.subtract.outer(x, x)) / 1.5
        sizes, vectors = np.linalg.eigh(np.exp(-steps if self.is_rough else -(steps**2) / 2))
        r = self.amplitude * vectors @ (np.sqrt(sizes.clip(0)) * random.standard_normal(len(x)))
        if self.function is not logistic:
            return {"y": random.normal(model + r, 0.2)}
        centre = sigmoid_centre()(special.logit(model), np.full(len(x), self.amplitude))
        return {"y": random.binomial(TRIALS, special.expit(centre + r)), "trials": TRIALS}


DESIGNS = {
    "A line that is right": Design(line, amplitude=0),
    "A line, 30 rows": Design(line),
    "A line, 6 rows": Design(line, np.linspace(0, 10, 6)),
    "A line, with a gap": Design(line, np.append(np.linspace(0, 2, 15), np.linspace(8, 10, 15))),
    "A line, four x repeated": Design(line, np.linspace(0, 10, 4).repeat(8)),
    "A line, with a discrepancy rougher than the kernel": Design(line, is_rough=True),
    "An exponential decay": Design(decay, amplitude=0.3),
    "A machine with friction, and an `envelope`": Design(proportional, np.linspace(0.2, 4, 31)),
    "A logistic curve, binomial counts": Design(logistic, np.linspace(0, 10, 15)),
}
COUNTS_SHARE = 4  # A design with counts gets this many times fewer runs, since each is slow.


def measure(design: Design, runs: int) -> list[str]:
    """Return the coverage of our interval and of the naive one, and the ratio of their widths."""
    truth = np.array(design.function.__defaults__)
    outcomes = []
    for seed in range(runs):
        rows = design.rows(np.random.default_rng(seed))
        table = tgp.fit(x=design.x, model=tgp.Curve(design.function), **rows).parameters
        half = 1.96 * table["naive_sd"]
        naive = (table["naive_estimate"] - truth).abs() < half
        ours = (table["lower"] < truth) & (truth < table["upper"])
        outcomes.append([ours, naive, (table["upper"] - table["lower"]) / (2 * half)])
    covered, naively_covered, ratios = np.array(outcomes, dtype=float).swapaxes(0, 1)
    return [
        span(covered.mean(axis=0), ".0%"),
        span(naively_covered.mean(axis=0), ".0%"),
        span(np.median(ratios, axis=0), ".1f"),
    ]


def main(runs: str = "100", *words: str) -> None:
    columns = ["Design", "Runs", "The interval covers", "The naive one covers", "Times as wide"]
    with Table("parameter_coverage", columns) as table:
        for name, design in DESIGNS.items():
            if all(word in name for word in words):
                size = (
                    math.ceil(int(runs) / COUNTS_SHARE)
                    if design.function is logistic
                    else int(runs)
                )
                table.add(name, size, *measure(design, size))


if __name__ == "__main__":
    main(*sys.argv[1:])
