"""Errors in x: the estimates beside odrpack's, and the rates under a right and a wrong curve.

python -m benchmarks.x_errors [runs]
"""

import sys
from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.harness import Table
from testbed.x_errors import CASES, beside_odrpack, right_curve_outcomes, wrong_curve_outcomes

DESIGNS = [(15, True), (100, True), (100, False)]  # rows, and whether y has error bars


def rates(name: str, outcomes: Callable[..., dict[str, float]], runs: int) -> None:
    columns = list(outcomes(CASES["A line"], 15, 0, True))
    note = f"{runs} runs for each row, with 40 held-out points."
    with Table(name, ["Curve", "Rows", "Noise in y", *columns], note) as table:
        for title, case in CASES.items():
            for size, has_bars in DESIGNS:
                each = pd.DataFrame([outcomes(case, size, seed, has_bars) for seed in range(runs)])
                shares = (f"{share:.0%}" for share in each.mean())
                table.add(title, size, "given" if has_bars else "estimated", *shares)


def main(runs: int) -> None:
    columns = ["Curve", "Estimates differ by, in standard errors", "Standard errors differ by"]
    with Table("x_errors_odrpack", columns, "The worst of 20 sets of 40 rows.") as table:
        for title, case in CASES.items():
            gap, share = np.max([beside_odrpack(case, case.rows(40, s)) for s in range(20)], axis=0)
            table.add(title, f"{gap:.3f}", f"{share:.1%}")
    rates("x_errors_right", right_curve_outcomes, runs)
    rates("x_errors_wrong", wrong_curve_outcomes, runs // 2)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
