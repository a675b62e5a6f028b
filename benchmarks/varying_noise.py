"""Held-out 95% coverage in each quarter of the age range, for the Dutch boys with JPPS.

python -m benchmarks.varying_noise path/to/dutch_boys.csv
"""

import sys

import numpy as np
import pandas as pd

import tgp_widgets as tgp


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
    for noise_sd in (None, "varying"):
        found = coverage_by_quarter(boys, noise_sd, 5)
        print(
            noise_sd or "constant",
            *(f"{ages}: {np.round(100 * share, 1)}%" for ages, share in found.items()),
        )


if __name__ == "__main__":
    main(sys.argv[1])
