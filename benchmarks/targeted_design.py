"""How many evaluations a targeted design takes, beside random search and BoTorch.

python -m benchmarks.targeted_design [runs] [cases]

The cases are those of CASES. Nothing is known beforehand: the model is zero, and the noise is
estimated. A seed gives every case the same first eight runs.
"""

import functools
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

import tgp_widgets as tgp
from benchmarks.harness import Table
from testbed import design_problem as problem
from testbed.design_problem import BATCH, INPUTS, OUTPUTS, STARTS, TARGET, measure, random_runs
from tgp_widgets._types import Floats

TOLERANCE = 0.05
MOST = 120  # evaluations, after which a search is given up
RANDOM_SIZES = (40, 80, 120, 160)
# On the flank of v1's highest peak.
HARD_TARGET = tuple(problem.response(np.array([[0.1, 1.45]]))[0])


@dataclass(frozen=True)
class Result:
    status: str
    evaluations: int
    is_true: bool  # whether the setting that it recommends is truly within the tolerance


def _is_within(x: Any, target: Any) -> bool:
    return bool(np.abs(problem.response(np.atleast_2d(x)) - target).max() <= TOLERANCE)


def _design(runs: pd.DataFrame, target: Any, repair: bool = True) -> tgp.TargetedDesign:
    return tgp.TargetedDesign(
        runs,
        x=INPUTS,
        y=OUTPUTS,
        model=lambda x: 0,
        domain=problem.DOMAIN,
        target=target,
        tolerance=[TOLERANCE] * 2,
        repair=repair,
    )


def targeted(random: np.random.Generator, target: Any = TARGET, repair: bool = True) -> Result:
    design = _design(random_runs(STARTS, random), target, repair)
    while design.status == "searching" and len(design.runs) < MOST:
        design.tell(measure(design.ask(BATCH), random))
    return Result(design.status, len(design.runs), _is_within(design.best, target))


def at_random(random: np.random.Generator) -> Result:
    """The same fit and the same rule for stopping, which is tried at a few sizes only."""
    runs = pd.concat([random_runs(STARTS, random), random_runs(RANDOM_SIZES[-1] - STARTS, random)])
    for size in RANDOM_SIZES:
        if (design := _design(runs[:size], TARGET)).status == "found":
            break
    return Result(design.status, size, _is_within(design.best, TARGET))


def _expected_improvement(x: Floats, y: Floats) -> Floats:
    """BoTorch's defaults: a GP of the distance, and the log of its noisy expected improvement."""
    from botorch.acquisition.logei import qLogNoisyExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from gpytorch.mlls import ExactMarginalLogLikelihood

    unit, closeness = torch.tensor((x + 3) / 6), -torch.tensor(y - TARGET).norm(dim=1, keepdim=True)
    model = SingleTaskGP(unit, closeness)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    bounds = torch.tensor([[0.0, 0.0], [1.0, 1.0]], dtype=torch.float64)
    found, _ = optimize_acqf(
        qLogNoisyExpectedImprovement(model, unit), bounds, BATCH, num_restarts=10, raw_samples=256
    )
    return 6 * found.numpy() - 3


def botorch(random: np.random.Generator, most: int = 60) -> Result:
    """It has no rule for stopping, so it is stopped as soon as any probe is truly within."""
    torch.manual_seed(int(random.spawn(1)[0].integers(2**31)))
    runs = random_runs(STARTS, random)
    is_hit = False
    while len(runs) < most and not is_hit:
        with warnings.catch_warnings(action="ignore"):
            x = _expected_improvement(runs[INPUTS].to_numpy(), runs[OUTPUTS].to_numpy())
        runs = pd.concat([runs, measure(pd.DataFrame(x, columns=INPUTS), random)])
        is_hit = any(_is_within(each, TARGET) for each in x)
    return Result("found" if is_hit else "searching", len(runs), is_hit)


CASES: dict[str, Callable[[np.random.Generator], Result]] = {
    "reachable": targeted,
    "unchecked": functools.partial(targeted, repair=False),
    "hard": functools.partial(targeted, target=HARD_TARGET),
    "unreachable": functools.partial(targeted, target=problem.OUT_OF_REACH),
    "random": at_random,
    "botorch": botorch,
}


def main(runs: str = "20", *cases: str) -> None:
    columns = ["Search", "How it ends", "Found, and truly within", "Median evaluations", "Most"]
    with Table("targeted_design", columns, f"Each row has {runs} runs.") as table:
        for case in cases or CASES:
            seeds = range(1_000, 1_000 + int(runs))
            results = pd.DataFrame([CASES[case](np.random.default_rng(seed)) for seed in seeds])
            endings = results["status"].value_counts()
            ends = ", ".join(f"{count} {status}" for status, count in endings.items())
            is_true = results.loc[results["status"] == "found", "is_true"]
            used = results["evaluations"]
            table.add(f"`{case}`", ends, is_true.sum(), f"{used.median():.0f}", used.max())


if __name__ == "__main__":
    main(*sys.argv[1:])
