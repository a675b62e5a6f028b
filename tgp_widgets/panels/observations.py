"""Observations as layers of points and, for a component, against what it predicts for them."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tgp_widgets._types import Floats, Indices, Mask, totals
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.per_row import NOISE_SD
from tgp_widgets.data.x_errors import x_error_matrix
from tgp_widgets.engine.model.design import design_of
from tgp_widgets.engine.numerics.tensors import seeded_sample
from tgp_widgets.engine.posterior.predictive import expected_rates
from tgp_widgets.engine.solution import Solution
from tgp_widgets.panels.description import Layer, Panel, Scale

LABELS = {
    "training": "training data",
    "absorbed": "added to training",
    "held-out": "held out",
    "simulated": "simulated",
    "hand": "placed by hand",
    "outlier": "outlier",
}


FEW_TRIALS = 5  # below this, one proportion says too little to draw on its own
MAX_SHOWN = 10_000
_Z = 1.959963984540054  # the 97.5% point of the standard normal


def shown_rows(size: int) -> Indices:
    """Return all the rows, or a seeded sample of as many as can be told apart in a plot."""
    return seeded_sample(size, MAX_SHOWN)


def wilson(successes: Floats, trials: Floats) -> tuple[Floats, Floats]:
    """Return the ends of Wilson's 95% interval for a proportion."""
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * np.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return np.maximum(centre - half, 0), np.minimum(centre + half, 1)


_LONGEST_BAR = 1e-3  # of x, down to which a bar reaches on a log axis


def horizontal_bars(rows: Observations, along: int = 0) -> dict[str, Floats]:
    """Return a layer's `left` and `right` along one input, or nothing if that has no errors."""
    x_sd = x_error_matrix(rows.per_row, rows.axis, len(rows))[:, along]
    if not x_sd.any():
        return {}
    part = rows.axis.parts[along]
    x = part.to_numbers(rows.x.reshape(len(rows), -1)[:, along])
    least = _LONGEST_BAR * x if part.is_log else -np.inf
    ends = {"left": np.maximum(x - x_sd, least), "right": x + x_sd}
    return {side: part.from_numbers(end, remembers=False) for side, end in ends.items()}


def point_layer(rows: Observations, role: str, ids: Floats | None = None) -> Layer:
    """Return the rows as points, with any error bars, and arrows where they are censored."""
    rows = rows.as_given
    low = high = np.empty(0)
    if (bars := rows.per_row.get(NOISE_SD)) is not None:
        low, high = rows.y - bars, rows.y + bars
    elif "trials" in rows.per_row:
        low, high = wilson(rows.y, rows.size)
    ids = np.empty(0) if ids is None else ids
    sides = np.sign(rows.censored) if rows.is_censored else np.empty(0)
    if len(sides) and len(low):  # a limit has no error bar
        low, high = (np.where(sides, rows.rate, end) for end in (low, high))
    across: dict[str, Any] = horizontal_bars(rows) if rows.has_x_errors else {}
    label = LABELS[role]
    return Layer("points", role, label, rows.x, rows.rate, low, high, ids, states=sides, **across)


def outlier_rows(solution: Solution) -> list[Observations]:
    """Return the outliers, to be ringed, as one set of rows without bars; or no set, if none is."""
    if not len(solution.outliers):
        return []
    rows = solution.rows.take(solution.outliers)
    return [replace(rows, y=rows.rate, per_row={})]


def pooled_layer(x: Floats, successes: Floats, trials: Floats) -> Layer:
    """Return the proportions in runs of neighbouring x, since single trials are all 0 or 1."""
    runs = int(np.clip(np.sqrt(len(x)) / 1.5, 2, 25))
    edges = np.unique(x)[:-1]
    if len(edges) >= runs:
        edges = np.quantile(x, np.linspace(0, 1, runs + 1)[1:-1])
    _, run = np.unique(np.searchsorted(edges, x), return_inverse=True)
    won, tried, moment = (totals(run, weights) for weights in (successes, trials, x * trials))
    return Layer(
        "points", "pooled", "pooled, with 95%", moment / tried, won / tried, *wilson(won, tried)
    )


_HELP = (
    "Each point is one problem: what the corrected curve predicts for it, against what was "
    "observed. A good fit follows the diagonal. The crosses are what your model alone predicts."
)


def rates_panel(
    solution: Solution,
    rows: Observations,
    held_out: Mask,
    added: Observations | None = None,
    names: Sequence[str] = (),
) -> Panel:
    """Return the panel of predicted against observed rates, with a point for each site.

    A point's id is its site among `rows`; the `added` rows have none.
    """
    design = design_of(rows)
    is_binary = solution.problem.likelihood.counts_successes
    corrected, plain = expected_rates(solution.posterior, design)

    def by_site(part: Mask) -> tuple[Floats, Floats, Mask]:
        y, size = (totals(design.of_row, values * part) for values in (rows.y, rows.size))
        return y[size > 0], size[size > 0], size > 0

    y, size, seen = by_site(~held_out)
    needs_pooling = is_binary and np.median(size) < FEW_TRIALS
    layers = []
    for role, part in (("training", ~held_out), ("held-out", held_out)):
        won, tried, sites = by_site(part)
        no_bars = (np.empty(0), np.empty(0))
        bars = wilson(won, tried) if is_binary and not needs_pooling else no_bars
        ids = np.flatnonzero(sites).astype(np.float64)
        named = tuple(itertools.compress(names, sites))
        layers.append(
            Layer(
                "points", role, LABELS[role], corrected[sites], won / tried, *bars, ids, names=named
            )
        )
    if added is not None and len(added):
        added_design = design_of(added)
        observed = totals(added_design.of_row, added.y) / totals(added_design.of_row, added.size)
        predicted = expected_rates(solution.posterior, added_design)[0]
        layers.append(Layer("points", "held-out", LABELS["held-out"], predicted, observed))
    if needs_pooling:
        alone = pooled_layer(plain[seen], y, size)
        layers.append(pooled_layer(corrected[seen], y, size))
        layers.append(Layer("points", "alone", "model M", alone.x, alone.y))
    else:
        layers.append(
            Layer(
                "points",
                "alone",
                "model M",
                plain[seen],
                y / size,
                names=tuple(itertools.compress(names, seen)),
            )
        )

    # The range comes from M and the data alone, so that the axes hold still under a slider.
    values = np.array([0.0, 1.0]) if is_binary else np.append(plain, rows.rate)
    ends = np.array([values.min(), values.max()])
    low, high = ends + np.array([-0.04, 0.04]) * (np.ptp(ends) or 1)
    name = f"rate of {rows.y_name}" if is_binary else rows.y_name
    return Panel(
        "rates",
        "Predicted against observed",
        _HELP,
        Scale(f"predicted {name}", domain=(low, high)),
        Scale(f"observed {name}", domain=(low, high)),
        (Layer("line", "guide", "", ends, ends), *layers),
        section="curves",
    )
