"""What the data show about their own scatter, and the arguments that would allow for it."""

from typing import Any, Self

import numpy as np

from tgp_widgets._notes import Note, Notes, codes
from tgp_widgets._text import number
from tgp_widgets._types import Floats
from tgp_widgets.data.censoring import as_words
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.per_row import NOISE_SD
from tgp_widgets.engine.arguments.methods import read_methods
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.model.likelihoods import Likelihood
from tgp_widgets.engine.model.transforms import Exp
from tgp_widgets.engine.problem.clustering import clustering
from tgp_widgets.engine.problem.overdispersion import excess_scatter
from tgp_widgets.engine.problem.piles import Pile, piles
from tgp_widgets.engine.problem.record import Problem

OVERDISPERSED, PILED, ADDITIVE = "overdispersed", "piled_at_limit", "additive_noise"
CLUSTERED = "clustered"


class _ColumnNote(Note):
    """It keeps the column, which the explorer could not find again from all of its rows."""

    column: str | int

    def about(self, column: str | int) -> Self:
        self.column = column
        return self

    def __reduce__(self) -> Any:
        return *super().__reduce__(), vars(self)


def _cluster_notes(problem: Problem, arguments: Arguments) -> Notes:
    if problem.rows.ties is not None or (found := clustering(problem, arguments)) is None:
        return ()
    text = (
        f"Rows with the same {found.column} lie on the same side of the rest, so they are not "
        "independent. That can pass for a discrepancy, and makes the bands too narrow. If those "
        f"are subjects, batches or runs, use groups={found.column!r}."
    )
    if found.has_few_levels:
        text += " With so few values it may rather be an input, such as a treatment: add it to x."
    return (_ColumnNote(CLUSTERED, text).about(found.column),)


def _overdispersion_notes(rows: Observations, model: Floats, likelihood: Likelihood) -> Notes:
    groups = None if rows.ties is None else rows.ties.codes
    ratio = excess_scatter(rows, model, likelihood.counts_successes, groups)
    if ratio is None:
        return ()
    text = (
        f"Neighbouring counts differ more than {likelihood.name} counts can, with about "
        f"{number(ratio, 2)} times the variance. That scatter can pass for a discrepancy, and "
        f"makes the bands too narrow. Use likelihood={likelihood.overdispersed!r}."
    )
    return (Note(OVERDISPERSED, text),)


def _pile_note(rows: Observations, found: list[Pile]) -> Note:
    ends = " and ".join(
        f"exactly {pile.value:g}, its {'least' if pile.side < 0 else 'greatest'} value, in "
        f"{pile.size:,} rows"
        for pile in found
    )
    flags = " and ".join(f"{'left' if pile.side < 0 else 'right'!r}" for pile in found)
    return Note(
        PILED,
        f"{rows.y_name} is {ends}. If those are limits of the measurement, taking them as values "
        f"biases the fit. Mark them with censored=, as {flags}.",
    )


def _model_by_row(problem: Problem) -> Floats:
    return problem.model(problem.design.x)[problem.design.of_row]


def scatter_notes(problem: Problem, arguments: Arguments) -> Notes:
    """Those that every fit gets. `arguments` are those that the problem was made from."""
    if problem.rows.component:
        return ()
    return _cluster_notes(problem, arguments) + _likelihood_notes(problem)


def _likelihood_notes(problem: Problem) -> Notes:
    rows, likelihood = problem.rows, problem.likelihood
    if likelihood.is_discrete and not likelihood.overdispersed:
        return ()
    if likelihood.is_discrete:
        return _overdispersion_notes(rows, _model_by_row(problem), likelihood)
    found = piles(rows, lambda: _model_by_row(problem))
    return (_pile_note(rows, found),) if found else ()


def additive_noise_notes(problem: Problem) -> Notes:
    """For the explorer, where one click on exp is easily taken for a fit to log y."""
    rows = problem.rows
    is_plain = problem.likelihood.is_gaussian and not (rows.component or NOISE_SD in rows.per_row)
    if not (is_plain and isinstance(problem.transform, Exp) and rows.y.min() > 0):
        return ()
    text = (
        "The exp transform makes the discrepancy multiply the model, but the noise is still added "
        "to it. If errors are a percentage of the value, use likelihood='lognormal'."
    )
    return (Note(ADDITIVE, text),) * (not problem.noise.varies)


def _flags_for(found: list[Pile], arguments: Arguments) -> Any:
    """Rows beyond a pile, which can only be held-out ones, were evidently measured."""
    rows = arguments.read_rows()
    sides = rows.censored.copy()
    for pile in found:
        sides[(rows.y == pile.value) & (sides == 0)] = pile.side
    # An incomplete row stays so: its flag is empty, and so cannot clash with its text.
    flags = np.full(arguments.given_rows, None, dtype=object)
    flags[rows.positions] = as_words(sides)
    return flags


def suggested_changes(problem: Problem, arguments: Arguments) -> dict[str, dict[str, Any]]:
    """By the code of each note that applies: the arguments of `fit` that would act on it.

    `arguments` may have more rows than the problem, as the explorer's have the held-out ones.
    """
    present = codes((*problem.notes, *additive_noise_notes(problem)))
    found: dict[str, dict[str, Any]] = {}
    for note in problem.notes:
        if isinstance(note, _ColumnNote):
            found[CLUSTERED] = {"groups": note.column}
            found[CLUSTERED] |= {NOISE_SD: None} if arguments.noise_varies else {}
            found[CLUSTERED] |= (
                {"inference": "auto"} if read_methods(arguments)[1] == "mcmc" else {}
            )
    if OVERDISPERSED in present:
        found[OVERDISPERSED] = {"likelihood": problem.likelihood.overdispersed}
    if PILED in present:
        flags = _flags_for(piles(problem.rows, lambda: _model_by_row(problem)), arguments)
        found[PILED] = {"censored": flags} | ({NOISE_SD: None} if arguments.noise_varies else {})
    if ADDITIVE in present:
        found[ADDITIVE] = {"likelihood": "lognormal", NOISE_SD: None}
    return found
