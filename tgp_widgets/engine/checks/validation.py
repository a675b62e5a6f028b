"""A fit's predictive distribution at held-out rows, handed to the calibration checks.

Very many rows are sampled, but for those that lie too far out to be left to a sample.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tgp_widgets._limits import MAX_CHECKED
from tgp_widgets._notes import Note, Notes, merged_notes
from tgp_widgets._text import count
from tgp_widgets._types import Floats, Indices
from tgp_widgets.calibration.check import (
    Calibration,
    JointCalibration,
    require_held_out,
    together,
    with_spread,
)
from tgp_widgets.calibration.verdict import doubts
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.ties import Correlation, Membership
from tgp_widgets.engine.arguments.output_rows import Cells, empty_cell_notes
from tgp_widgets.engine.checks.held_out import HeldOut, completion_notes
from tgp_widgets.engine.checks.repeats import overlap_notes
from tgp_widgets.engine.checks.scoring import score_rows
from tgp_widgets.engine.model.design import design_of
from tgp_widgets.engine.numerics.tensors import array, seeded_sample, tensor
from tgp_widgets.engine.posterior.mixture import Posterior
from tgp_widgets.engine.posterior.predictive import expected_rates
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.problem.stacked import AnyProblem

_SCREENED, _SCORED = 2_000, 20
_CHANCE = 1e-3  # that honest predictions leave any of the rows this far out


def _means(posterior: Posterior, rows: Observations) -> Floats:
    """Return a rough mean of each row, without the variances, which cost far more."""
    problem = posterior.problem
    latent = posterior.members[0]
    if rows.component:
        design = design_of(rows)
        return expected_rates(posterior, design)[0][design.of_row]
    x = tensor(rows.x)
    prior = problem.prior(latent.values, x, problem.model_at(rows.x))
    return array(prior.f(prior.mean + latent.means(x)))


def _largest(
    posterior: Posterior, rows: Observations, mean: Floats, variance: Floats, size: int
) -> Indices:
    likelihood = posterior.problem.likelihood
    settings = posterior.settings(rows.per_row, rows.x)[0]
    noise = likelihood.mean_variance(mean.clip(*likelihood.support), 0 * mean, settings)
    squares = (rows.size * rows.shortfall(mean)) ** 2 / (noise + rows.size**2 * variance + 1e-200)
    return np.argsort(-squares, kind="stable")[:size]


def extreme_rows(posterior: Posterior, rows: Observations) -> Indices:
    """Return the indices of the rows that are too far from their predictions for chance."""
    means = _means(posterior, rows)
    largest = _largest(posterior, rows, means, 0 * means, _SCORED if rows.component else _SCREENED)
    if not rows.component:
        some = rows.take(largest)
        largest = largest[_largest(posterior, some, *posterior.marginals(some.x).moments, _SCORED)]
    scores = score_rows(posterior, rows.take(largest))
    return largest[2 * np.minimum(scores.up_to, 1 - scores.below) < _CHANCE / len(rows)]


_FEW_ROWS = 100
_ON_THE_METHOD = ("simulated", "beta_not_counted")  # notes that the joint check makes for itself


def checked_sample(posterior: Posterior, rows: Observations, size: int) -> Observations:
    """Return the rows or, of very many, a sample and those that lie far out.

    The check costs the cube of the number of points.
    """
    if len(rows) <= size:
        return rows
    kept = rows.order()[seeded_sample(len(rows), size, posterior.problem.seed)]
    note = f"The check uses a random sample of {size:,} of the {len(rows):,} held-out points."
    if len(far := np.setdiff1d(extreme_rows(posterior, rows), kept)):
        kept = np.append(kept, far)
        note += f" It also takes {count(len(far), 'point')} too far out for chance"
        note += rows.position(far[0], ", such as at ") + "."
    return replace(rows.take(np.sort(kept)), notes=(*rows.notes, Note("sampled_check", note)))


def validate_rows(
    posterior: Posterior, rows: Observations, basis: str, estimated: bool
) -> Calibration:
    """Return the calibration check on held-out rows.

    `estimated` is whether estimates of the hyperparameters are taken as known.
    """
    require_held_out(len(rows))
    problem, likelihood = posterior.problem, posterior.problem.likelihood
    likelihood.check(rows)
    is_mixture = len(posterior.members) > 1
    rows = checked_sample(posterior, rows, MAX_CHECKED // 2 if is_mixture else MAX_CHECKED)
    notes = rows.notes + _caveats(rows, problem, estimated and not is_mixture)
    held = HeldOut(posterior, {problem.name: rows})
    notes += completion_notes(rows)
    notes += overlap_notes(held.as_measured[problem.name].as_given, problem.rows.as_given, held.sd)
    check = held.check(basis, notes + doubts(posterior.notes))
    if likelihood.is_discrete or not rows.named.is_plottable:
        return check
    return with_spread(check, rows.named.x, rows.axis.named.name)


def validate_together(
    posterior: Posterior[AnyProblem], cells: Cells, basis: str, alone: Callable[..., Calibration]
) -> JointCalibration:
    """Return the check of all the held-out cells, and of each output. `cells` may omit outputs.

    `alone` checks one output, given its name and its rows.
    """
    outputs = posterior.outputs
    cells = {name: cells[name] for name in outputs if len(cells.get(name, ()))}
    require_held_out(len(cells))
    notes = empty_cell_notes(cells)
    share = MAX_CHECKED // (2 if len(posterior.members) > 1 else 1) // len(cells)
    cells = {name: checked_sample(outputs[name], rows, share) for name, rows in cells.items()}
    by_output = {name: alone(name, rows) for name, rows in cells.items()}
    if len(by_output) == 1:
        return together(next(iter(by_output.values())), by_output, list(outputs))
    of_outputs = {
        name: tuple(note for note in check.notes if note.code not in _ON_THE_METHOD)
        for name, check in by_output.items()
    }
    whole = HeldOut(posterior, cells).check(basis, notes + merged_notes(of_outputs))
    return together(whole, by_output, list(outputs))


def _groups_sentence(held: Membership, training: Membership) -> str:
    is_new = held.among(training) < 0
    known = int((~is_new).sum())
    new = count(held.take(is_new).size, "new group")
    if not known:
        return f"The held-out rows come from {new}, so they check predictions for new groups."
    if known == len(held):
        return (
            "The held-out rows come from groups that the fit has seen, so they do not check "
            "predictions for a new group."
        )
    return (
        f"The check has {count(known, 'held-out row')} from groups that the fit has seen, and "
        f"{count(len(held) - known, 'row')} from {new}."
    )


def _caveats(rows: Observations, problem: Problem, estimated: bool) -> Notes:
    training = problem.rows
    notes = []
    if estimated and len(training) < _FEW_ROWS:
        text = (
            f"The check takes the correction's settings, estimated from {len(training)} rows, as "
            "known. With so few, it can fail even when the kernel is right; "
            "hyperparameters='average' allows for that."
        )
        notes.append(Note("plug_in_check", text))
    if beyond := int(problem.is_beyond(rows.as_given).sum()):
        text = (
            f"{count(beyond, 'held-out point')} {'lies' if beyond == 1 else 'lie'} beyond the "
            "training data, where the predictions rest on the model and on assumptions alone."
        )
        notes.append(Note("beyond_training", text))
    if isinstance(rows.ties, Membership) and problem.groups is not None:
        notes.append(Note("held_out_groups", _groups_sentence(rows.ties, problem.groups)))
    is_linked = isinstance(rows.ties, Correlation) and rows.ties.is_linked_to(training.ties)
    if isinstance(rows.ties, Correlation) and not is_linked:
        text = "The held-out rows' errors are taken as independent of the training rows'."
        notes.append(Note("independent_errors", text))
    return tuple(notes)
