"""How often the 95% band of f holds the truth, with no options.

python -m benchmarks.coverage [runs] [likelihoods]
"""

import itertools
import sys

from benchmarks.harness import Table
from testbed.bands import Case, coverage

# The costlier fits take fewer cases, mostly with the faint discrepancy that is hardest to cover.
CASES = [
    *(
        Case("gaussian", 1, rows, size, "fitted")
        for rows, size in itertools.product((15, 40, 200), (0, 0.4, 2))
    ),
    Case("gaussian", 1, 1000, 0.2, "fitted"),
    Case("gaussian", 1, 15, 2, "given"),
    Case("gaussian", 1, 40, 0.4, "given"),
    Case("gaussian", 3, 15, 2, "fitted"),
    Case("gaussian", 3, 40, 0.4, "given"),
    Case("binomial", 1, 15, 2, "given"),
    Case("binomial", 1, 200, 0.4, "fitted"),
    Case("poisson", 1, 15, 0.4, "fitted"),
    Case("poisson", 1, 40, 2, "fitted"),
]


def main(runs: str = "100", *likelihoods: str) -> None:
    columns = ["Noise", "Inputs", "Rows", "Sine", "Line", "The band covers", 'With `"optimize"`']
    note = f"Each row has {runs} runs, and ± is a standard error."
    with Table("coverage", columns, note) as table:
        for case in CASES:
            if likelihoods and case.likelihood not in likelihoods:
                continue
            covered, error, _ = coverage(case, int(runs))
            optimized = ""
            if (case.likelihood, case.inputs) == ("gaussian", 1):
                optimized = f"{coverage(case, int(runs), hyperparameters='optimize')[0]:.0%}"
            table.add(*vars(case).values(), f"{100 * covered:.1f} ± {100 * error:.1f}%", optimized)


if __name__ == "__main__":
    main(*sys.argv[1:])
