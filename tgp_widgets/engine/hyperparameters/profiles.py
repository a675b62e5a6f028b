"""The evidence along the lengthscale, with the other free hyperparameters at their best.

With Gaussian noise, one eigendecomposition serves every amplitude and noise.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch

from tgp_widgets._limits import MAX_SPECTRAL_SITES
from tgp_widgets._types import Floats
from tgp_widgets.data.per_row import NOISE_SD
from tgp_widgets.engine.arguments.pins import TOP_LEVEL
from tgp_widgets.engine.hyperparameters.search import COARSE, COARSEST, Point, Search
from tgp_widgets.engine.model.likelihoods import PooledGaussian
from tgp_widgets.engine.model.parameters import Parameter
from tgp_widgets.engine.numerics.progress import Progress, ticker
from tgp_widgets.engine.numerics.tensors import array, tensor, tensors
from tgp_widgets.engine.problem.sites import Sites
from tgp_widgets.engine.problem.stacked import AnyProblem


def is_scaled_kernel(problem: AnyProblem, free: Sequence[Parameter]) -> bool:
    """Return whether, at each lengthscale, the covariance is one scaled matrix plus a noise."""
    is_scaled = [name for name, _ in problem.kernel.terms] == ["amplitude"]
    is_scaled = is_scaled and problem.kernel.known_term is None
    is_plain = len(problem.outputs) == 1 and all(p.name in TOP_LEVEL for p in free)
    return problem.is_gaussian and problem.groups is None and is_scaled and is_plain


def has_spectrum(problem: AnyProblem, sites: Sites, free: Sequence[Parameter]) -> bool:
    is_affordable = not problem.is_tied and len(sites) <= MAX_SPECTRAL_SITES
    return is_affordable and is_scaled_kernel(problem, free)


@dataclass(frozen=True, eq=False)
class Terms:
    """Parts of the evidence: a row for each lengthscale, a column for each amplitude / noise."""

    ratios: Floats
    squares: Floats  # at unit noise
    log_determinant: Floats
    noises: Floats  # the best within the bounds


class Spectrum:
    """The eigendecomposed kernel at some lengthscales, which gives the evidence cheaply."""

    def __init__(
        self,
        problem: AnyProblem,
        sites: Sites,
        free: Sequence[Parameter],
        values: Mapping[str, float],
        lengthscales: Floats,
    ) -> None:
        """Decompose the kernel matrix at each of the lengthscales.

        `values` gives whatever is not free. Without a lengthscale, give any one number.
        """
        pooled = cast(PooledGaussian, sites.pooled)
        self.values = dict(values)
        self.lengthscales = lengthscales
        fixed = {name: (values.get(name, 1.0),) * 2 for name in ("amplitude", NOISE_SD)}
        self.bounds = fixed | {p.name: (p.low, p.high) for p in free}
        self.rows = pooled.rows
        self._scatter = -2 * pooled.constant
        self._constant = pooled.log_weights / 2

        sqrt_weights = pooled.weights.sqrt()
        reduce = sqrt_weights.diag()
        kernel = replace(problem.kernel, curve_term=None)
        if term := problem.kernel.curve_term:
            # A fitted curve's directions are integrated out, wherever the data outweigh the prior.
            left, sizes, _ = torch.linalg.svd(sqrt_weights[:, None] * term.jacobian(sites.x))
            sizes = sizes[sizes * term.sd > values.get(NOISE_SD, 1.0)]
            reduce, self.rows = left[:, len(sizes) :].T * sqrt_weights, self.rows - len(sizes)
            self._constant -= float((math.sqrt(2 * math.pi) * term.sd * sizes).log().sum())
        errors = reduce @ (pooled.means - tensor(sites.model))
        unit = tensors(self.values | {"amplitude": 1})
        eigenvalues, squares = [], []
        for length in lengthscales:
            gram = kernel.matrix(unit | {"lengthscale": tensor(length)}, sites.x, sites.x)
            is_square = len(reduce) == len(sqrt_weights)
            gram = (
                gram * torch.outer(sqrt_weights, sqrt_weights)
                if is_square
                else reduce @ gram @ reduce.T
            )
            sizes, vectors = torch.linalg.eigh(gram)
            eigenvalues.append(sizes.clamp_min(0))
            squares.append((errors @ vectors).square())
        self._eigenvalues, self._squares = torch.stack(eigenvalues), torch.stack(squares)

    def whole_range(self, size: int) -> Floats:
        """Return a grid of log(amplitude / noise) over its bounds, shape (lengthscales, size)."""
        (low, high), (quiet, loud) = self.bounds["amplitude"], self.bounds[NOISE_SD]
        ends = np.log([low / loud, high / quiet])
        return np.tile(np.linspace(ends[0], ends[1], size), (len(self.lengthscales), 1))

    def terms(self, log_ratios: Floats) -> Terms:
        ratios = np.exp(log_ratios)
        growth = 1 + tensor(ratios**2)[:, :, None] * self._eigenvalues[:, None, :]
        squares = array((self._squares[:, None, :] / growth).sum(2)) + max(self._scatter, 0)
        (low, high), (quiet, loud) = self.bounds["amplitude"], self.bounds[NOISE_SD]
        noises = np.sqrt(squares / max(self.rows, 1)).clip(low / ratios, high / ratios)
        return Terms(ratios, squares, array(growth.log().sum(2)), noises.clip(quiet, loud))

    def log_evidence(self, terms: Terms, noises: Floats) -> Floats:
        normaliser = terms.log_determinant + self.rows * np.log(2 * np.pi * noises**2)
        return self._constant - (terms.squares / noises**2 + normaliser) / 2

    def profile(self) -> list[Point]:
        """Return the best amplitude and noise for each lengthscale."""
        grid = self.whole_range(48)
        positions = np.arange(len(self.lengthscales))
        for _ in range(4):
            terms = self.terms(grid)
            evidence = self.log_evidence(terms, terms.noises)
            best = evidence.argmax(axis=1)
            ends = (grid[positions, (best + side).clip(0, grid.shape[1] - 1)] for side in (-1, 1))
            grid = np.linspace(next(ends), next(ends), 13, axis=1)
        points = []
        for row, column in enumerate(best):
            noise = terms.noises[row, column]
            amplitude = np.clip(noise * terms.ratios[row, column], *self.bounds["amplitude"])
            best_values = {
                "lengthscale": self.lengthscales[row],
                "amplitude": amplitude,
                NOISE_SD: noise,
            }
            values = {
                name: float(best_values.get(name, value)) for name, value in self.values.items()
            }
            points.append(Point(values, float(evidence[row, column])))
        return points


STRIDE = math.sqrt(8)
_SHOWN_NATS = 25.0
_CLEARLY_HIGHER = 0.1  # nats


def log_grid(parameter: Parameter, stride: float) -> Floats:
    steps = math.log(parameter.high / parameter.low) / math.log(stride)
    return np.geomspace(parameter.low, parameter.high, max(math.ceil(steps - 1e-6), 1) + 1)


def _revived(search: Search, values: Mapping[str, float]) -> dict[str, float]:
    """Return the values with tiny amplitudes raised.

    A local search cannot lift a collapsed amplitude, since the gradient vanishes with it.
    """
    floors = {p.name: p.starts[0] / 6 for p in search.free if p.role == "amplitude"}
    return {name: max(value, floors.get(name, value)) for name, value in values.items()}


def whole_profile(
    search: Search, start: Mapping[str, float], length: Parameter, is_sketch: bool = False
) -> list[Point]:
    """Return the profile of the evidence, from the shortest lengthscale to the longest.

    Each lengthscale starts from the last. Except in a sketch, one whose amplitude ends faint also
    tries `start`, since a valley can lie between a faint amplitude and a far higher peak.
    """
    problem, sites = search.problem, search.sites
    if has_spectrum(problem, sites, search.free):
        search.tick()
        stride = 1.5 if len(sites) <= 120 else 2.0
        return Spectrum(problem, sites, search.free, start, log_grid(length, stride)).profile()
    lengths = log_grid(length, STRIDE)
    first = int(np.argmin(np.abs(np.log(lengths / length.starts[0]) - 1e-6)))
    points: dict[int, Point] = {}
    afresh = copy.copy(search)  # with warm starts of its own
    afresh.restart()
    for run in (range(first, len(lengths)), range(first - 1, -1, -1)):
        search.restart()
        values = points[first].values if points else start
        for index in run:
            trial = _revived(search, values) | {length.name: float(lengths[index])}
            points[index] = search.maximise(trial, COARSE, hold=[length.name])
            values = points[index].values
            if not is_sketch and index != first and _revived(search, values) != values:
                fresh = afresh.evaluate({**start, length.name: trial[length.name]}, COARSEST)
                if fresh.log_evidence > points[index].log_evidence + _CLEARLY_HIGHER:
                    points[index] = afresh.maximise(fresh.values, COARSE, hold=[length.name])
                    values = points[index].values
    return [points[index] for index in range(len(lengths))]


def walk(search: Search, best: Point, stride: float, depth: float, steps: int) -> list[Point]:
    """Return the profile along the lengthscale, by steps both ways from a point.

    Each way ends when the evidence is `depth` nats below the best seen. With a lengthscale for each
    input, they move in proportion.
    """
    group = [p for p in search.problem.parameters.values() if p.group == "lengthscale"]
    points = [best]
    for factor in (stride, 1 / stride):
        search.restart()
        point = best
        for _ in range(steps):
            floor = max(point.log_evidence for point in points) - depth
            moved = {p.name: point.values[p.name] * factor for p in group}
            if all(abs(math.log(moved[p.name] / p.clip(moved[p.name]))) > 0.3 for p in group):
                break
            start = point.values | moved
            if len(group) == 1:
                start[group[0].name] = group[0].clip(moved[group[0].name])
            if search.is_large and search.evaluate(start, COARSE).log_evidence < floor - 30 * depth:
                break
            point = search.maximise(start, COARSE, hold=moved)
            points.append(point)
            if point.log_evidence < floor:
                break
    return sorted(points, key=lambda point: point.values[group[0].name])


def lengthscale_profile(
    problem: AnyProblem, pins: Mapping[str, float], values: Mapping[str, float], progress: Progress
) -> tuple[Floats, Floats]:
    """Return lengthscales, and the profile log evidence at each.

    With several lengthscales, the first array holds a factor on them all instead.
    """
    group = [p for p in problem.parameters.values() if p.group == "lengthscale"]
    if not group:
        return np.empty(0), np.empty(0)
    free = [p for name, p in problem.parameters.items() if name not in pins and p not in group]
    search = Search(problem, free, ticker(progress, 60))
    name = group[0].name
    if len(group) == 1 and has_spectrum(problem, search.sites, free):
        lengths = log_grid(group[0], 1.2 if len(search.sites) <= 120 else 1.5)
        points = Spectrum(
            problem, search.sites, free, values, np.union1d(lengths, values[name])
        ).profile()
    else:
        here = search.maximise(values, COARSE)
        if len(group) == 1 and not search.is_large:
            points = [here, *whole_profile(search, values, group[0])]
            points.sort(key=lambda point: point.values[name])
        else:
            points = walk(search, here, 1.5, _SHOWN_NATS, 8)
    heights = np.array(
        [(p.values[name], p.log_evidence) for p in points if math.isfinite(p.log_evidence)]
    )
    return heights[:, 0] / (values[name] if len(group) > 1 else 1), heights[:, 1]
