"""The Compare tab: its candidates, its contest and its table."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._text import count, number, probability
from tgp_widgets._types import Indices
from tgp_widgets.studies.comparison import Contest
from tgp_widgets.studies.leakage import SEEN
from tgp_widgets.widgets.request import Outcome, Request
from tgp_widgets.widgets.settings import Settings

CHOICES = ("model", "transform", "kernel")
_KERNELS = ("rbf", "matern52", "matern32", "matern12")
_MOST_LEFT_OUT, _FOLDS = 20, 10  # each group that is left out in turn takes a fit
_VERDICTS = {"ok": "✓ ok", "too_few": "too few"}


def candidates(
    settings: Settings, varied: Collection[str], shown: Outcome | None
) -> list[dict[str, Any]]:
    """For each of CHOICES, by their names in its menu. The present one is always among them."""
    menus, present = settings._menus, settings._as_json()
    ruled_out = shown.ruled_out if shown else {}
    offered = {
        "model": list(menus["model"].options),
        "transform": [name for name in menus["transform"].options if name not in ruled_out],
        "kernel": list(_KERNELS),
    }
    return [
        {
            name: menus[kind].options[name]
            for name in (present[kind], *offered[kind] * (kind in varied))
        }
        for kind in CHOICES
    ]


def unpinned(request: Request) -> dict[str, Any]:
    """The traits with every slider on auto, since a pin suits one candidate only."""
    a = request.arguments
    return {
        "lengthscale": "shared"
        if request.held_out.rows.axis.inputs and a.shares_lengthscale
        else None,
        "amplitude": None,
        "kernel_params": {},
        "inverse_temperature": None,
    } | ({} if "noise_sd" in a.per_row or a.noise_varies else {"noise_sd": None})


def conditions(request: Request, by_group: bool) -> Hashable:
    """A table holds for as long as these stay equal."""
    a, held = request.arguments, request.held_out
    return (
        request.common,
        a.hyperparameters,
        a.inference,
        request.limits,
        held.measured_key,
        by_group,
    )


def contest(request: Request, groups: Indices | None) -> Contest:
    """`groups` are held out whole, for each complete row. Any other point is one of its own."""
    held, split = request.held_out.measured(), request.held_out.split
    given = replace(
        request.arguments, likelihood=request.likelihood, limits=request.limits, **unpinned(request)
    )
    training = split.arguments(given)

    def with_own(known: Indices, more: int) -> Indices:
        labels = np.append(known, -1 - np.arange(more))
        return np.unique(labels, return_inverse=True)[1]

    if len(held):
        own = None if groups is None else with_own(groups[held.mask], len(held.added))
        return Contest(training, replace(held.observations, notes=()), own)
    if groups is None:
        return Contest(training, None)
    folds = _FOLDS if groups.max() + len(split.absorbed) >= _MOST_LEFT_OUT else None
    if len(split.absorbed):
        return Contest(training, None, folds=folds, split_by=with_own(groups, len(split.absorbed)))
    labels = np.zeros(given.given_rows, dtype=np.intp)
    labels[held.rows.positions] = groups
    return Contest(training, None, folds=folds, split_by=labels)


def _with_error(value: float, error: float, decimals: int) -> str:
    return f"{value:.{decimals}f} ± {error:.{decimals}f}".replace("-", "−")


def _cells(row: Mapping[Any, Any], is_best: bool, is_checked: bool) -> dict[str, tuple[str, float]]:
    """By heading: the text, and what it sorts by."""
    evidence = f"{'≥ ' * bool(row['is_elbo'])}{row['log_evidence']:.1f}".replace("-", "−")
    behind = _with_error(row["behind"], row["behind_se"], 3)
    tie = " (tie)" * bool(row["behind"] <= 2 * row["behind_se"])
    test = row["discrepancy_p_value"]
    cells = {
        "log score": (_with_error(row["log_score"], row["log_score_se"], 3), row["log_score"]),
        "behind": ("best" if is_best else behind + tie, row["behind"]),
        "δ": (number(row["delta"]), row["delta"]),
        "u_δ": (number(row["u_delta"]), row["u_delta"]),
        "model p": (probability(test), test),
        "log evidence": (evidence, row["log_evidence"]),
    }
    if is_checked:
        status = _VERDICTS.get(row["status"], f"✕ {row['status']}".replace("_", " "))
        cells["χ² p"] = probability(row["p_value"]), row["p_value"]
        cells["check"] = status, float(row["status"] != "ok")
    if row["error"]:
        return {name: ("failed" * (name == "log score"), np.nan) for name in cells}
    return cells


def described(table: pd.DataFrame, scored: Contest) -> dict[str, Any]:
    """For js/src/table.ts."""
    held_out = scored.held_out
    rows = [
        _cells(row, index == 0, held_out is not None)
        for index, row in enumerate(table.to_dict("records"))
    ]
    ranks = np.arange(len(table))
    columns = [{"label": "rank", "text": [str(rank + 1) for rank in ranks], "order": ranks}]
    columns += [
        {"label": name, "text": table[name].tolist(), "order": pd.factorize(table[name], True)[0]}
        for name in CHOICES
    ]
    for label in rows[0]:
        text, order = zip(*(row[label] for row in rows), strict=True)
        columns.append({"label": label, "text": text, "order": np.array(order)})
    how = (
        "by cross-validation"
        if held_out is None
        else f"on {count(len(held_out), 'held-out point')}"
    )
    return {
        "columns": columns,
        "remarks": (table["error"] + table["notes"]).tolist(),
        "caption": f"Ranked {how}, with every slider on auto. The score is of the corrected "
        "curve, so a wrong model can rank high: δ and “model p” judge the model itself."
        + f" {SEEN}"
        * bool(table["notes"].str.contains(SEEN, regex=False).any()),
    }
