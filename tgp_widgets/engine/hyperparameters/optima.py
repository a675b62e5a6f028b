"""Find the highest maximum of the evidence, from several starts."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tgp_widgets._limits import FEW_SITES
from tgp_widgets._memo import kept
from tgp_widgets._types import Indices
from tgp_widgets.engine.hyperparameters.modes import Density
from tgp_widgets.engine.hyperparameters.profiles import Spectrum, has_spectrum, whole_profile
from tgp_widgets.engine.hyperparameters.rules import position_of, sites_for
from tgp_widgets.engine.hyperparameters.search import (
    COARSE,
    COARSEST,
    ROUGH,
    Point,
    Search,
    affordable,
    best_of,
    free_parameters,
    log_prior,
)
from tgp_widgets.engine.model.parameters import Parameter
from tgp_widgets.engine.numerics.tensors import tensors
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.problem.sites import Sites
from tgp_widgets.engine.problem.stacked import StackedProblem

_MAX_SCREENED = 64
_CLIMBED = 3  # starts from which to climb, where one lengthscale is all that tells them apart
_SUBSET = 200  # sites
_BINS = 48
_LEADERS = 3  # outputs whose own best shapes are tried
RIVAL_NATS = 4.0  # within which a second maximum is followed too

Setting = dict[str, float]  # of every hyperparameter


@dataclass(frozen=True)
class Optima:
    optima: list[Point]
    profile: list[Point]  # along the whole range of the lengthscale, if that was walked


def _only_lengthscale(free: Sequence[Parameter]) -> Parameter | None:
    """Return the free lengthscale if nothing else can give the evidence several peaks."""
    others = [p for p in free if p.name not in ("lengthscale", "amplitude") and len(p.starts) > 1]
    return None if others else next((p for p in free if p.name == "lengthscale"), None)


def _peaks(profile: list[Point], nats: float) -> list[Point]:
    heights = np.pad([point.log_evidence for point in profile], 1, constant_values=-np.inf)
    is_peak = (heights[1:-1] > heights[:-2] + 1e-6) & (heights[1:-1] > heights[2:] - 1e-6)
    peaks = [p for p, peak in zip(profile, is_peak, strict=True) if peak]
    peaks = [point for point in peaks if point.log_evidence > heights.max() - nats]
    return _ranked(peaks or profile)[:3]


def _ranked(points: Sequence[Point]) -> list[Point]:
    return sorted(points, key=lambda point: -round(point.log_evidence, 2))


def _combinations(search: Search, pins: Mapping[str, float]) -> tuple[Indices, list[Setting]]:
    """Return combinations of the parameters' starting values: their indices, and the values.

    The lengthscales of several inputs start together, each in proportion to its range.
    """
    sizes = {p.group: len(p.starts) for p in sorted(search.free, key=lambda p: len(p.starts))}
    sizes = {p.group: sizes[p.group] for p in search.free}
    if math.prod(sizes.values()) <= _MAX_SCREENED:
        combinations = list(itertools.product(*map(range, sizes.values())))
    else:
        random = np.random.default_rng(0)
        columns = [random.permutation(np.arange(_MAX_SCREENED) % size) for size in sizes.values()]
        combinations = list(zip(*columns, strict=True))
    settings = []
    for combination in combinations:
        index = dict(zip(sizes, combination, strict=True))
        chosen = {p.name: p.clip(p.starts[index[p.group] % len(p.starts)]) for p in search.free}
        settings.append({**pins, **chosen})
    return np.array(combinations), settings


def _best_with_each(indices: Indices, screened: Sequence[Point]) -> list[Point]:
    """Return, for each value in each column of `indices`, the best of the points that have it."""
    starts: list[Point] = []
    for column in indices.T:
        for choice in np.unique(column):
            start = best_of([screened[row] for row in np.flatnonzero(column == choice).tolist()])
            if start not in starts:
                starts.append(start)
    return starts


def _screened_starts(search: Search, pins: Mapping[str, float]) -> list[Point]:
    """Return, for each starting value of each parameter, the best combination that has it."""
    indices, settings = _combinations(search, pins)
    return _best_with_each(indices, [search.evaluate(values, COARSE) for values in settings])


def spread_starts(search: Search, pins: Mapping[str, float]) -> list[Setting]:
    """Return a few starts, best first, no two with much the same lengthscales and periods.

    They are screened in one batch. The search must include the priors.
    """
    free = search.free
    indices, settings = _combinations(search, pins)
    positions = np.array([position_of(free, values) for values in settings])
    heights = Density.of(search, settings[0])(positions)
    ranked = _ranked(_best_with_each(indices, list(map(Point, settings, heights.tolist()))))
    shapes = [p for p in free if p.role in ("lengthscale", "period", "other", "noise")]
    starts = [ranked[0].values]
    for point in ranked[1:]:
        if all(_is_apart(point.values, start, shapes) for start in starts):
            starts.append(point.values)
    return starts[: _CLIMBED if _only_lengthscale(free) else 2 * _CLIMBED]


def _is_apart(a: Setting, b: Setting, among: Sequence[Parameter]) -> bool:
    """Return whether an ascent from one set of hyperparameters could miss the other's mode."""
    gaps = np.abs(position_of(among, a) - position_of(among, b))
    return bool((gaps > [0.0 if p.role == "period" else 1.0 for p in among]).any())


def _defaults(search: Search, pins: Mapping[str, float]) -> dict[str, float]:
    return {**pins, **{p.name: p.clip(p.starts[0]) for p in search.free}}


def _best_scales(search: Search, sites: Sites, pins: Mapping[str, float]) -> dict[str, float]:
    """Return the best amplitude and noise over their whole ranges, when the rest is pinned."""
    search.tick()
    lengths = np.array([pins.get("lengthscale", 1.0)])
    spectrum = Spectrum(search.problem, sites, search.free, _defaults(search, pins), lengths)
    return spectrum.profile()[0].values


def _optima_on_few_sites(search: Search, pins: Mapping[str, float], tolerance: float) -> Optima:
    profile: list[Point] = []
    is_fine = has_spectrum(search.problem, search.sites, search.free)
    if length := _only_lengthscale(search.free):
        profile = whole_profile(search, _defaults(search, pins), length, tolerance == COARSE)
        starts = _peaks(profile, (2 if is_fine else 4) + len(search.sites) / 50)
    elif is_fine and all(p.role != "lengthscale" for p in search.free):
        return Optima([search.maximise(_best_scales(search, search.sites, pins), tolerance)], [])
    elif tolerance == COARSE and [p.role for p in search.free] == ["amplitude"]:
        # With no noise to trade against, it has one peak.
        start = best_of(_screened_starts(search, pins)).values
        return Optima([search.maximise(start, COARSE)], [])
    else:
        starts = _ranked(_screened_starts(search, pins))[: 6 if tolerance == COARSE else None]
    if profile and tolerance == COARSE and not is_fine:
        return Optima(starts, profile)
    optima = []
    for point in starts:
        search.restart()
        optima.append(search.maximise(point.values, tolerance if profile else COARSE))
    if not profile and tolerance < COARSE:
        optima = _ranked(optima)
        optima[:3] = [search.maximise(point.values, tolerance) for point in optima[:3]]
    return Optima(optima, profile)


def _sample_and_centre(problem: Problem) -> list[Problem]:
    size = len(problem.sites)
    if problem.rows.ties is not None:
        return [problem.sampled(FEW_SITES)]
    x = problem.design.x.reshape(size, -1)
    offsets = np.abs(x - np.median(x, axis=0)) / np.ptp(x, axis=0)
    central = np.argsort(offsets.max(axis=1).round(9), kind="stable")[:_SUBSET]
    return [problem.sampled(FEW_SITES), problem.on_sites(central)]


def _smaller_searches(problem: Problem, search: Search) -> Iterator[Search]:
    """Yield cheaper searches on parts of the data, whose optima serve as starts.

    All the x serve for the long scales, and ever smaller windows for the short ones.
    """
    size = len(search.sites)
    length = _only_lengthscale(search.free)
    if length is None or problem.compressor is None:
        for subset in kept(problem, "subsets", lambda: _sample_and_centre(problem)):
            yield Search(subset, search.free, search.tick, is_rough=search.is_rough)
        return
    part = problem
    high = length.high
    while True:
        span = float(np.ptp(part.design.x))
        sites = part.sites
        low = max(length.low, span / 60)
        if part.compressor and len(sites) > FEW_SITES:
            sites = part.compressor.level(_BINS).sites
        else:
            low = length.low
        bounded = replace(length, low=low, high=max(high, 2 * low), starts=(max(span / 5, low),))
        free = [bounded if p is length else p for p in search.free]
        if len(sites) <= 10 * FEW_SITES:
            yield Search(part, free, search.tick, sites, is_rough=search.is_rough)
        if low == length.low:
            return
        window = max(len(part.sites) // 10, _SUBSET)
        part = problem.on_sites((size - window) // 2 + np.arange(window))
        high = 4 * low


def _starts_on_many_sites(
    problem: Problem, search: Search, pins: Mapping[str, float]
) -> list[Point]:
    defaults = _defaults(search, pins)
    starts = []
    if problem.is_gaussian and "lengthscale" in pins:
        sites = sites_for(search, defaults)
        if has_spectrum(problem, sites, search.free):
            best = _best_scales(search, sites, pins)
            if len(sites_for(search, best)) <= 1.5 * len(sites):
                return [Point(best, -math.inf)]
    for smaller in _smaller_searches(problem, search):
        distinct: list[Point] = []
        for point in _ranked(_optima_on_few_sites(smaller, pins, COARSE).optima):
            if all(abs(point.log_evidence - other.log_evidence) > 0.1 for other in distinct):
                distinct.append(point)
        starts += [point.values for point in distinct[:2]]

    # A discrepancy too faint for a subset can still show in all the rows.
    for p in search.free:
        if p.name == "amplitude" and all(s[p.name] < p.starts[0] / 20 for s in starts):
            lengths = [q for q in search.free if q.group == "lengthscale"]
            faint = {**(starts or [defaults])[0], p.name: p.starts[0] / 8}
            starts += [faint | {q.name: q.clip(q.starts[0] * k) for q in lengths} for k in (1, 0.2)]
    return _ranked([search.evaluate(start, COARSE) for start in starts or [defaults]])


def ranked_starts(problem: Problem, search: Search, pins: Mapping[str, float]) -> list[Point]:
    """Return the starts of a search on many sites, best first.

    They are kept, since a fine search often follows a quick one.
    """
    key = dict(pins), search.is_rough
    return kept(problem, "starts", lambda: _starts_on_many_sites(problem, search, pins), key)


def optima_above(search: Search, ranked: Sequence[Point], tolerance: float) -> list[Point]:
    """Return the maxima above the best start, and above those that could rival it."""
    optima: list[Point] = []
    for start in ranked[:3]:
        if not optima or start.log_evidence > optima[0].log_evidence - 5:
            search.restart()
            optima.append(search.maximise(start.values, tolerance))
    return optima


def _shapes(
    problem: StackedProblem, pins: Mapping[str, float], tick: Callable[[], None]
) -> list[dict[str, float]]:
    """Return values of the hyperparameters that the outputs share, no two alike, to start from."""
    shared = [problem.parameters[name] for name in problem.first.shape_names if name not in pins]
    groups = list(dict.fromkeys(p.group for p in shared))
    # Two terms with the same lengthscale would never part.
    steps = {p.name: groups.index(p.group) if p.role == "lengthscale" else 0 for p in shared}
    shapes = [{p.name: p.clip(p.starts[0] / 3 ** steps[p.name]) for p in shared}]
    clarity = {n: own.scales.residual_rms / own.scales.noise for n, own in problem.outputs.items()}
    for name in sorted(clarity, key=lambda name: -clarity[name])[: _LEADERS if shared else 0]:
        output = affordable(problem.outputs[name])[0]
        own_pins = problem.pins_of(name, pins)
        alone = Search(output, free_parameters(output, own_pins), tick)
        best = best_of(find_optima(alone, own_pins, is_sketch=True).optima)
        shape = {p.name: best.values[p.name] for p in shared}
        if all(_distance(shape, other, shared) > 0.05 for other in shapes):
            shapes.append(shape)
    return shapes


def _distance(a: Mapping[str, float], b: Mapping[str, float], among: Sequence[Parameter]) -> float:
    """Return the largest change in the logarithm of any of these hyperparameters."""
    return float(np.abs(position_of(among, a) - position_of(among, b)).max(initial=0))


def _own_mode(output: Problem, held: Mapping[str, float], tick: Callable[[], None]) -> Point:
    """Return one output's posterior mode.

    The priors keep an amplitude off zero, where no coupling has a gradient.
    """
    alone = Search(output, free_parameters(output, held), tick, with_priors=True)
    noises = [{p.name: start} for p in alone.free if p.role == "noise" for start in p.starts[1:]]
    starts = [{**output.defaults, **held, **noise} for noise in ({}, *noises)]
    return best_of([alone.maximise(start, COARSEST) for start in starts])


def _uncoupled(
    problem: StackedProblem, search: Search, pins: Mapping[str, float], shape: Mapping[str, float]
) -> Point:
    """Return each output's best amplitudes and scatter, with the shared values at `shape`."""
    shared = [problem.parameters[name] for name in shape]
    values = _defaults(search, pins)
    height = log_prior(shared, tensors(shape)).nan_to_num(neginf=-9)
    for name, output in problem.outputs.items():
        best = _own_mode(output, {**problem.pins_of(name, pins), **shape}, search.tick)
        values |= problem.named(name, best.values)
        height += best.log_evidence
    return Point(values, float(height))


def _optima_of_outputs(
    problem: StackedProblem, search: Search, pins: Mapping[str, float], tolerance: float
) -> Optima:
    """Return one or two maxima, from the outputs' separate fits.

    A short lengthscale with little noise often rivals a long one with much.
    """
    shapes = _shapes(problem, pins, search.tick)
    starts = [_uncoupled(problem, search, pins, shape) for shape in shapes]
    first, *others = sorted(starts, key=lambda start: -start.log_evidence)
    optimum = search.maximise(first.values, tolerance)
    uncoupled = [p for p in search.free if p.role != "coupling"]

    def distance(start: Point) -> float:
        return min(_distance(start.values, seen.values, uncoupled) for seen in (first, optimum))

    lowest = first.log_evidence - RIVAL_NATS * len(problem.outputs)
    rivals = [start for start in others if start.log_evidence > lowest and distance(start) > 0.7]
    if not rivals:
        return Optima([optimum], [])
    # The farthest is the least likely to climb to the same maximum.
    return Optima([optimum, search.maximise(max(rivals, key=distance).values, tolerance)], [])


def find_optima(search: Search, pins: Mapping[str, float], is_sketch: bool = False) -> Optima:
    """Return local maxima of the evidence from several starts; only roughly, if `is_sketch`."""
    problem = search.problem
    if isinstance(problem, StackedProblem):
        return _optima_of_outputs(problem, search, pins, COARSE / 2 if is_sketch else ROUGH / 10)
    tolerance = COARSE if is_sketch else ROUGH * problem.design.search_slack
    if search.is_large:
        return Optima(optima_above(search, ranked_starts(problem, search, pins), tolerance), [])
    return _optima_on_few_sites(search, pins, tolerance)
