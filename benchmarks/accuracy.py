"""The approximations against exact inference, where they are most likely to fail.

python -m benchmarks.accuracy
"""

import itertools

from benchmarks.harness import Table
from testbed.approximations import SIZE, errors

KERNELS = ("rbf", "matern52", "matern32", "matern12")


def main() -> None:
    columns = ["Layout", "Kernel", "Approximated", "Mean, % of SD", "SD, %", "χ², %"]
    with Table("accuracy", columns, "Each case is one data set.") as table:
        for layout, kernel in itertools.product(("uniform", "clustered", "plane"), KERNELS):
            lengthscales = (2, 0.5, 0.1) if layout == "plane" else (1, 0.2, 0.05, 0.01)
            cases = [
                errors(kernel, lengthscale, noise, layout)
                for lengthscale, noise in itertools.product(lengthscales, (3, 0.3, 0.03, 0.003))
            ]
            worst = [max(case[name] for case in cases) for name in ("mean", "sd", "chi2")]
            share = f"{sum(case['points'] < SIZE for case in cases)} of {len(cases)}"
            table.add(layout, f"`{kernel}`", share, *(f"{100 * error:.2f}" for error in worst))


if __name__ == "__main__":
    main()
