"""The solves that an `ODE` takes to fit, beside SciPy's `least_squares` around `solve_ivp`.

Both solve with LSODA at rtol 1e-10, from the same start. The error is the distance from a fully
converged fit, in standard errors. `ODE.fit` is the curve alone, and `tgp.fit` adds the
discrepancy.

    python -m benchmarks.ode_solves
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
from scipy import integrate, optimize

import tgp_widgets as tgp
from tgp_widgets._types import Floats

RUNS = 5


def decay(t: float, y: Floats, rate: float) -> Any:
    return -rate * y


def absorption(t: float, y: Floats, uptake: float, clearance: float) -> Any:
    return [-uptake * y[0], uptake * y[0] - clearance * y[1]]


def epidemic(t: float, y: Floats, contact: float, recovery: float) -> Any:
    infections = contact * y[0] * y[1] / 763
    return [-infections, infections - recovery * y[1]]


def predation(t: float, y: Floats, birth: float, loss: float, death: float, gain: float) -> Any:
    return [(birth - loss * y[1]) * y[0], (gain * y[0] - death) * y[1]]


def robertson(t: float, y: Floats, slow: float, middling: float) -> Any:
    first, second, third = slow * y[0], middling * y[1] * y[2], 3e7 * y[1] ** 2
    return [second - first, first - second - third, third]


@dataclass(frozen=True)
class Case:
    rhs: Callable[..., Any]
    y0: list[Any]  # names come last in `truth`
    truth: dict[str, float]
    observed: int
    times: Floats
    noise: float

    def solved(self, values: Floats) -> Floats:
        named = dict(zip(self.truth, values, strict=True))
        taken = tuple(value for name, value in named.items() if name not in self.y0)
        y0, span = [named.get(each, each) for each in self.y0], (0, self.times[-1])
        options: Any = {"t_eval": self.times, "args": taken, "rtol": 1e-10, "atol": 1e-12}
        return np.asarray(integrate.solve_ivp(self.rhs, span, y0, "LSODA", **options).y)[
            self.observed
        ]


CASES = [
    Case(decay, ["start"], {"rate": 0.4, "start": 5}, 0, np.linspace(0, 8, 25), 0.1),
    Case(
        absorption,
        ["dose", 0],
        {"uptake": 1.5, "clearance": 0.1, "dose": 10},
        1,
        np.geomspace(0.25, 24, 12),
        0.3,
    ),
    Case(
        epidemic,
        [762, "first"],
        {"contact": 1.7, "recovery": 0.45, "first": 1},
        1,
        np.arange(1.0, 15),
        10,
    ),
    Case(
        predation,
        ["hares", 5],
        {"birth": 0.55, "loss": 0.027, "death": 0.8, "gain": 0.024, "hares": 34},
        0,
        np.arange(21.0),
        3,
    ),
    Case(robertson, [1, 0, 0], {"slow": 0.04, "middling": 1e4}, 0, np.geomspace(1, 1e4, 20), 0.01),
]


def _counted(work: Callable[[], Any]) -> tuple[Any, int, float]:
    """Every start of a solver counts, whoever makes it."""
    start = integrate.LSODA.__init__
    with mock.patch.object(integrate.LSODA, "__init__", autospec=True, side_effect=start) as starts:
        began = time.perf_counter()
        return work(), starts.call_count, time.perf_counter() - began


def _run(case: Case, seed: int) -> Iterator[tuple[float, float, float]]:
    """The solves, the seconds and the error of SciPy, of `ODE.fit` and of `tgp.fit`."""
    random, truth = np.random.default_rng(seed), np.array(list(case.truth.values()), dtype=float)
    y = case.solved(truth) + random.normal(0, case.noise, len(case.times))
    p0 = truth * np.exp(random.uniform(-0.2, 0.2, len(truth)))
    model = tgp.ODE(case.rhs, case.y0, p0, observed=case.observed)

    def residuals(values: Floats) -> Floats:
        return case.solved(values) - y

    def ours(fitted: Any) -> Floats:
        return np.array(list(fitted.params.values()))

    found = [
        _counted(lambda: optimize.least_squares(residuals, p0).x),
        _counted(lambda: ours(model.fit(x=case.times, y=y))),
        _counted(lambda: ours(tgp.fit(x=case.times, y=y, model=model).model)),
    ]
    tight: Any = {"x_scale": "jac", "diff_step": 1e-4, "ftol": 1e-14, "xtol": 1e-12, "gtol": None}
    best = optimize.least_squares(residuals, found[0][0], "3-point", **tight)
    for values, solves, seconds in found:
        yield solves, seconds, float(np.linalg.norm(best.jac @ (values - best.x))) / case.noise


def main() -> None:
    print(f"Means of {RUNS} runs; the worst ratio and the worst error")
    for case in CASES:
        runs = np.array([list(_run(case, seed)) for seed in range(RUNS)])
        print(case.rhs.__name__)
        for index, name in enumerate(("least_squares", "ODE.fit", "tgp.fit")):
            solves, seconds, errors = runs[:, index].T
            ratios = solves.mean() / runs[:, 0, 0].mean(), (solves / runs[:, 0, 0]).max()
            print(
                f"  {name:<14}{solves.mean():6.1f} solves, ratio {ratios[0]:.2f} ({ratios[1]:.2f})"
                f"{seconds.mean():7.2f} s, error {errors.max():.1g}"
            )


if __name__ == "__main__":
    main()
