"""Our speed beside the peers', for the table of docs/performance.md.

python -m benchmarks.speed [words that the name of a race must contain]
"""

import sys
from functools import partial

import numpy as np

from benchmarks import multitask, peers, recipe, slow_cases
from benchmarks import workloads as ours
from benchmarks.harness import Table
from benchmarks.races import Contender, Measured, race
from tgp_widgets._text import number

MILLION = 1_000_000


def _at_2000(kernel: str) -> dict[str, dict[str, Contender]]:
    return {
        f"Update, 2,000 x, {kernel}": {
            "ours": partial(ours.update, 2_000, kernel),
            "scikit-learn (exact)": partial(peers.scikit_update, 2_000, kernel),
            "ExactGP": partial(peers.gpytorch_update, 2_000, kernel),
            "SGPR, 128 points": partial(peers.gpytorch_update, 2_000, kernel, 128),
        },
        f"Fit, 2,000 x, {kernel}": {
            "ours": partial(ours.fit, 2_000, kernel),
            "scikit-learn": partial(peers.scikit_fit, 2_000, kernel),
            "ExactGP": partial(peers.gpytorch_fit, 2_000, kernel),
            "SGPR, 128 points": partial(peers.gpytorch_fit, 2_000, kernel, 128),
        },
    }


# Ratios are to the first contender. Errors are against the one that is marked as exact.
RACES: dict[str, dict[str, Contender]] = {
    "Growth fit": {"ours": ours.growth_fit, "published recipe": recipe.growth_fit},
    "Risk fit": {"ours": ours.risk_fit, "published recipe": recipe.risk_fit},
    **_at_2000("rbf"),
    **_at_2000("matern52"),
    "Update by rows, rbf": {
        "ours, 10,000": partial(ours.update, 10_000),
        "ours, 1,000,000": partial(ours.update, MILLION),
    },
    "Update by rows, matern32": {
        "ours, 10,000": partial(ours.update, 10_000, "matern32"),
        "ours, 1,000,000": partial(ours.update, MILLION, "matern32"),
    },
    "Update, 1,000,000 rows, matern32": {
        "ours": partial(ours.update, MILLION, "matern32"),
        "celerite2 (exact)": partial(peers.celerite_update, MILLION),
        "celerite2, mean only": partial(peers.celerite_update, MILLION, False),
    },
    "Update, 100,000 rows": {
        f"ours, {kind}": partial(ours.update, 100_000, "rbf", kind)
        for kind in ("gaussian", "exp", "binomial")
    },
    "Update, small": {
        "ours, gaussian, 600 rows": partial(ours.update, 600),
        "ours, 325 choices": partial(ours.update, 325, "rbf", "choices"),
    },
    "Update, 5 outputs at 2,000 x": {
        "ours": partial(multitask.our_update, 2_000),
        "multitask ExactGP (exact)": partial(multitask.gpytorch_update, 2_000),
    },
    "Fit by rows": {f"ours, {size:,}": partial(ours.fit, size) for size in (100_000, MILLION)},
    "Fit by groups": {f"ours, {size}": partial(ours.cohort_fit, size) for size in (10, 100)},
    # The first is no work of ours, so the ratios can be compared from one version to the next.
    "Slow cases": {
        "scikit-learn, update on 2,000 x": partial(peers.scikit_update, 2_000, "rbf"),
        "repair that adds a periodic term": slow_cases.seasonal_repair,
        "5,000 zero counts, rbf": partial(slow_cases.zero_counts, 5_000, "rbf"),
        "5,000 zero counts, rbf, with a check": partial(slow_cases.zero_counts, 5_000, "rbf", True),
        "2,000 zero counts, matern32": partial(slow_cases.zero_counts, 2_000, "matern32"),
        "fine detail, rbf": partial(slow_cases.fine_detail, "rbf"),
        "fine detail, matern32": partial(slow_cases.fine_detail, "matern32"),
    },
}


def _error(found: Measured, exact: Measured | None) -> str:
    if "evidence" in found.result:
        return f"evidence {found.result['evidence']:.3f}"
    if exact is None or exact is found or "sd" not in found.result:
        return ""
    own, true = found.result, exact.result
    mean = np.max(np.abs(own["mean"] - true["mean"]) / true["sd"])
    sd, chi2 = np.max(np.abs(own["sd"] / true["sd"] - 1)), abs(own["chi2"] / true["chi2"] - 1)
    return f"mean {mean:.2%} of SD, SD {sd:.2%}, χ² {chi2:.3%}"


def main(words: list[str]) -> None:
    columns = ["Work", "Who", "Time, ms", "Peak, MB", "Time ratio", "Error, or evidence reached"]
    with Table("speed", columns, "Each time is the median of up to 25 rounds.") as table:
        for work, contenders in RACES.items():
            if words and not any(word in work for word in words):
                continue
            results = race(contenders)
            first = next(iter(results.values()))
            exact = next((found for name, found in results.items() if "(exact)" in name), None)
            for name, found in results.items():
                table.add(
                    work if found is first else "",
                    name,
                    f"{1e3 * found.seconds:,.1f}",
                    f"{found.megabytes:,.0f}",
                    number(found.seconds / first.seconds),
                    _error(found, exact),
                )


if __name__ == "__main__":
    main(sys.argv[1:])
