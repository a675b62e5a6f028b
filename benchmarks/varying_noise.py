"""Held-out 95% coverage in each quarter of the age range, for the Dutch boys with JPPS.

python -m benchmarks.varying_noise path/to/dutch_boys.csv
"""

import sys

import pandas as pd

import tgp_widgets as tgp
from benchmarks.harness import Table

FOLDS = 5


def coverage_by_quarter(boys: pd.DataFrame, noise_sd: str | None, folds: int) -> pd.Series:
    """Every boy is held out once, and all is estimated again without his fold."""
    fit = tgp.fit(
        boys,
        x="age",
        y="height",
        model=tgp.models.jpps,
        noise_sd=noise_sd,
        hyperparameters="optimize",
    )
    covered = fit.cross_validate(folds).table["covered"]
    return covered.groupby(pd.cut(boys["age"], 4), observed=True).mean()


def main(path: str) -> None:
    boys = pd.read_csv(path)
    rows = {
        "Constant": coverage_by_quarter(boys, None, FOLDS),
        '`"varying"`': coverage_by_quarter(boys, "varying", FOLDS),
    }
    ages = [f"Ages up to {quarter.right:.1f}" for quarter in rows["Constant"].index]
    note = f"Each of {len(boys):,} boys is held out once, in {FOLDS} folds."
    with Table("varying_noise", ["Noise", *ages], note) as table:
        for name, shares in rows.items():
            table.add(name, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    main(sys.argv[1])
