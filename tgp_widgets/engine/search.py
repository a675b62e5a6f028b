"""Maximise the evidence over the hyperparameters that are not pinned, from several starts."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from torch import Tensor

from tgp_widgets.engine.ascent import TIE, Point, ascend
from tgp_widgets.engine.exact import ExactEvidence
from tgp_widgets.engine.inference import Evidence, NumericalFailure
from tgp_widgets.engine.parameters import Parameter
from tgp_widgets.engine.problem import Problem
from tgp_widgets.engine.tensors import Values, tensors
from tgp_widgets.engine.variational import VariationalEvidence

# Told the fraction done before every evaluation; it may raise to abandon the search.
Progress = Callable[[float], None]

ROUGH = 0.01  # slope, in standard errors, at which a first pass stops
_FINE = 1e-6
_MAX_SCREENED = 64


def evidence_of(problem: Problem) -> Evidence:
    return ExactEvidence(problem) if problem.is_gaussian else VariationalEvidence(problem)


def _best(points: Sequence[Point]) -> Point:
    top = max(point.log_evidence for point in points)
    return next(point for point in points if point.log_evidence >= top - TIE)


class Search:
    def __init__(
        self, problem: Problem, free: Sequence[Parameter], tick: Callable[[], None]
    ) -> None:
        self.problem, self.free, self.tick = problem, free, tick
        self._evidence = evidence_of(problem)
        self.affordable_sites = 200 if problem.is_gaussian else 150
        many = len(problem.sites.x) > 4 * self.affordable_sites // 3
        self.is_large = many and problem.rows.component is None

    def restart(self) -> None:
        """Forget warm starts and inducing points that suited another region."""
        self._evidence = evidence_of(self.problem)

    def evaluate(self, values: Mapping[str, float]) -> Point:
        self.tick()
        try:
            return Point(dict(values), float(self._evidence(tensors(values))))
        except NumericalFailure:
            return Point(dict(values), -math.inf, False)

    def _curvature(self, parameter: Parameter, values: Mapping[str, float]) -> float:
        """Roughly, of the evidence along the logarithm of a parameter."""
        scales = self.problem.scales
        if per_row := {"noise": 2, "spread": 0.5, "tails": 0.03}.get(parameter.role):
            return per_row * scales.rows
        if parameter.role == "period":
            return scales.rows * (1 + scales.span / values[parameter.name]) ** 2
        wiggles = scales.span / values.get("lengthscale", scales.span)
        return (
            min(1 + wiggles, len(self.problem.design.reads) / 2)
            if "." not in parameter.name
            else 2.0
        )

    def climb(self, start: Mapping[str, float], tolerance: float, hold: str = "") -> Point:
        free = [parameter for parameter in self.free if parameter.name != hold]
        if not free:
            return self.evaluate(start)

        def evidence(values: Values) -> Tensor:
            self.tick()
            return self._evidence(values)

        curvature = np.array([self._curvature(parameter, start) for parameter in free])
        return ascend(evidence, start, free, curvature, tolerance)

    def local_optima(self, pins: Mapping[str, float]) -> list[Point]:
        """Climb from the best combination that has each starting value of each parameter."""
        names = [parameter.name for parameter in self.free]
        grids = [np.clip(p.starts, p.low, p.high).tolist() for p in self.free]
        if math.prod(map(len, grids)) <= _MAX_SCREENED:
            combinations = list(itertools.product(*grids))
        else:
            random = np.random.default_rng(0)
            columns = [
                random.permutation(np.resize(grid, _MAX_SCREENED)).tolist() for grid in grids
            ]
            combinations = list(zip(*columns, strict=True))
        screened = [
            self.evaluate({**pins, **dict(zip(names, c, strict=True))}) for c in combinations
        ]
        starts: list[Point] = []
        for name, grid in zip(names, grids, strict=True):
            for value in grid:
                start = _best([point for point in screened if point.values[name] == value])
                if start not in starts:
                    starts.append(start)
        optima = []
        for start in starts:
            self.restart()
            optima.append(self.climb(start.values, ROUGH))
        return optima

    def optima_of_subsets(self, pins: Mapping[str, float]) -> list[Point]:
        """On many x, search a thinned set for long scales and a window for short ones."""
        size, kept = len(self.problem.sites.x), self.affordable_sites
        position = np.arange(size)
        thinned = np.isin(position, np.random.default_rng(0).choice(size, kept, replace=False))
        window = np.abs(position - size // 2) <= kept // 2
        found: list[Point] = []
        for subset in (thinned, window):
            optima = Search(self.problem.on_sites(subset), self.free, self.tick).local_optima(pins)
            optima.sort(key=lambda point: -round(point.log_evidence, 2))
            distinct: list[Point] = []
            for point in optima:
                if all(abs(point.log_evidence - other.log_evidence) > 0.1 for other in distinct):
                    distinct.append(point)
            found += distinct[:2]
        starts = [point.values for point in found]
        # A discrepancy too faint for either subset can still show in all the rows.
        for p in self.free:
            if p.name == "amplitude" and any(s[p.name] < p.starts[0] / 20 for s in starts):
                lengths = [q.starts for q in self.free if q.name == "lengthscale"]
                faint = {**starts[0], p.name: p.starts[0] / 8}
                starts += [{**faint, "lengthscale": v} for s in lengths for v in s] or [faint]
        return [self.evaluate(start) for start in starts]

    def optimum(self, pins: Mapping[str, float]) -> tuple[Point, list[Point]]:
        """The best point, and the other local optima seen."""
        if not self.is_large:
            optima = self.local_optima(pins)
            self.restart()
            return self.climb(
                _best(optima).values, ROUGH if self.problem.rows.component else _FINE
            ), optima
        starts = sorted(self.optima_of_subsets(pins), key=lambda p: -round(p.log_evidence, 2))
        self.restart()
        optima = [self.climb(starts[0].values, ROUGH)]
        for start in starts[1:3]:
            if start.log_evidence > optima[0].log_evidence - 5:
                optima.append(self.climb(start.values, ROUGH))
        return _best(optima), optima
