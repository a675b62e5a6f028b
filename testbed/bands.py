"""A line with a sine on it, and how often the 95% band of f holds that truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

import tgp_widgets as tgp
from tgp_widgets._types import Floats
from tgp_widgets.engine.result import solution_of

PROBES, TRIALS, EXPOSURE = 50, 20, 5
# The link, and about one noise SD on its scale.
LINKS: dict[str, tuple[Any, float]] = {
    "gaussian": (np.positive, 1.0),
    "binomial": (special.expit, (TRIALS * 0.23) ** -0.5),
    "poisson": (np.exp, EXPOSURE**-0.5),
}


@dataclass(frozen=True)
class Case:
    likelihood: str
    inputs: int
    rows: int
    size: float  # the height of a sine along the first input, in noise SDs
    model: str

    def simulate(self, random: np.random.Generator) -> tuple[dict[str, Any], Floats, Floats]:
        """The arguments of a fit, and f at some other x from the same distribution."""
        link, sd = LINKS[self.likelihood]
        x = random.uniform(size=(self.rows + PROBES, self.inputs))
        sine = np.sin(3 * np.pi * x[:, 0] + random.uniform(0, 2 * np.pi))
        f, truth = np.split(link(2 * x.mean(axis=1) - 1 + self.size * sd * sine), [self.rows])

        def line(x: Floats, a: float = -1, b: float = 2) -> Floats:
            return link(a + b * x.reshape(len(x), -1).mean(axis=1))

        given: dict[str, Any] = {
            "model": tgp.Curve(line, [-1, 2]) if self.model == "fitted" else line
        }
        if self.likelihood == "binomial":
            given |= {"y": random.binomial(TRIALS, f), "trials": TRIALS}
        elif self.likelihood == "poisson":
            given |= {"y": random.poisson(EXPOSURE * f), "exposure": EXPOSURE}
        else:
            given |= {"y": random.normal(f)}
        training, probes = np.split(x.squeeze(), [self.rows])
        return given | {"x": training}, probes, truth


def coverage(case: Case, runs: int, **options: Any) -> tuple[float, float, float]:
    """The share of the probes that are covered, its standard error, and the band's mean width."""
    random, found = np.random.default_rng(0), []
    for _ in range(runs):
        given, probes, truth = case.simulate(random)
        lower, upper = solution_of(tgp.fit(**given, **options)).posterior.marginals(probes).band
        found.append((np.mean((lower <= truth) & (truth <= upper)), np.mean(upper - lower)))
    covered, widths = np.transpose(found)
    return float(covered.mean()), float(covered.std() / np.sqrt(runs)), float(widths.mean())
