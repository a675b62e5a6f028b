"""Maximum likelihood under M alone: a curve's parameters, and those of a component."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats

from tgp_widgets._types import Floats, Mask
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.design import Design
from tgp_widgets.engine.guard import inner_limits
from tgp_widgets.engine.least_squares import Residuals, minimise, natural_steps
from tgp_widgets.engine.likelihoods import Gamma, Likelihood, StudentT
from tgp_widgets.engine.likelihoods.continuous import DOF_BOUNDS
from tgp_widgets.engine.moves import effects, independent_moves
from tgp_widgets.engine.noisy_functions import minimise_roughly, noise_of

COMPONENT_BOUNDS = (1e-6, 1e3)  # relative to a parameter's starting value
_COMPONENT_STARTS = (1.0, 10.0, 100.0, 0.1, 0.01)
_DESCENTS = 5


@dataclass(frozen=True)
class Estimate:
    values: Floats  # the curve's, then the component's free ones
    standard_errors: Floats
    at_bound: Mask
    converged: bool
    steps: Floats  # the change in each that would matter
    separates: bool = False  # it fits counts at their limits perfectly, so has no optimum
    noise: float = 0.0  # of the function itself, as a share of the spread of the data


class ModelFit:
    """`model` gives M at the design's distinct x, for values of the curve's parameters."""

    def __init__(
        self,
        model: Callable[[Floats], Floats],
        rows: Observations,
        design: Design,
        likelihood: Likelihood,
        pins: Mapping[str, float],
    ) -> None:
        self._model, self._rows, self._design = model, rows, design
        self._likelihood, self._pins = likelihood, pins
        own = rows.component._parameters if rows.component else {}
        self.pinned = {name: pins[name] for name in own if name in pins}
        self.free = {name: start for name, start in own.items() if name not in pins}
        self._row_weights = rows.size * rows.per_row.get("noise_sd", 1.0) ** -2.0
        self._weights = np.bincount(design.of_row, self._row_weights)
        self.rates = np.bincount(design.of_row, self._row_weights * rows.rate) / self._weights
        self._inner = inner_limits(likelihood.support, rows.rate)
        if not likelihood.is_discrete and likelihood.support[0] == 0:
            self._inner = min(self._inner[0], 1e-6 * self.rates.min()), np.inf

    def _predictor(self, values: Floats) -> Floats:
        size = len(values) - len(self.free)
        parameters = self.pinned | dict(zip(self.free, values[size:].tolist(), strict=True))
        return self._design.predict(self._model(values[:size]), parameters)

    def _deviance_residuals(self, predictor: Floats) -> Floats:
        rates = self.rates
        if self._design.log_odds:
            lost = -rates * special.log_expit(predictor) - (1 - rates) * special.log_expit(
                -predictor
            )
            deviance = 2 * (lost - special.entr(rates) - special.entr(1 - rates))
            sign = np.sign(predictor - special.logit(rates))
            return sign * np.sqrt(self._weights * np.maximum(deviance, 0))
        mean = predictor.clip(*self._inner)
        with np.errstate(all="ignore"):
            root = np.sqrt(np.maximum(self._likelihood.deviance(rates, mean), 0))
            sign = np.sign(mean - rates)
            # Past a limit that the data contradict, keep a slope that leads back.
            past = np.maximum((predictor - mean) * sign, 0)
        beyond = past / np.sqrt(
            self._likelihood.unit_variance(np.full(1, rates.mean()).clip(*self._inner))
        )
        return np.sqrt(self._weights) * sign * (root + beyond)

    def _scaled(self) -> tuple[Residuals, float]:
        level = np.average(self.rates, weights=self._weights)
        constant = np.full(len(self.rates), 0.0 if self._design.log_odds else level)
        scale = float(np.linalg.norm(self._deviance_residuals(constant)))
        size = float(np.linalg.norm(np.sqrt(self._weights) * self.rates))
        scale = scale if scale > 1e-12 * size else size or 1.0
        return lambda values: self._deviance_residuals(self._predictor(values)) / scale, scale

    def run(
        self, starts: Sequence[Floats], low: Floats, high: Floats, may_be_noisy: bool
    ) -> Estimate | None:
        """None if the model is not finite at any start."""
        if not len(low) and not self.free:
            return Estimate(low, low, np.zeros(0, dtype=bool), True, low)
        residuals, scale = self._scaled()
        own = np.array(list(self.free.values()))
        low, high = (
            np.append(b, own * k) for b, k in zip((low, high), COMPONENT_BOUNDS, strict=True)
        )
        usable = []
        for start in starts:
            # For each start of the curve, the best of a ladder of the component's parameters.
            ladder = [np.append(start, own * k) for k in _COMPONENT_STARTS[: 5 if len(own) else 1]]
            costs = np.nan_to_num(
                [np.sum(residuals(v) ** 2) for v in ladder], nan=np.inf, posinf=np.inf
            )
            if costs.min() < np.inf:
                usable.append((costs.min(), ladder[int(np.argmin(costs))]))
        if not usable:
            return None
        best_first = [values for _, values in sorted(usable, key=lambda pair: pair[0])]
        noise = noise_of(residuals, best_first[0], low, high) if may_be_noisy else 0.0
        values, converged, at_bound = (
            minimise_roughly(residuals, best_first[0], low, high, noise)
            if noise
            else minimise(residuals, best_first[:_DESCENTS], low, high)
        )
        if self._rows.component:
            values, at_bound = _run_to_bounds(
                lambda v: scale * residuals(v), values, at_bound, low, high
            )
            converged |= bool(at_bound.any())
        steps = natural_steps(residuals, values, low, high)
        if isinstance(self._likelihood, StudentT):
            values, converged, at_bound, information = self._robustly(values, low, high, noise)
        else:
            information = self._information(values)
        errors = self._standard_errors(values, steps, information, low, high)
        separates = (
            self._likelihood.is_discrete
            and np.isin(self.rates, self._likelihood.support).sum() >= max(len(self.rates) - 1, 1)
            and scale * float(np.linalg.norm(residuals(values))) < 0.05
        )
        errors = np.where(at_bound | separates, np.nan, errors)
        return Estimate(values, errors, at_bound, converged, steps, bool(separates), noise)

    def _row_errors(self, values: Floats) -> Floats:
        predictor = self._predictor(values)[self._design.of_row]
        return (self._rows.rate - predictor) * np.sqrt(self._row_weights)

    def _information(self, values: Floats) -> Floats:
        """Fisher's, about each site's predictor."""
        mean = self._design.mean(self._predictor(values))
        if self._design.log_odds:
            return self._weights * mean * (1 - mean)
        variance = self._likelihood.unit_variance(mean.clip(*self._inner))
        information = self._weights / variance * (mean == mean.clip(*self._inner))
        if self._likelihood.is_discrete or "noise_sd" in self._rows.per_row:
            return information
        if isinstance(self._likelihood, Gamma) and "shape" in self._pins:
            return information * self._pins["shape"]
        spare = len(self._rows) - len(values)
        pearson = np.sum(self._row_errors(values) ** 2 / variance[self._design.of_row])
        return information * spare / max(pearson, 1e-300) if spare > 0 else 0 * information

    def _robustly(
        self, values: Floats, low: Floats, high: Floats, noise: float
    ) -> tuple[Floats, bool, Mask, Floats]:
        """Student-t: alternate between the noise and the parameters, from least squares."""
        noise_sd = 1.0 if "noise_sd" in self._rows.per_row else self._pins.get("noise_sd")
        previous = np.inf
        for _ in range(5 if noise else 50):
            scale, dof, cost = student_noise(
                self._row_errors(values), noise_sd, self._pins.get("dof")
            )

            def residuals(values: Floats, scale: float = scale, dof: float = dof) -> Floats:
                errors = self._row_errors(values) / scale
                return np.sign(errors) * np.sqrt(np.log1p(errors**2 / dof) / len(errors))

            values, converged, at_bound = (
                minimise_roughly(residuals, values, low, high, noise)
                if noise
                else minimise(residuals, [values], low, high)
            )
            settled, previous = previous - cost < 1e-8, cost
            if settled:
                break
        information = self._weights * (dof + 1) / (dof + 3) / scale**2
        return values, converged and settled, at_bound, information

    def _standard_errors(
        self, values: Floats, steps: Floats, information: Floats, low: Floats, high: Floats
    ) -> Floats:
        """NaN where the data do not tell the parameters apart."""
        most = float(information.max())
        if not 0 < most < np.inf:
            return np.full(len(values), np.nan)
        weights = np.sqrt(information / most)
        moves = independent_moves(lambda v: weights * self._predictor(v), values, steps, low, high)
        if len(moves) < len(values):
            return np.full(len(values), np.nan)
        columns, shifts = effects(moves)
        _, singular, directions = np.linalg.svd(columns, full_matrices=False)
        return np.linalg.norm(directions / singular[:, None] @ shifts, axis=0) / np.sqrt(most)


def _run_to_bounds(
    residuals: Residuals, values: Floats, at_bound: Mask, low: Floats, high: Floats
) -> tuple[Floats, Mask]:
    """Perfectly fitted choices flatten the deviance long before a bound, so try each outright."""
    at_bound = at_bound.copy()
    for index, bounds in itertools.product(reversed(range(len(values))), (high, low)):
        if np.isfinite(bounds[index]) and not at_bound.any():
            moved = np.where(np.arange(len(values)) == index, bounds, values)
            if np.sum(residuals(moved) ** 2) <= np.sum(residuals(values) ** 2) + 1e-6:
                values, at_bound[index] = moved, True
    return values, at_bound


def student_noise(
    errors: Floats, noise_sd: float | None, dof: float | None
) -> tuple[float, float, float]:
    """The scale and degrees of freedom that fit these errors, and the negative log likelihood."""
    typical = float(np.median(np.abs(errors)) or np.abs(errors).max() or 1)

    def unpack(logs: Floats) -> tuple[float, float]:
        freedom = dof or float(np.exp(logs[1]))
        pinned = noise_sd and noise_sd * np.sqrt(1 - 2 / freedom)
        return float(pinned or typical * np.exp(logs[0])), freedom

    def cost(logs: Floats) -> float:
        scale, freedom = unpack(logs)
        return -float(
            stats.t.logpdf(errors / scale, freedom).sum() - len(errors) * np.log(scale / typical)
        )

    bounds = [(-10.0, 20.0), (float(np.log(DOF_BOUNDS[0])), float(np.log(DOF_BOUNDS[1])))]
    best = optimize.minimize(cost, np.array([0, 1.5]), method="SLSQP", bounds=bounds, tol=1e-10)
    return *unpack(best.x), best.fun + len(errors) * np.log(typical)
