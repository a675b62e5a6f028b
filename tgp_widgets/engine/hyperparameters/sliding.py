"""Find the curve along which rows with errors in x are slid (see curves/orthogonal.py).

It is M, unless a pilot fit shows a discrepancy: a wrong model has the wrong slopes. The pilot has
its own kernel and no transform, so neither of the user's can tune the test for discrepancy.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from tgp_widgets._notes import Note, Notes
from tgp_widgets._text import count
from tgp_widgets._types import Floats
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.per_row import NOISE_SD
from tgp_widgets.data.x_errors import x_error_matrix
from tgp_widgets.engine.curves.orthogonal import (
    Feet,
    Function,
    Sliding,
    as_function,
    feet_with_noise,
    numbers_of,
)
from tgp_widgets.engine.hyperparameters.estimation import gain_over_none, sketched_best
from tgp_widgets.engine.model.kernels import read_kernel
from tgp_widgets.engine.model.transforms import Identity
from tgp_widgets.engine.numerics.progress import Progress
from tgp_widgets.engine.numerics.tensors import array, seeded_sample, tensor
from tgp_widgets.engine.posterior.mixture import Posterior
from tgp_widgets.engine.problem.record import Problem

_ROUNDS = 3
_SHOWN = 2.0  # nats over no discrepancy, which a right model seldom grants one
_RESOLVED = 2.0  # errors in x, or gaps between rows, in the pilot's shortest lengthscale
_PILOT_ROWS, _COMPRESSED_ROWS = 600, 20_000
_TOO_BENT = 1.0  # the SD of the second-order term, over that of a row
_BENT_SHARE = 0.02  # of the rows


def _resolution(rows: Observations) -> Floats:
    """Return the shortest lengthscale along each input at which the rows can show a slope."""
    given = rows.as_given
    raised = numbers_of(given) + x_error_matrix(given.per_row, given.axis, len(given))
    errors = given.axis.from_numbers(raised, remembers=False) - given.x.reshape(raised.shape)
    gaps = [spacing.occupied / len(spacing.x) for spacing in given.spacings]
    return _RESOLVED * np.maximum(np.median(errors, axis=0), gaps)


def _pilot(
    problem: Problem, rows: Observations, pinned: float | None, progress: Progress
) -> tuple[Posterior, float]:
    """Return a quick fit of the discrepancy to these rows, and its gain over none, in nats."""
    kernel = read_kernel("matern52", rows.x, rows.axis.inputs)
    pilot = replace(problem, rows=rows, kernel=kernel, transform=Identity(), forces_exact=False)
    # With finer detail, it would follow the noise, and its slopes would be wild.
    shortest = map(max, pilot.scales.shortest, _resolution(rows).tolist())
    vars(pilot).update(scales=replace(pilot.scales, shortest=tuple(shortest)))
    pins = {NOISE_SD: pinned} if pinned else {}
    best = sketched_best(pilot, pins, progress, is_rough=True)
    gain = gain_over_none(pilot, best, set(pilot.parameters) - set(pins))
    return Posterior.at(pilot, best.values, is_preview=True), gain


def _corrected(model: Function, pilot: Posterior, x: Floats) -> Floats:
    """Return M plus the pilot's discrepancy."""
    rows, heights = pilot.problem.rows, model(x)
    if (is_defined := np.isfinite(heights)).any():
        numbers = x[is_defined].reshape(-1, *rows.x.shape[1:])
        positions = rows.axis.from_numbers(numbers, remembers=False)
        heights[is_defined] += array(pilot.members[0].means(tensor(positions)))
    return heights


def _effective_parameters(pilot: Posterior) -> float:
    """Return how many degrees of freedom the pilot took from its rows: the sum of the leverages."""
    rows = pilot.problem.rows
    noise = pilot.typical_settings(rows.per_row, rows.x)[NOISE_SD]
    return float(np.sum(pilot.marginals(rows.x).moments[1] / np.square(noise)))


def _bend_notes(feet: Feet) -> Notes:
    """Return a note if the curve is far from straight within the errors of x."""
    bent = np.sqrt(feet.from_bends / feet.variances)
    if (size := int(np.sum(bent > _TOO_BENT))) <= _BENT_SHARE * len(bent):
        return ()
    text = (
        f"The curve bends too much within the error of x, in {count(size, 'row')}, most of all"
        f"{feet.rows.position(int(bent.argmax()), ' at ')}. Errors in x are allowed for as if it "
        "were nearly straight there, so a right model may seem off, and the parameters may be "
        "biased. Measure x more exactly there, or leave those rows out."
    )
    return (Note("x_errors_too_large", text),)


def with_slid_rows(problem: Problem, pinned: float | None, progress: Progress) -> Problem:
    """Return the problem with each row at its likeliest true x. `pinned` is σ_y, if that is."""
    rows = problem.rows
    most = _COMPRESSED_ROWS if rows.is_plottable else _PILOT_ROWS
    some = rows.take(np.sort(rows.order()[seeded_sample(len(rows), most)]))
    model = as_function(problem.model, rows)
    seen = numbers_of(rows)
    typical = np.median(x_error_matrix(rows.per_row, rows.axis, len(rows)), axis=0)
    fitted = len(problem.jacobian.curve.values) if problem.jacobian else 0
    feet, noise = feet_with_noise(model, some, pinned, fitted)
    sliding = Sliding(model, noise, np.array([seen.min(axis=0), seen.max(axis=0)]), typical)
    if _pilot(problem, sliding.slid(feet), pinned, progress)[1] > _SHOWN:
        # Rows that were slid along a wrong model would mislead the pilot, so they start in place.
        feet = Feet.find(model, some, noise, searches=False)
        slid = feet.slid_to(feet.x, some.y, feet.variances)
        for _ in range(_ROUNDS):
            pilot, _ = _pilot(problem, slid, pinned, progress)
            function = partial(_corrected, model, pilot)
            feet, noise = feet_with_noise(function, some, pinned, _effective_parameters(pilot))
            sliding = replace(sliding, function=function, noise=noise)
            slid = sliding.slid(feet)
    notes = problem.notes + _bend_notes(feet)
    return replace(problem, rows=sliding(rows), sliding=sliding, notes=notes)
