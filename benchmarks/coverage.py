"""How often the 95% band of f holds the truth, with no options.

python -m benchmarks.coverage [runs] [words that a case must have]
"""

import itertools
import sys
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

    def __str__(self) -> str:
        return " | ".join(map(str, vars(self).values()))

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


_EVERY = list(itertools.product((15, 40, 200), (0, 0.4, 2), ("given", "fitted")))
# The costlier blocks take a part of those, with the faint discrepancy that is hardest to cover.
CASES = [
    *(Case("gaussian", 1, *each) for each in _EVERY),
    *(Case("gaussian", 1, rows, size, "fitted") for rows, size in ((1000, 0.2), (2000, 2))),
    Case("binomial", 1, 15, 2, "given"),
    Case("binomial", 1, 40, 0.4, "given"),
    Case("binomial", 1, 40, 0, "fitted"),
    Case("binomial", 1, 200, 0.4, "fitted"),
    Case("poisson", 1, 15, 0.4, "fitted"),
    Case("poisson", 1, 15, 0, "given"),
    Case("poisson", 1, 40, 2, "fitted"),
    Case("poisson", 1, 200, 0.4, "given"),
    Case("gaussian", 3, 15, 2, "fitted"),
    Case("gaussian", 3, 40, 0.4, "given"),
    Case("gaussian", 3, 40, 0, "fitted"),
    Case("gaussian", 3, 200, 0.4, "given"),
    Case("binomial", 3, 15, 0.4, "given"),
    Case("poisson", 3, 40, 2, "fitted"),
]


def coverage(case: Case, runs: int, **options: Any) -> tuple[float, float, float]:
    """The share of the probes that are covered, its standard error, and the band's mean width."""
    random, found = np.random.default_rng(0), []
    for _ in range(runs):
        given, probes, truth = case.simulate(random)
        lower, upper = solution_of(tgp.fit(**given, **options)).posterior.marginals(probes).band
        found.append((np.mean((lower <= truth) & (truth <= upper)), np.mean(upper - lower)))
    covered, widths = np.transpose(found)
    return float(covered.mean()), float(covered.std() / np.sqrt(runs)), float(widths.mean())


def main(runs: int, words: str) -> None:
    print("| Data | Inputs | Rows | Sine | M | Covered | Plug-in | Width / plug-in's |")
    print("|---" * 8 + "|")
    for case in (case for case in CASES if words in str(case)):
        covered, error, width = coverage(case, runs)
        compared = " | "
        if (case.likelihood, case.inputs) == ("gaussian", 1):
            plain, _, narrow = coverage(case, runs, hyperparameters="optimize")
            compared = f"{plain:.1%} | {width / narrow:.2f}"
        print(f"| {case} | {100 * covered:.1f} ± {100 * error:.1f}% | {compared} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 300, " ".join(sys.argv[2:]))
