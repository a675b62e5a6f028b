"""How often the intervals of `derive`, `integral` and `invert` hold the truth.

python -m benchmarks.quantities [runs] [words of the designs]

Every hyperparameter is left to the fit. The truth of `derive` is the half-life that the data were
drawn with, so it is measured only where there is one, as for the parameters themselves.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import tgp_widgets as tgp
from benchmarks.harness import Table
from tgp_widgets._types import Floats

FINE = np.linspace(0, 8, 401)
START, RATE, NOISE = 5.0, 0.35, 0.1
DECAY = START * np.exp(-RATE * FINE)
EXPOSURE, GROUPS, REPLICATES = 40, 8, 3

Truth = Callable[[np.random.Generator], Floats]  # f on the fine grid


def with_a_draw(random: np.random.Generator) -> Floats:
    """Return the decay plus a draw from a Gaussian process, which is twice the noise."""
    sizes, vectors = np.linalg.eigh(np.exp(-((np.subtract.outer(FINE, FINE) / 1.5) ** 2) / 2))
    r = vectors @ (np.sqrt(sizes.clip(0)) * random.standard_normal(len(FINE)))
    return np.asarray(DECAY + 2 * NOISE * r)


def two_phases(random: np.random.Generator) -> Floats:
    return 3 * np.exp(-1.5 * FINE) + 2.5 * np.exp(-0.2 * FINE)


@dataclass(frozen=True)
class Design:
    truth: Truth
    model: str = "a*exp(-k*x)"
    rows: int = 30
    kind: str = "gaussian"
    has_half_life: bool = False

    def readings(self, f: Floats, group: Any, random: np.random.Generator) -> Floats:
        if self.kind == "counts":
            return random.poisson(EXPOSURE * f).astype(float)
        offsets = random.normal(0, NOISE, GROUPS)[group] if self.kind == "groups" else 0
        return np.asarray(random.normal(f + offsets, NOISE))

    def fit(self, f: Floats, random: np.random.Generator) -> tgp.Fit:
        groups = GROUPS if self.kind == "groups" else 1
        x = np.tile(np.linspace(0, 8, self.rows // groups), groups)
        group = np.arange(groups).repeat(self.rows // groups)
        y = self.readings(np.interp(x, FINE, f), group, random)
        options: dict[str, Any] = {
            "counts": {"likelihood": "poisson", "exposure": EXPOSURE},
            "groups": {"groups": group},
        }.get(self.kind, {})  # type: ignore[assignment]
        return tgp.fit(x=x, y=y, model=self.model, **options)


DESIGNS = {
    "The model": Design(lambda random: DECAY, has_half_life=True),
    "The model, plus a draw from a Gaussian process": Design(with_a_draw, has_half_life=True),
    "Two decays": Design(two_phases),
    "Two decays, fitted by a line": Design(two_phases, "a + b*x"),
    "Two decays, on 10 rows": Design(two_phases, rows=10),
    "Two decays, as Poisson counts": Design(two_phases, kind="counts"),
    "Two decays, in 8 groups of 8 rows": Design(two_phases, rows=64, kind="groups"),
}


def _holds(table: pd.DataFrame, truth: Any) -> bool:
    return bool(((table["lower"] <= truth) & (truth <= table["upper"])).any())


def one_run(design: Design, seed: int) -> dict[str, float]:
    """Return whether each interval covers. `invert` is asked for the f of a random x."""
    random = np.random.default_rng(seed)
    f = design.truth(random)
    fit = design.fit(f, random)
    covers = {"derive": np.nan}
    if design.has_half_life:
        covers["derive"] = _holds(fit.derive(t="log(2)/k"), np.log(2) / RATE)
    covers["integral"] = _holds(fit.integral(0, 8).to_frame().T, np.trapezoid(f, FINE))
    part = slice(25, 151)
    area = fit.integral(*FINE[part][[0, -1]]).to_frame().T
    covers["integral, of a third"] = _holds(area, np.trapezoid(f[part], FINE[part]))
    x = random.uniform(0.2, 6)
    level = np.interp(x, FINE, f)
    covers["invert"] = _holds(fit.invert(level), x)
    readings = design.readings(np.full(REPLICATES, level), 0, random)
    mean = readings.mean() / (EXPOSURE if design.kind == "counts" else 1)
    covers[f"invert, of {REPLICATES} readings"] = _holds(fit.invert(mean, REPLICATES), x)
    return covers


def main(runs: str = "100", *words: str) -> None:
    columns = ["The truth", "`derive`", "`integral`", "Of a third", "`invert`", "Of 3 readings"]
    with Table("quantities", columns, f"Each row has {runs} runs.") as table:
        for name, design in DESIGNS.items():
            if all(word in name for word in words):
                shares = pd.DataFrame([one_run(design, seed) for seed in range(int(runs))]).mean()
                table.add(name, *("" if np.isnan(share) else f"{share:.0%}" for share in shares))


if __name__ == "__main__":
    main(*sys.argv[1:])
