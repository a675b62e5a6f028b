"""Error rates with `groups` and `noise_cov`, on simulated data.

Run `python -m benchmarks.tied_rates [runs] [words of the designs]`. The test for discrepancy gets
more runs, since it needs no search.
"""

import sys

import numpy as np

from benchmarks.harness import Table
from testbed.correlated_rows import DESIGNS, Design

TESTS_PER_RUN = 4


def rejections(design: Design, is_wrong: bool, runs: int) -> str:
    """Return how often the test for discrepancy rejects at 5%."""
    tables = (design.rows(np.random.default_rng(seed), is_wrong) for seed in range(runs))
    tests = (design.fit(data, True).test_discrepancy() for data in tables)
    return f"{np.mean([test.p_value <= 0.05 for test in tests]):.0%}"


def default_fits(design: Design, runs: int) -> list[str]:
    """Return the band's coverage of f and the check's failures. Every second run has the sine."""
    covered, failed = [], []
    for seed in range(runs):
        random = np.random.default_rng([1, seed])
        is_wrong = bool(seed % 2)
        data = design.rows(random, is_wrong)
        fit = design.fit(data)
        x = np.linspace(data.x.min(), data.x.max(), 40)
        band, truth = fit.predict(x), design.f(x, is_wrong)
        covered.append(np.mean((band.lower <= truth) & (truth <= band.upper)))
        if not is_wrong:
            failed.append(fit.validate(**design.held_out(random)).status not in ("ok", "too_few"))
    error = np.std(covered) / np.sqrt(runs)
    return [f"{100 * np.mean(covered):.0f} ± {error:.0%}", f"{sum(failed)} of {len(failed)}"]


def main(runs: str = "40", *words: str) -> None:
    fits, tests = int(runs), TESTS_PER_RUN * int(runs)
    columns = ["Design", "A right model is rejected", "A sine is found", "The band covers f"]
    note = (
        f"The first column of rates has {tests} runs, and the next two have {fits}; "
        "± is a standard error."
    )
    with Table("tied_rates", [*columns, "The check fails"], note) as table:
        for name, design in DESIGNS.items():
            if not words or any(word in name for word in words):
                rates = rejections(design, False, tests), rejections(design, True, fits)
                table.add(name, *rates, *default_fits(design, fits))


if __name__ == "__main__":
    main(*sys.argv[1:])
