"""Every likelihood crossed with groups, censoring, error bars and outputs, under a wrong curve.

Run `python -m benchmarks.wrong_curves [runs] [likelihoods]`.
"""

import sys

import pandas as pd

from benchmarks.harness import Table
from testbed.wrong_curves import CASES, FAMILIES

# Yes-or-no rows need 400 subjects here, whose fit takes minutes, so they run only when named.
USUAL = [name for name in FAMILIES if name != "bernoulli"]
COLUMNS = [
    "Likelihood",
    "Combinations",
    "Furthest from SciPy's estimate",
    "The band covers f",
    "The test rejects",
    "The headline says off",
]


def main(runs: str = "2", *likelihoods: str) -> None:
    with Table("wrong_curves", COLUMNS, f"Each combination has {runs} runs.") as table:
        for likelihood in likelihoods or USUAL:
            cases = [case for case in CASES.values() if case.likelihood == likelihood]
            # Each fit has a seed of its own, so that the combinations do not share their noise.
            results = pd.DataFrame(
                [vars(case.run(seed)) for seed, case in enumerate(cases * int(runs))]
            )
            shares = results[["coverage", "is_rejected", "says_off"]].mean()
            furthest = f"{results['distance'].max():.1%}"
            table.add(f"`{likelihood}`", len(cases), furthest, *(f"{s:.0%}" for s in shares))


if __name__ == "__main__":
    main(*sys.argv[1:])
