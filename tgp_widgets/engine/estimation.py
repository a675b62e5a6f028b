"""Estimate the hyperparameters, and say where the estimate should not be trusted."""

import math
from collections.abc import Mapping, Sequence

from tgp_widgets._text import number
from tgp_widgets.engine.ascent import Point
from tgp_widgets.engine.parameters import Parameter
from tgp_widgets.engine.posterior import Posterior
from tgp_widgets.engine.problem import Problem
from tgp_widgets.engine.search import ROUGH, Progress, Search

PLAUSIBLE_NATS = 2.0  # about a 95% profile-likelihood interval
UNIDENTIFIED_RATIO = 8.0
_COLLAPSE_NATS = 1e-3

COLLAPSED = (
    "The amplitude collapsed to zero: the data show no discrepancy, so the band on f has "
    "shrunk to nothing. That band is overconfident, since a small discrepancy cannot be ruled "
    "out. Pin the amplitude to see how much the data would allow."
)


def estimate(
    problem: Problem, pins: Mapping[str, float], progress: Progress
) -> tuple[dict[str, float], list[str]]:
    """Values for every hyperparameter, and notes on them."""
    free = [parameter for name, parameter in problem.parameters.items() if name not in pins]
    if not free:
        return dict(pins), []
    evaluations = 0

    def tick() -> None:
        # The number of evaluations is not known ahead, so approach the end without reaching it.
        nonlocal evaluations
        evaluations += 1
        progress(1 - math.exp(-evaluations / (60 * len(free))))

    search = Search(problem, free, tick)
    best, optima = search.optimum(pins)
    best, collapsed = _collapse(search, best)
    idle = [p for p in free if p.scaled_by and set(p.scaled_by) <= set(collapsed)]
    values = best.values | {p.name: min(max(p.starts[0], p.low), p.high) for p in idle}

    amplitudes = [name for name, p in problem.parameters.items() if p.role == "amplitude"]
    if collapsed == amplitudes:
        notes = [COLLAPSED]
    else:
        notes = [f"A term is not needed: {name} collapsed to zero." for name in collapsed]
    if not best.converged:
        notes.append(
            "The search for hyperparameters did not converge, so a better fit may exist. Pin "
            "some of them, or use a simpler kernel."
        )
    for parameter in free:
        if parameter not in idle and parameter.name not in collapsed:
            notes += _bound_note(parameter, values[parameter.name])
            if parameter.name == "lengthscale":
                notes += _unidentified_note(search, parameter, best, optima)
    return values, notes


def _collapse(search: Search, best: Point) -> tuple[Point, list[str]]:
    """On a log scale nothing ever reaches zero, so try the lower bound outright."""
    collapsed = []
    for parameter in search.free:
        if parameter.role in ("amplitude", "noise"):
            without = search.evaluate(best.values | {parameter.name: parameter.low})
            if without.log_evidence >= best.log_evidence - _COLLAPSE_NATS:
                best = Point(without.values, without.log_evidence, best.converged)
                collapsed += [parameter.name] if parameter.role == "amplitude" else []
    return best, collapsed


_BOUND_MEANING = {
    ("lengthscale", "lower"): "the discrepancy may vary faster than these x can show",
    ("lengthscale", "upper"): "the discrepancy is nearly constant",
    ("noise", "lower"): "the discrepancy takes up all the scatter. If the data are noisy, pin "
    "noise_sd or use a smoother kernel",
    ("tails", "upper"): "the noise looks Gaussian",
    ("tails", "lower"): "the noise has very heavy tails, so noise_sd means little",
    ("amplitude", "upper"): "the model is very far off, or the transform does not suit it",
}


def _bound_note(parameter: Parameter, value: float) -> list[str]:
    for side, bound in (("lower", parameter.low), ("upper", parameter.high)):
        if math.isclose(value, bound, rel_tol=0.02):
            meaning = _BOUND_MEANING.get((parameter.role, side), "the data do not fix its value")
            return [f"{parameter.name} reached its {side} bound, {number(bound)}: {meaning}."]
    return []


def _unidentified_note(
    search: Search, parameter: Parameter, best: Point, optima: Sequence[Point]
) -> list[str]:
    """Walk the lengthscale both ways, re-estimating the rest, while the evidence stays close."""
    name, floor = parameter.name, best.log_evidence - PLAUSIBLE_NATS
    plausible = [point for point in (best, *optima) if point.log_evidence > floor]
    stride = 3.0 if search.is_large else 2.0
    for direction in (1, -1):
        search.restart()
        point, factor = best, stride**direction
        while True:
            length = min(max(point.values[name] * factor, parameter.low), parameter.high)
            if math.isclose(length, point.values[name], rel_tol=0.02):
                break
            start = point.values | {name: length}
            if search.is_large and search.evaluate(start).log_evidence < floor - 30:
                break
            trial = search.climb(start, 5 * ROUGH, hold=name)
            if trial.log_evidence > floor:
                plausible.append(trial)
                point = trial
            elif factor == stride**direction and not search.is_large:
                factor = math.sqrt(factor)
            else:
                break
    lengths = [point.values[name] for point in plausible]
    if not lengths or max(lengths) < 0.99 * UNIDENTIFIED_RATIO * min(lengths):
        return []
    deltas = []
    for point in plausible:
        search.tick()
        deltas.append(Posterior.at(search.problem, point.values).averages(refine=False).delta)
    return [
        f"The lengthscale is not identified: values from {number(min(lengths), 2)} to "
        f"{number(max(lengths), 2)} fit about as well (within {PLAUSIBLE_NATS:g} nats), and δ "
        f"then ranges from {number(min(deltas), 2)} to {number(max(deltas), 2)}."
    ]
