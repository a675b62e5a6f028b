"""How often the 95% interval of a parameter holds its true value.

python -m benchmarks.parameter_coverage [design ...]

r is a draw from a Gaussian process, and every hyperparameter is left to the fit.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

import tgp_widgets as tgp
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
    runs: int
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
    "line": Design(line, 300),
    "decay": Design(decay, 150, amplitude=0.3),
    "binomial": Design(logistic, 60, np.linspace(0, 10, 15)),
    "right": Design(line, 100, amplitude=0),
    "few": Design(line, 100, np.linspace(0, 10, 6)),
    "gap": Design(line, 100, np.append(np.linspace(0, 2, 15), np.linspace(8, 10, 15))),
    "repeats": Design(line, 100, np.linspace(0, 10, 4).repeat(8)),
    "rough": Design(line, 100, is_rough=True),
    "machine": Design(proportional, 100, np.linspace(0.2, 4, 31)),
}


def measure(name: str, design: Design) -> None:
    truth, found, noted = np.array(design.function.__defaults__), [], 0
    for seed in range(design.runs):
        rows = design.rows(np.random.default_rng(seed))
        table = tgp.fit(x=design.x, model=tgp.Curve(design.function), **rows).parameters
        half = 1.96 * table["naive_sd"]
        naive = (table["naive_estimate"] - truth).abs() < half
        honest = (table["lower"] < truth) & (truth < table["upper"])
        found.append([honest, naive, (table["upper"] - table["lower"]) / (2 * half)])
        noted += bool(table.attrs["notes"])
    each = np.array(found, dtype=float)
    shares, wider = each.mean(axis=0), np.median(each[:, 2], axis=0)
    for index, parameter in enumerate(table.index):
        print(
            f"{name}, {design.runs} runs, {parameter}: covers {shares[0, index]:.1%}, naive "
            f"{shares[1, index]:.1%}; {wider[index]:.1f} times as wide; {noted} with a note",
            flush=True,
        )


if __name__ == "__main__":
    for chosen in sys.argv[1:] or DESIGNS:
        measure(chosen, DESIGNS[chosen])
