"""`Fit.suggest`: the measurements that would teach the most."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from tgp_widgets._text import choice
from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.columns import with_units
from tgp_widgets.engine.arguments.reader import Reader
from tgp_widgets.engine.numerics.tensors import tensor
from tgp_widgets.engine.planning.candidates import candidates, domain_points
from tgp_widgets.engine.planning.forecasts import (
    covariance_of_f,
    covariance_with_parameters,
    noise_variance,
)
from tgp_widgets.engine.planning.greedy import (
    Criterion,
    Forecast,
    fall_in_log_determinant,
    fall_in_trace,
    pick_greedily,
)
from tgp_widgets.engine.posterior.mixture import Posterior
from tgp_widgets.engine.posterior.slices import is_defined
from tgp_widgets.engine.problem.record import Problem

GOALS: dict[str, Criterion] = {"discrepancy": fall_in_trace, "parameters": fall_in_log_determinant}
MAX_SUGGESTED = 100
MAX_AMONG = 2_000  # cells
CANDIDATES, DOMAIN_POINTS = 540, 400

Offered = tuple[Floats, Mapping[str, Floats]]  # x, and the per-row quantities there


@dataclass(frozen=True, eq=False)
class Suggestions:
    goal: str
    x: Floats
    gains: Floats
    before: float  # the trace of the goal's covariance: for "discrepancy", the mean variance of f

    @classmethod
    def of(cls, forecast: Forecast, x: Floats, goal: str, size: int) -> "Suggestions":
        picks, gains = pick_greedily(forecast, GOALS[goal], size)
        return cls(goal, x[picks], gains, float(forecast.goal.trace()))

    def table(self, axis: Axis) -> pd.DataFrame:
        names = ["x.gain" if part.name == "gain" else part.name for part in axis.parts]
        columns = dict(zip(names, axis.columns(self.x), strict=True))
        units = [part.x_unit if part.kind == "numbers" else None for part in axis.parts]
        return with_units(pd.DataFrame(columns | {"gain": self.gains}), [*units, None])


def read_count(n: Any, most: int) -> int:
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or not 1 <= n <= most:
        raise ValueError(f"n must be a whole number from 1 to {most}, not {n!r}.")
    return int(n)


def read_goal(goal: Any, problem: Problem) -> str:
    goal = choice("goal", goal, GOALS)
    if not problem.design.observes_f:
        raise ValueError(
            "suggest picks an x at which to observe f, and a component's rows have no one x. "
            "fit.plot() shows where the band is widest."
        )
    if goal == "parameters" and problem.jacobian is None:
        raise ValueError(
            "goal='parameters' needs a model whose parameters were fitted: give a tgp.Curve. For "
            "a fixed model, use goal='discrepancy'."
        )
    return goal


def read_among(among: Any, reader: Reader, most: int = MAX_AMONG) -> Offered | None:
    if among is None:
        return None
    try:
        x, per_row, _ = reader.inputs(among)
    except ValueError as error:
        raise ValueError(f"among: {error}") from None
    if len(x) > most:
        raise ValueError(f"among has {len(x):,} rows; the limit is {most:,}. Take a sample.")
    return x, per_row


def suggest(posterior: Posterior, n: Any, goal: Any, among: Offered | None = None) -> Suggestions:
    problem = posterior.problem
    size, goal = read_count(n, MAX_SUGGESTED), read_goal(goal, problem)
    if among is None:
        x = candidates(posterior, CANDIDATES)
        among = x[is_defined(problem, x)], {}
    x, per_row = among
    if goal == "parameters":
        covariance = covariance_with_parameters(posterior, x)
        if len(covariance) == len(x):
            raise ValueError("No parameter of this curve moves it, so none can be learnt.")
    else:
        points, weights = domain_points(posterior, DOMAIN_POINTS)
        scale = tensor(np.append(np.ones(len(x)), np.sqrt(weights)))
        covariance = covariance_of_f(posterior, np.concatenate([x, points]))
        covariance *= torch.outer(scale, scale)
    noise = tensor(noise_variance(posterior, x, per_row))[:, None]
    return Suggestions.of(Forecast.of(covariance, noise), x, goal, size)
