"""Fit a Gaussian process to a simulator's runs, through the same pipeline as any other rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
import torch

from tgp_widgets._limits import FEW_SITES, MAX_RUNS, SEARCHED_RUNS
from tgp_widgets._notes import Note, Verdict
from tgp_widgets._text import count, listing, number
from tgp_widgets._types import Floats
from tgp_widgets.data.columns import as_table, column, numbers, unit_of, with_units
from tgp_widgets.data.inputs import MAX_INPUTS, suggested_x_scale
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.per_row import NOISE_SD
from tgp_widgets.engine.arguments.outputs import blaming, each_output
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.curves.simulator import LeftOut, Simulator
from tgp_widgets.engine.fit import pose
from tgp_widgets.engine.hyperparameters.averaging import averaged
from tgp_widgets.engine.hyperparameters.estimation import sketched_best
from tgp_widgets.engine.hyperparameters.search import COARSE, Search, free_parameters
from tgp_widgets.engine.inference.exact import ExactLatent
from tgp_widgets.engine.numerics.progress import Progress, Tasks, ticker
from tgp_widgets.engine.numerics.tensors import array, recording
from tgp_widgets.engine.posterior.marginals import mixed_moments
from tgp_widgets.engine.posterior.mixture import Posterior
from tgp_widgets.engine.posterior.regions import POINTWISE
from tgp_widgets.engine.posterior.regression import FittedRegression
from tgp_widgets.engine.problem.record import Problem

_EXACT = 1e-4  # of the runs' spread: the noise that keeps an exact simulator's matrix definite
_NOISY = 3.0  # nats that a noise must gain, since most simulators have none
_ADVISED, _LEAST = 10, 5  # runs for each dimension: the usual advice, and the fewest without a note
_AMPLE = 40  # runs for each dimension, which settle the hyperparameters
_TOO_SURE = 1.5  # the widening from which the check fails
_POOR = 0.5  # the error of runs left out, over the spread of them all


def _names(given: Any, argument: str) -> list[str]:
    names = [given] if isinstance(given, str) else given
    is_list = isinstance(names, Sequence | pd.Index | np.ndarray) and len(names)
    if not (is_list and all(isinstance(name, str) for name in names)):
        raise TypeError(f"{argument} must name a column of runs, or list some, not {given!r:.60}.")
    return list(map(str, names))


def _read_runs(given: Any, names: Mapping[str, list[str]]) -> pd.DataFrame:
    """Return the columns that are used. Refuse a table that is too large or whose roles clash."""
    table = as_table(given, "runs")
    if table is None:
        raise TypeError("runs is missing. Give a table with a row for each run of the simulator.")
    every = [name for listed in names.values() for name in listed]
    if len(set(every)) < len(every):
        raise ValueError("x, parameters and y must name different columns, each only once.")
    if (dimensions := len(names["x"]) + len(names["parameters"])) > MAX_INPUTS:
        raise ValueError(
            f"x and parameters have {dimensions} columns together; the limit is {MAX_INPUTS}. Hold "
            "those that matter least at one value, and leave them out."
        )
    if len(table) > MAX_RUNS:
        raise ValueError(f"runs has {len(table):,} rows; the limit is {MAX_RUNS:,}. Take a sample.")
    columns = {n: column(table, n, role) for role, listed in names.items() for n in listed}
    units = list(map(unit_of, columns.values()))
    for role in ("parameters", "y"):
        for name in names[role]:
            # A run that failed leaves an infinity, or a word in place of its number.
            values = pd.to_numeric(columns[name], errors="coerce") if role == "y" else columns[name]
            is_failed = values.isin([np.inf, -np.inf]) & (role == "y")
            columns[name] = pd.Series(numbers(values.mask(is_failed), role), values.index)
    return with_units(pd.DataFrame(columns), units)


def _require_enough(rows: Observations, parameters: list[str]) -> None:
    least = rows.x.shape[1] + 2
    if (size := len(rows.sites()[0])) < least:
        raise ValueError(
            f"Too few runs: {size} are distinct and complete, and {listing(rows.axis.inputs)} need "
            f"at least {least}. About {_ADVISED * rows.x.shape[1]} would do."
        )
    for name, values in zip(parameters, rows.x.T[-len(parameters) :], strict=True):
        if not np.ptp(values):
            raise ValueError(
                f"parameters: {name} has the same value in every run, so nothing shows what it "
                "does. Leave it out, or run the simulator at other values."
            )


def _posterior(problem: Problem, pins: dict[str, float], progress: Progress) -> Posterior:
    """Return the posterior: averaged over the hyperparameters, unless many runs fix those."""
    most = min(_AMPLE * problem.rows.x.shape[1], SEARCHED_RUNS)
    searched = problem if problem.size <= most else problem.sampled(most)
    best = sketched_best(searched, pins, progress)
    if NOISE_SD not in pins:
        exact = pins | {NOISE_SD: _EXACT * problem.scales.residual_size}
        search = Search(searched, free_parameters(searched, exact), ticker(progress, 60))
        without = search.maximise({**best.values, **exact}, COARSE)
        if best.log_evidence <= without.log_evidence + _NOISY:
            pins, best = exact, without
    if problem.size <= min(most, FEW_SITES):
        return averaged(problem, pins, progress, best)
    return Posterior.at(problem, best.values)


def _left_out(posterior: Posterior, parameters: int) -> tuple[Floats, Floats]:
    """Return each site's error and its variance, given the runs at other values of the parameters.

    A curve from one run would otherwise be predicted from its own neighbouring points.
    """
    values = posterior.problem.design.x[:, -parameters:]
    _, settings = np.unique(values, axis=0, return_inverse=True)
    order = np.argsort(settings.ravel(), kind="stable")
    blocks = np.split(order, np.cumsum(np.bincount(settings.ravel()))[:-1])
    errors, variances = np.empty((2, len(posterior.members), len(order)))
    for member, latent in enumerate(cast(Sequence[ExactLatent], posterior.members)):
        precision, pull = array(torch.cholesky_inverse(latent.cholesky)), array(latent.coefficients)
        errors[member], variances[member] = pull / precision.diagonal(), 1 / precision.diagonal()
        for block in (block for block in blocks if len(block) > 1):
            covariance = np.linalg.inv(precision[np.ix_(block, block)])
            errors[member, block] = covariance @ pull[block]
            variances[member, block] = covariance.diagonal()
    return mixed_moments(errors, variances, posterior.weights)


def _constant(level: float, x: Any) -> float:
    return level


def _regression(
    arguments: Arguments, parameters: int, progress: Progress
) -> tuple[FittedRegression, LeftOut]:
    """Return one output's regression on the runs, and its check."""
    level = float(arguments.read_rows().y.mean())
    arguments = replace(arguments, model=partial(_constant, level), inference="exact")
    problem = cast(Problem, pose(arguments))
    pins = problem.read_pins(arguments)
    with recording():
        posterior = _posterior(problem, pins, progress)
        centre = Posterior.at(problem, posterior.values)
    errors, variances = _left_out(posterior, parameters)
    is_stated = set(problem.parameters) <= set(pins)
    widening = 1.0 if is_stated else max(float(np.mean(errors**2 / variances)) ** 0.5, 1.0)
    rows = problem.rows
    first, site = rows.sites()
    y = np.bincount(site, rows.y) / np.bincount(site)
    assert rows.labels is not None
    labels = rows.labels[rows.positions[first]]
    order = np.argsort(first)
    y, errors, variances = y[order], errors[order], variances[order]
    left_out = LeftOut(labels[order], y, y - errors, variances**0.5, widening)
    return FittedRegression(posterior, centre, widening), left_out


def _verdict(name: str, left_out: LeftOut) -> Verdict:
    """Return the check of one output in words."""
    error = float(np.sqrt(np.mean((left_out.y - left_out.predicted) ** 2)))
    share = error / (float(left_out.y.std()) or 1.0)
    inside = np.mean(np.abs(left_out.standardized) <= POINTWISE)
    text = (
        f"Left out in turn, the runs are predicted to within {number(error, 2)} in {name}, which "
        f"is {100 * share:.2g}% of their spread, and {inside:.0%} lie in their 95% intervals."
    )
    if left_out.widening > _TOO_SURE:
        return Verdict(
            "unreliable",
            f"{text} So the emulator was too sure of itself, and its uncertainty was made "
            f"{number(left_out.widening, 2)} times as wide. The simulator may jump, or change "
            "much faster in one place: run it more there.",
        )
    if share > _POOR:
        return Verdict("unsure", f"{text} So the emulator knows little: it needs more runs.")
    return Verdict("ok", text)


def _notes(size: int, rows: Mapping[str, Observations], checks: list[Verdict]) -> Iterator[Note]:
    for name, own in rows.items():
        if failed := size - len(own):
            yield Note(
                "failed_runs",
                f"Dropped {count(failed, 'run')} of the simulator with no number for {name}, or "
                "with a missing setting. Where a whole region fails, the emulator only guesses.",
            )
    dimensions = next(iter(rows.values())).x.shape[1]
    if (fewest := min(len(own.sites()[0]) for own in rows.values())) < _LEAST * dimensions:
        yield Note(
            "few_runs",
            f"The emulator has only {count(fewest, 'run')} for {dimensions} inputs and parameters, "
            f"so even its own uncertainty is rough. About {_ADVISED * dimensions} are usual.",
        )
    yield from (Note("emulator_check", check) for check in checks if check.status != "ok")


def emulate(runs: Any, x: Any, parameters: Any, y: Any, tasks: Tasks, **settings: Any) -> Simulator:
    """Return the simulator of these runs. `settings` are the kernel and its pins, as in `fit`."""
    names = {
        "x": _names(x, "x"),
        "parameters": _names(parameters, "parameters"),
        "y": _names(y, "y"),
    }
    table = _read_runs(runs, names)
    pins = {name: each_output(name, settings[name], names["y"]) for name in ("amplitude", NOISE_SD)}
    inputs = [*names["x"], *names["parameters"]]
    whole = Arguments(table, inputs, names["y"][0], **settings)
    each = {}
    rows = {}
    for index, name in enumerate(names["y"]):
        each[name] = replace(whole, y=name, **{pin: own[index] for pin, own in pins.items()})
        with blaming(name if len(names["y"]) > 1 else ""):
            rows[name] = each[name].read_rows()
            _require_enough(rows[name], names["parameters"])
    fullest = max(rows, key=lambda name: len(rows[name]))
    # A lengthscale that the user pinned is in the units of the runs.
    scale = suggested_x_scale(rows[fullest]) if settings["lengthscale"] is None else None
    placed = replace(each[fullest], x_scale=scale or "linear").read_rows()
    regressions = {}
    left_out = {}
    for name, arguments in each.items():
        axis = replace(placed.axis, y_unit=rows[name].axis.y_unit)
        regressions[name], left_out[name] = _regression(
            replace(arguments, axis=axis), len(names["parameters"]), tasks("Fitting the runs")
        )
    checks = [_verdict(name, own) for name, own in left_out.items()]
    status = next((check.status for check in checks if check.status != "ok"), "ok")
    return Simulator(
        {
            "runs": table,
            **{role: n if len(n) > 1 else n[0] for role, n in names.items()},
            **settings,
        },
        names["parameters"],
        regressions,
        placed.distinct_inputs(),
        left_out,
        Verdict(status, " ".join(checks)),
        tuple(_notes(len(table), rows, checks)),
    )
