"""Predict each training row without it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._notes import Note, Notes
from tgp_widgets._text import error_text
from tgp_widgets._types import Indices
from tgp_widgets.calibration.scores import ScoredRows, Scores
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.splits import require_several, split_groups
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.checks.scoring import joined, score_rows
from tgp_widgets.engine.numerics.tensors import seeded_sample
from tgp_widgets.engine.posterior.mixture import Posterior

MAX_FOLDS = 100
_MANY_GROUPS, _FOLDS = 20, 10  # each fold is a fit
MAX_SCORED = 20_000  # rows; a quarter as many where that takes quadrature

_HELD = Note(
    "held_estimates",
    "Estimates of hyperparameters are held as each row is left out, and a curve's "
    "parameters move only linearly. With folds=, all are estimated again.",
)

_CENSORED = Note(
    "censored_scores",
    "A censored row scores the predicted chance of its tail. Its CRPS leaves out what lies beyond "
    "its limit, and it is covered by the share of its tail that is.",
)


def scored_sample(rows: Observations, size: int, seed: int) -> tuple[Indices, Notes]:
    if len(rows) <= size:
        return np.arange(len(rows)), ()
    note = f"The scores come from a random sample of {size:,} of the {len(rows):,} rows."
    return np.sort(rows.order()[seeded_sample(len(rows), size, seed)]), (
        Note("sampled_scores", note),
    )


def _assign_folds(rows: Observations, folds: Any, groups: Indices | None, seed: int) -> Indices:
    require_several(groups)
    # Numbering in sorted order makes the same folds come out however the table is ordered.
    units = np.argsort(rows.order()) if groups is None else groups
    total, kind = int(units.max()) + 1, "rows" if groups is None else "groups"
    most = min(total, MAX_FOLDS)
    if folds is None and total > MAX_FOLDS:
        raise ValueError(
            f"split_by gives {total:,} groups, too many to leave out in turn. Give folds=10."
        )
    folds = total if folds is None else folds
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= most:
        raise ValueError(
            f"folds must be a whole number from 2 to {most}, for {total:,} {kind}, not {folds!r}. "
            "None leaves out one at a time."
        )
    return np.asarray(np.random.default_rng(seed).permutation(total)[units] % folds)


def cross_validate(
    arguments: Arguments,
    posterior: Posterior,
    folds: Any,
    split_by: Any,
    refit: Callable[[Arguments], Posterior],
    most: int = MAX_SCORED,
) -> ScoredRows:
    problem = posterior.problem
    rows, fold = problem.rows, None
    kept, notes = scored_sample(
        rows, min(most, MAX_SCORED // (1 if problem.is_gaussian else 4)), problem.seed
    )
    scored = rows.take(kept)
    groups = split_groups(arguments.data, split_by, rows, arguments.given_rows)
    if folds is None and split_by is None and groups is not None and groups.max() >= _MANY_GROUPS:
        folds, text = _FOLDS, f"The groups were left out in {_FOLDS} folds, not one by one."
        notes += (Note("grouped_folds", text),)
    if folds is None and groups is None:
        if problem.jacobian and not posterior.members[0].kernel.curve_term:
            # Or a curve's parameters would come free of charge.
            posterior = Posterior.at(problem.with_term(problem.curve_term()), posterior.values)
        scores = score_rows(posterior, scored, leave_out=True)
        notes += (_HELD,)
    else:
        fold, parts = _assign_folds(rows, folds, groups, problem.seed), []
        for index in np.unique(fold[kept]):
            try:
                rest = refit(arguments.on_axis(rows.axis).take(rows.positions[fold != index]))
                parts.append(score_rows(rest, scored.take(fold[kept] == index)))
            except ValueError as error:
                raise ValueError(f"Without fold {index}: {error_text(error)}") from error
        back = np.argsort(np.argsort(fold[kept], kind="stable"))
        scores = Scores(*np.array(dataclasses.astuple(joined(parts)))[:, back])
    notes += (_CENSORED,) * scored.is_censored
    index = pd.Index(scored.positions) if rows.labels is None else rows.labels[scored.positions]
    groups, fold = (each if each is None else each[kept] for each in (groups, fold))
    return ScoredRows(scores, index, groups, fold, notes)
