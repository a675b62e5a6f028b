"""Rows whose x was measured with an error, and how fits of them fare."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import odrpack
import pandas as pd

import tgp_widgets as tgp
from tgp_widgets._notes import codes
from tgp_widgets._types import Floats


def line(x: Any, a: float, b: float) -> Any:
    return a + b * x


def decay(x: Any, a: float, k: float) -> Any:
    return a * np.exp(-k * x)


def peak(x: Any, a: float, centre: float, width: float) -> Any:
    return a * np.exp(-(((x - centre) / width) ** 2) / 2)


@dataclass(frozen=True)
class Case:
    """A true curve on 0 to 10, and typical errors, which differ from row to row."""

    function: Callable[..., Any]
    truth: tuple[float, ...]
    x_sd: float
    y_sd: float

    @property
    def curve(self) -> tgp.Curve:
        return tgp.Curve(self.function, p0=1.1 * np.array(self.truth))

    def rows(self, size: int, seed: int, extra: Callable[[Floats], Any] | None = None) -> Any:
        """Return measured rows. `extra` is a discrepancy that the truth has besides."""
        random = np.random.default_rng(seed)
        x = random.uniform(0, 10, size)
        x_sd, y_sd = np.array([[self.x_sd], [self.y_sd]]) * random.uniform(0.5, 1.5, (2, size))
        y = self.function(x, *self.truth) + (extra(x) if extra else 0)
        measured = {"x": random.normal(x, x_sd), "y": random.normal(y, y_sd)}
        return pd.DataFrame(measured | {"x_sd": x_sd, "y_sd": y_sd})


CASES = {
    "A line": Case(line, (1.0, 2.0), 0.5, 0.3),
    "A decay": Case(decay, (5.0, 0.4), 0.2, 0.05),
    "A peak": Case(peak, (3.0, 5.0, 1.2), 0.15, 0.05),
}
COLUMNS: dict[str, Any] = {"x": "x", "y": "y", "x_sd": "x_sd"}


def beside_odrpack(case: Case, rows: pd.DataFrame) -> tuple[float, float]:
    """Return the largest gap from odrpack's estimates, in its standard errors, and between those.

    The second is a share.
    """
    ours = case.curve.fit(rows, **COLUMNS, noise_sd="y_sd")
    theirs = odrpack.odr_fit(
        lambda x, beta: case.function(x, *beta),
        rows["x"].to_numpy(),
        rows["y"].to_numpy(),
        np.array(case.truth),
        weight_x=rows["x_sd"].to_numpy() ** -2.0,
        weight_y=rows["y_sd"].to_numpy() ** -2.0,
        maxit=500,
    )
    errors = np.sqrt(np.diag(theirs.cov_beta))
    gaps = np.abs(np.array(list(ours.params.values())) - theirs.beta) / errors
    shares = np.array(list(ours.standard_errors.values())) / errors - 1
    return float(gaps.max()), float(np.abs(shares).max())


def right_curve_outcomes(case: Case, size: int, seed: int, has_bars: bool) -> dict[str, float]:
    """Return how one fit of the right curve fared. Without bars, the noise in y is estimated."""
    rows, later = case.rows(size, seed), case.rows(40, 10**6 + seed)
    fit = tgp.fit(rows, **COLUMNS, model=case.curve, noise_sd="y_sd" if has_bars else None)
    table = fit.parameters
    naive = np.abs(table["naive_estimate"] - case.truth) < 1.96 * table["naive_sd"]
    return {
        "Rejected": fit.test_discrepancy().p_value <= 0.05,
        "A region": len(fit.regions()) > 0,
        "Check fails": fit.validate(later).status != "ok",
        "Parameters cover": ((table["lower"] < case.truth) & (case.truth < table["upper"])).mean(),
        "Naive ones": naive.mean(),
        "Told of a bend": "x_errors_too_large" in codes(fit.notes),
    }


def wrong_curve_outcomes(case: Case, size: int, seed: int, has_bars: bool) -> dict[str, float]:
    """Return how one fit fared, where the truth has a wave that the curve lacks."""
    height = 3 * np.hypot(
        case.y_sd, case.x_sd * np.ptp(case.function(np.arange(11), *case.truth)) / 10
    )

    def wave(x: Floats) -> Floats:
        return height * np.sin(1.3 * x)

    rows = case.rows(size, seed, wave)
    fit = tgp.fit(rows, **COLUMNS, model=case.curve, noise_sd="y_sd" if has_bars else None)
    x = np.linspace(0.5, 9.5, 50)
    band, truth = fit.predict(x), case.function(x, *case.truth) + wave(x)
    return {
        "Rejected": fit.test_discrepancy().p_value <= 0.05,
        "Band covers": ((band["lower"] < truth) & (truth < band["upper"])).mean(),
        "Check fails": fit.validate(case.rows(40, 10**6 + seed, wave)).status != "ok",
        "Told of a bend": "x_errors_too_large" in codes(fit.notes),
    }
