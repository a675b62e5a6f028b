"""A right curve, fitted by default, where overdispersion, skew or censoring is declared.

python -m benchmarks.real_noise [runs [cases]]

The test for discrepancy needs no fit of the discrepancy, and so gets more runs. The runs take the
designs in turn, and each fit is checked on several held-out sets.
"""

import sys
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import tgp_widgets as tgp
from benchmarks.harness import Table
from tgp_widgets._types import Floats
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.checks.significance import discrepancy_test
from tgp_widgets.engine.fit import pose

Random = np.random.Generator
HELD_OUT, SETS, TRIALS = 40, 3, 30
TESTS_PER_RUN = 10
DECAY = tgp.Curve(lambda x, start, rate: start * np.exp(-rate * x), [10, 0.1])
FALL = tgp.Curve(lambda x, start, rate: special.expit(start - rate * x), [1, 0.1])
DESIGNS: dict[str, Callable[[Random], Floats]] = {
    "15 rows": lambda _: np.linspace(0, 10, 15),
    "48 rows": lambda random: random.uniform(0, 10, 48),
    "a gap": lambda random: np.append(random.uniform(0, 3, 15), random.uniform(7, 10, 15)),
    "5 x, repeated": lambda _: np.repeat(np.linspace(0, 10, 5), 8),
}
DRAWS: dict[str, Callable[[Floats, Random], Any]] = {
    "gaussian": lambda f, random: random.normal(f, 1.5),
    "lognormal": lambda f, random: f * random.lognormal(-0.125, 0.5, len(f)),
    "poisson": lambda f, random: random.poisson(f),
    "negative_binomial": lambda f, random: random.negative_binomial(3, 3 / (3 + f)),
    "beta_binomial": lambda f, random: random.binomial(TRIALS, random.beta(8 * f, 8 - 8 * f)),
}
# The likelihood and the limits, which censor about a third of the rows.
CASES = {
    "negative_binomial": ("negative_binomial", -np.inf, np.inf),
    "beta_binomial": ("beta_binomial", -np.inf, np.inf),
    "lognormal": ("lognormal", -np.inf, np.inf),
    "gaussian_left": ("gaussian", 5, np.inf),
    "lognormal_right": ("lognormal", -np.inf, 10),
    "poisson_both": ("poisson", 3, 15),
}
LABELS = {
    "negative_binomial": "Negative binomial, dispersion 3",
    "beta_binomial": "Beta-binomial",
    "lognormal": "Lognormal",
    "gaussian_left": "Gaussian, a third censored on the left",
    "lognormal_right": "Lognormal, a third censored on the right",
    "poisson_both": "Poisson, censored on both sides",
}
COLUMNS = [
    "The test rejects",
    "It finds a sine",
    "The check fails",
    "The band covers f",
    "The band covers y",
]


def truth(likelihood: str, x: Floats) -> Floats:
    is_chance = likelihood == "beta_binomial"
    return np.asarray(special.expit(2 - 0.5 * x) if is_chance else 20 * np.exp(-0.2 * x))


def simulate(case: str, x: Floats, random: Random, wave: float = 0) -> dict[str, Any]:
    likelihood, low, high = CASES[case]
    f, factor = truth(likelihood, x), np.exp(wave * np.sin(1.2 * x))
    f = f * factor / (1 - f + f * factor) if likelihood == "beta_binomial" else f * factor
    y = DRAWS[likelihood](f, random)
    found = {"x": x, "y": y.clip(low, high), "censored": 1 * (y >= high) - (y <= low)}
    return found | ({"trials": TRIALS} if likelihood == "beta_binomial" else {})


def _options(case: str) -> dict[str, Any]:
    likelihood = CASES[case][0]
    return {"likelihood": likelihood, "model": FALL if likelihood == "beta_binomial" else DECAY}


def _rejects(case: str, x: Floats, random: Random, wave: float) -> bool:
    given = Arguments().updated("fit", **simulate(case, x, random, wave), **_options(case))
    return discrepancy_test(pose(given).first, {}, []).p_value <= 0.05


def _fitted(case: str, x: Floats, random: Random) -> dict[str, float]:
    seed = int(random.integers(2**31))
    fit = tgp.fit(**simulate(case, x, random), **_options(case), seed=seed)
    sets = random.uniform(x.min(), x.max(), (SETS, HELD_OUT))
    passes = [fit.validate(**simulate(case, each, random)).status == "ok" for each in sets]
    new = sets.ravel()
    band, f = fit.predict(new), truth(CASES[case][0], new)
    y = DRAWS[CASES[case][0]](f, random) / (TRIALS if case == "beta_binomial" else 1)
    return {
        "The check fails": 1 - float(np.mean(passes)),
        "The band covers f": float(((band["lower"] <= f) & (f <= band["upper"])).mean()),
        "The band covers y": float(((band["y_lower"] <= y) & (y <= band["y_upper"])).mean()),
    }


def measure(case: str, runs: int) -> pd.Series:
    """Return the rate for each of `COLUMNS`."""
    random = np.random.default_rng(zlib.crc32(case.encode()))
    outcomes = []
    for run in range(TESTS_PER_RUN * runs):
        x = list(DESIGNS.values())[run % len(DESIGNS)](random)
        outcome: dict[str, float] = {"The test rejects": _rejects(case, x, random, 0)}
        if run < runs:
            outcome["It finds a sine"] = _rejects(case, x, random, 0.7)
            outcome |= _fitted(case, x, random)
        outcomes.append(outcome)
    return pd.DataFrame(outcomes).astype(float).mean()[COLUMNS]


def main(runs: str = "60", *cases: str) -> None:
    note = (
        f"The first column of rates has {TESTS_PER_RUN * int(runs)} runs, and the others {runs}. "
        f"Each fit is checked on {SETS} sets of {HELD_OUT} rows."
    )
    with Table("real_noise", ["Noise", *COLUMNS], note) as table:
        for case in cases or CASES:
            table.add(LABELS[case], *(f"{rate:.0%}" for rate in measure(case, int(runs))))


if __name__ == "__main__":
    main(*sys.argv[1:])
