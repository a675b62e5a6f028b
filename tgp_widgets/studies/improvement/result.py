"""`improvements` runs the search on a solution. `Fit.improve` and the explorer show its result."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from tgp_widgets._hooks import improve
from tgp_widgets._notes import Note, Notes
from tgp_widgets._text import count, number, probability
from tgp_widgets._types import Floats
from tgp_widgets.calibration.verdict import LEVEL
from tgp_widgets.engine.curves.curve import Curve
from tgp_widgets.engine.diagnostics.own_error import own_error_shows
from tgp_widgets.engine.numerics.progress import Tasks, unwatched
from tgp_widgets.engine.solution import AnySolution
from tgp_widgets.studies.improvement.given import names_in, read_terms, with_functions
from tgp_widgets.studies.improvement.judging import Ranked
from tgp_widgets.studies.improvement.plainest import plain_form
from tgp_widgets.studies.improvement.remainder import Remainder, discrepancy_p_value
from tgp_widgets.studies.improvement.sample import MAX_SPARE_COLUMNS, Sample
from tgp_widgets.studies.improvement.search import Search
from tgp_widgets.studies.improvement.theory import Theory, theory_of
from tgp_widgets.studies.improvement.wording import words_for

COLUMNS = ["change", "formula", "model", "gain", "p_value", "explained", "discrepancy_p_value"]
MOST_LISTED = 20
_WORTH_SAYING = 0.05  # the share of the errors that an edit removes


@dataclass(frozen=True, eq=False)
class Improvement:
    """One edit of the model. The fields up to `discrepancy_p_value` are those of `Fit.improve`."""

    change: str
    formula: str
    model: Curve
    gain: float
    p_value: float
    explained: float
    discrepancy_p_value: float
    scatter: float  # the size of its residuals, as a share of the present ones
    is_tied: bool  # the data cannot tell it from the first edit
    is_rival: bool  # it mends the same misfit as the first, so the two are alternatives
    _theory: Theory = field(repr=False)

    @np.errstate(all="ignore")
    def shift(self, x: Floats, output: int = 0) -> Floats | None:
        """Return the edited curve less the present one, at the engine's x.

        It is None if the edit reads a column that the engine's x lacks, and NaN where undefined.
        """
        edited = self._theory.away_from_rows(x, output)
        problem = self._theory.setting.sample.problems[output]
        return (
            None
            if edited is None
            else edited.clip(*problem.likelihood.support) - problem.model.where_defined(x)
        )

    def shift_at_rows(self, output: int = 0) -> tuple[Floats, Floats]:
        """Return the engine's x of the rows that were searched, and the same change at each."""
        sample = self._theory.setting.sample
        problem = sample.problems[output]
        edited = self._theory.curve[sample.output_index == output].clip(*problem.likelihood.support)
        return problem.rows.x, edited - problem.sites.model[problem.design.of_row]


@dataclass(frozen=True, eq=False)
class Improvements:
    """The edits that earn their place, best first; a sentence about them; and caveats."""

    edits: Sequence[Improvement]
    verdict: str
    notes: Notes

    def table(self) -> pd.DataFrame:
        rows = [[getattr(edit, column) for column in COLUMNS] for edit in self.edits]
        table = ImprovementTable(rows, columns=COLUMNS).astype(dict.fromkeys(COLUMNS[3:], float))
        table = ImprovementTable(table)
        table.attrs.update(verdict=self.verdict, notes=tuple(map(str, self.notes)))
        return table


class ImprovementTable(pd.DataFrame):
    """A DataFrame that shows its verdict and notes, and its formulas in full.

    Whatever is taken from it is a plain DataFrame.
    """

    _SHOWN: ClassVar[dict[str, Any]] = {
        "gain": "{:.1f}".format,
        "p_value": probability,
        "explained": "{:.0%}".format,
        "discrepancy_p_value": probability,
    }

    def _sentences(self) -> list[str]:
        return [
            self.attrs.get("verdict", ""),
            *(f"Note: {note}" for note in self.attrs.get("notes", ())),
        ]

    def _as_words(self) -> pd.DataFrame:
        """Return it as text, without the models, which would only repeat the formulas."""
        plain = pd.DataFrame(self).drop(columns="model", errors="ignore")
        return plain.assign(
            **{n: plain[n].map(show) for n, show in self._SHOWN.items() if n in plain}
        )

    def __repr__(self) -> str:
        return "\n".join([self._as_words().to_string()] * bool(len(self)) + self._sentences())

    def _repr_html_(self) -> str:
        table = self._as_words().to_html() if len(self) else ""
        paragraphs = "".join(f"<p>{html.escape(text)}</p>" for text in self._sentences())
        # The classes keep MathJax away from a "$" in a column name.
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{paragraphs}</div>'


def _verdict(edits: Sequence[Improvement], solution: AnySolution) -> str:
    if not edits or edits[0].p_value > LEVEL or edits[0].gain <= 0:
        p = solution.test_discrepancy().p_value
        if p > LEVEL:
            return "No change earns its place, and the data show no discrepancy."
        return (
            f"No change earns its place, although the model is off (p = {probability(p)}). None "
            "of the edits that were tried describes how."
        )
    best = edits[0]
    sentences = [f"The best change: {best.change}."]
    if best.explained < (shrinks := 1 - best.scatter) / 2 and shrinks > _WORTH_SAYING:
        sentences.append(
            f"It explains what passed for noise, and cuts the errors by {shrinks:.0%}."
        )
    if tied := sum(edit.is_tied for edit in edits):
        others = "another change" if tied == 1 else f"{tied} others"
        sentences.append(f"The data cannot tell it from {others}, so let your theory choose.")
    if best.discrepancy_p_value > LEVEL:
        return " ".join([*sentences, "It leaves no discrepancy that the data can show."])
    p_text = probability(best.discrepancy_p_value)
    return " ".join(
        [*sentences, f"It still leaves a discrepancy (p = {p_text}): adopt it, and improve again."]
    )


def _notes(theory: Theory, ranked: Sequence[Ranked]) -> Notes:
    sample = theory.setting.sample
    notes = []
    if len(sample) < sample.training_rows:
        text = (
            f"The search used a sample of {len(sample):,} of the {sample.training_rows:,} rows. "
            "Its gains and p-values are those of the sample."
        )
        notes.append(Note("sampled_search", text))
    if untried := theory.setting.untried:
        text = (
            f"Only the table's first {MAX_SPARE_COLUMNS} other columns were tried, and not "
            f"{count(len(untried), 'column')}, from {untried[0]!r} on. Drop those of no use."
        )
        notes.append(Note("untried_columns", text))
    if ranked and ranked[0].dispersion > 1:
        text = (
            f"Around the closest edit, the rows' variance is {number(ranked[0].dispersion, 2)} "
            "times what their noise should give. The gains were divided by that."
        )
        notes.append(Note("excess_scatter", text))
    return tuple(notes)


def _improvement(ranked: Ranked, remainder: Remainder) -> Improvement:
    theory = plain_form(ranked.candidate).theory
    change = words_for(ranked.candidate)
    return Improvement(
        change=f"{change} (as good as the first)" if ranked.is_tied else change,
        formula=theory.shown,
        model=theory.as_curve(ranked.candidate.edit.place.theory),
        gain=ranked.gain,
        p_value=ranked.p_value,
        explained=remainder.explained(theory),
        discrepancy_p_value=discrepancy_p_value(theory),
        scatter=remainder.scatter(theory),
        is_tied=ranked.is_tied,
        is_rival=ranked.is_rival,
        _theory=theory,
    )


_TOO_UNSURE = (
    "No change was tried. The model is unsure of its own values, as an emulator is between its "
    "runs, and a change would only follow that error."
)


def _read_count(n: Any) -> int:
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or not 1 <= n <= MOST_LISTED:
        raise ValueError(f"n must be a whole number from 1 to {MOST_LISTED}, not {n!r:.40}.")
    return int(n)


def improvements(
    solution: AnySolution, n: int = 5, terms: Any = None, tasks: Tasks = unwatched
) -> Improvements:
    """Return the changes to a solution's model that its training rows ask for.

    `n` and `terms` are as in `Fit.improve`. It can be cancelled at the engine's checkpoints.
    """
    n = _read_count(n)
    given = {} if terms is None else read_terms(terms)
    if solution.rows.component is not None:
        raise ValueError(
            "improve needs rows that observe the curve itself, and these combine it at several x. "
            "Write the rival curves yourself, and weigh them with tgp.compare."
        )
    if any(own_error_shows(output.posterior) for output in solution.outputs.values()):
        return Improvements([], _TOO_UNSURE, ())
    with np.errstate(all="ignore"):
        theory, nodes = with_functions(theory_of(Sample.of(solution), names_in(given)), given)
        search = Search(theory, tasks("Trying changes to the model"))
        ranked = search.among_given(nodes) if given else search.among_all(n)
        remainder = Remainder(search.theory, search.misfit)
        edits = [_improvement(each, remainder) for each in ranked]
        return Improvements(edits, _verdict(edits, solution), _notes(search.theory, ranked))


def register_improvements() -> None:
    """Tell `_hooks.improve` how a fit finds its improvements."""
    improve.register(AnySolution, lambda *arguments: improvements(*arguments).table())
