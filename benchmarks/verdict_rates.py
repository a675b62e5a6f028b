"""The held-out check's false alarms and power under each likelihood, for a default fit.

python -m benchmarks.verdict_rates [runs [likelihoods]]

The discrepancy is drawn from the prior. `benchmarks.rough_functions` has Gaussian noise.
"""

import sys

import numpy as np

import tgp_widgets as tgp
from benchmarks.harness import Table
from testbed.likelihood_draws import CHANGES, TRAINING, simulate

ROWS, HELD_OUT = 40, 80
LIKELIHOODS = ("student_t", "gamma", "poisson", "binomial")


def failures(likelihood: str, seed: int) -> list[bool]:
    """Return whether the check fails on rows like the training rows, and on changed ones."""
    # One seed gives both tables the same x and the same discrepancy.
    same, options = simulate(likelihood, False, np.random.default_rng(seed))
    changed, _ = simulate(likelihood, True, np.random.default_rng(seed))
    # Only the likelihood's name is given, so that its own parameters are estimated too.
    options |= {"likelihood": likelihood, "noise_sd": None}
    fit = tgp.fit(same[:ROWS], y="y", seed=seed, **options)
    return [fit.validate(table[TRAINING:][:HELD_OUT]).status != "ok" for table in (same, changed)]


def main(runs: str = "100", *likelihoods: str) -> None:
    columns = ["Likelihood", "The check fails", "A change to the held-out rows", "It then fails"]
    with Table("verdict_rates", columns, f"Each row has {runs} runs.") as table:
        for name in likelihoods or LIKELIHOODS:
            alarms, power = np.mean([failures(name, seed) for seed in range(int(runs))], axis=0)
            table.add(f"`{name}`", f"{alarms:.0%}", CHANGES[name], f"{power:.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
