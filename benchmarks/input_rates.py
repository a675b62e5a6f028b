"""False alarms, power and coverage with log and categorical inputs, under the default settings.

python -m benchmarks.input_rates [runs]
"""

import itertools
import sys
from typing import Any

import numpy as np
import pandas as pd

import tgp_widgets as tgp
from benchmarks.harness import Table
from tgp_widgets._types import Floats

NOISE = 0.2
DOSES = np.append(0, np.geomspace(0.01, 100, 7))


def _table(repeats: int, **levels: Any) -> pd.DataFrame:
    return pd.DataFrame(list(itertools.product(*levels.values())) * repeats, columns=list(levels))


def _saturating(x: Any, top: float, half: float) -> Floats:
    return np.asarray(top * x / (half + x))


def _line(x: pd.DataFrame, start: float, slope: float) -> Floats:
    return np.asarray(start + slope * x["t"])


def _constant(x: pd.DataFrame, level: float) -> Floats:
    return np.full(len(x), level)


def designs() -> dict[str, tuple[pd.DataFrame, Floats, Floats, dict[str, Any]]]:
    """The inputs, the model's true values, a discrepancy, and the arguments of the fit."""
    doses, mixed = _table(3, dose=DOSES), _table(1, t=np.linspace(0, 10, 8), soil="abcd")
    cells = _table(3, soil="abcd", seed="xyz")
    return {
        "8 doses with a zero, 24 rows": (
            doses,
            _saturating(doses["dose"], 4, 2),
            0.7 * np.exp(-((np.log10(doses["dose"] + 1e-4) + 1.3) ** 2)).to_numpy(),
            {"x": "dose", "x_scale": "log", "model": tgp.Curve(_saturating, [3, 1], (0, np.inf))},
        ),
        "A number and 4 levels, 32 rows": (
            mixed,
            _line(mixed, 1, 0.3),
            0.5 * (mixed["soil"] == "b").to_numpy(),
            {"x": ["t", "soil"], "model": tgp.Curve(_line, [0, 1])},
        ),
        "4 × 3 levels, 36 rows": (
            cells,
            _constant(cells, 1),
            0.5 * (cells["soil"] == "b").to_numpy(),
            {"x": ["soil", "seed"], "model": tgp.Curve(_constant, [0])},
        ),
    }


def outcomes(x: pd.DataFrame, truth: Floats, options: dict[str, Any], seed: int) -> list[float]:
    """Whether the test rejects, a region is marked and the check fails; and the coverage."""
    training, held_out = np.random.default_rng(seed).normal(truth, NOISE, (2, len(x)))
    fit = tgp.fit(x.assign(y=training), y="y", **options)
    band = fit.predict(x)
    return [
        fit.test_discrepancy().p_value <= 0.05,
        len(fit.regions()) > 0,
        fit.validate(x.assign(y=held_out)).status != "ok",
        float(((band["lower"] <= truth) & (truth <= band["upper"])).mean()),
    ]


def main(runs: int) -> None:
    columns = ["Design", "Model", "The test rejects", "A region is marked", "The check fails"]
    with Table(
        "input_rates", [*columns, "The band covers f"], f"Each row has {runs} runs."
    ) as table:
        for name, (x, model, discrepancy, options) in designs().items():
            for case, truth in (("right", model), ("wrong", model + discrepancy)):
                rates = np.mean([outcomes(x, truth, options, seed) for seed in range(runs)], axis=0)
                table.add(name, case, *(f"{rate:.0%}" for rate in rates))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
