"""How often `test_discrepancy` rejects at 5%, and what the headline of a default fit says.

python -m benchmarks.discrepancy_rates [runs] [words that a case must have]
"""

import sys

import numpy as np

import tgp_widgets as tgp
from benchmarks.harness import Table
from testbed.discrepancies import CASES, rejection_rate
from tgp_widgets.engine.result import solution_of

LINES = [name for name in CASES if name.startswith(("Right line", "Line"))]


def default_rates(name: str, runs: int) -> list[float]:
    """Return how often the test rejects, the headline says off, and a stretch is marked."""
    random = np.random.default_rng(0)
    outcomes = []
    for run in range(runs):
        fit = tgp.fit(**CASES[name](random), seed=run)
        solution = solution_of(fit)
        is_rejected = fit.test_discrepancy().p_value <= 0.05
        outcomes.append([is_rejected, solution.where.status == "off", bool(solution.regions)])
    return np.mean(outcomes, axis=0).tolist()


def main(runs: str = "200", *words: str) -> None:
    names = [name for name in CASES if all(word in name for word in words)]
    note = f"Each row has {runs} runs."
    columns = ["Case", "The test rejects", "The headline says off", "A stretch is marked"]
    with Table("discrepancy_rates", columns, note) as table:
        for name in names:
            if name in LINES:
                table.add(name, *(f"{rate:.1%}" for rate in default_rates(name, int(runs))))
    # These fits cost more, and the test needs none of their search.
    with Table("discrepancy_test", ["Case", "The test rejects"], note) as table:
        for name in names:
            if name not in LINES:
                table.add(name, f"{rejection_rate(name, int(runs)):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
