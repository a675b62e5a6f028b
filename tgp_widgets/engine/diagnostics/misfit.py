"""The answer to "Is the model off?": where, and by how much.

Its status is "off", "unsure" where the evidence is weak or there can be none, or "ok".
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tgp_widgets._notes import Verdict
from tgp_widgets._text import count, listing, number, p_text, unit_in
from tgp_widgets._types import Floats
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.units import label_of
from tgp_widgets.engine.posterior.regions import DomainMeans
from tgp_widgets.engine.problem.domain import FEW_DISTINCT, MATTERS, Region, format_seen
from tgp_widgets.engine.problem.record import Problem

OFF, UNSURE, OK = "off", "unsure", "ok"

_BY_THE_BAND = (
    "The model counts as off where it lies outside a band that holds the whole true curve with a "
    "probability of 95%. That band is wider than the one drawn, which holds each point by itself."
)
_BY_THE_TEST = "A right model would leave errors as patterned as these with a chance of"


def unit_of_y(rows: Observations) -> str:
    """Return the unit of the curve: that of the data, or else the one in y's heading, or ""."""
    return label_of(rows.axis.y_unit) or unit_in(rows.f_name)


@dataclass(frozen=True, eq=False)
class Misfit:
    """The wording of what one output's fit says about the model."""

    problem: Problem
    means: DomainMeans
    importance: Callable[[], Floats]  # of each of several inputs, which is slow to work out

    def _amount(self, size: float, digits: int = 3) -> str:
        return f"{number(size, digits)} {unit_of_y(self.problem.rows)}".strip()

    def _worst(self, regions: Sequence[Region]) -> str:
        worst = max(regions, key=lambda region: region.size)
        where = self.problem.domain.locate(worst, self.problem.rows.named, self.importance)
        side = "low" if worst.sign > 0 else "high"
        return f"too {side} by up to {self._amount(worst.size)} {where}"

    def _along(self) -> str:
        """Return on which of several inputs the model's error depends."""
        names = self.problem.rows.axis.named.inputs
        sizes = self.importance()
        if sizes.max() < MATTERS * self.means.delta:
            return "by much the same everywhere"
        order = np.argsort(-sizes, kind="stable")
        telling = [names[index] for index in order if sizes[index] >= MATTERS * sizes.max()]
        return f"in how it depends on {listing(telling)}"

    def _at_few_x(self, regions: Sequence[Region], seen: DomainMeans) -> str:
        """Return at which of a few distinct x the model is off; "" if at none, or of many."""
        rows = self.problem.rows.as_given.named
        x, given = seen.x, rows.spacings[0].x
        if len(given) > FEW_DISTINCT:
            return ""
        signs = sum((r.sign * ((r.start <= x) & (x <= r.end)) for r in regions), np.zeros(len(x)))
        # With errors in x, the rows of one value were slid a little apart.
        x = given[np.abs(x[:, None] - given).argmin(axis=1)]
        if not (off := len(set(x[signs != 0]))):
            return ""
        worst = int(np.argmax(seen.gaps * (signs != 0)))
        fault = f"too {'low' if signs[worst] > 0 else 'high'} by {self._amount(seen.gaps[worst])}"
        name = rows.axis.name
        place = format_seen(rows, x[worst])
        if off == 1:
            return f"{fault} at {name} {place}."
        share = f"all {off}" if off == len(set(x)) else f"{off} of the {len(set(x))}"
        return f"off at {share} values of {name}; most at {place}, where it is {fault}."

    def _fault(self, regions: Sequence[Region], seen: DomainMeans | None) -> str:
        """Return what follows "The model is", for regions of which there is at least one."""
        if seen and (said := self._at_few_x(regions, seen)):
            return said
        worst = self._worst(regions)
        if self.problem.rows.axis.named.inputs:
            return f"off {self._along()}; at worst it is {worst}."
        if len(regions) == 1:
            return f"{worst}."
        return f"off in {len(regions)} stretches; at worst it is {worst}."

    def clear(self, regions: Sequence[Region], seen: DomainMeans | None) -> Verdict:
        """Return the verdict on regions in which the model is off. `seen` is f at the rows' x."""
        return Verdict(OFF, f"The model is {self._fault(regions, seen)}", _BY_THE_BAND)

    def unconfirmed(
        self, regions: Sequence[Region], seen: DomainMeans | None, p_value: float
    ) -> Verdict:
        """Return the verdict on regions that the test for discrepancy does not bear out."""
        return Verdict(
            UNSURE,
            f"The model may be {self._fault(regions, seen)} But that could be chance.",
            f"{_BY_THE_BAND} The test for discrepancy does not confirm it ({p_text(p_value)}).",
        )

    def likely(self, regions: Sequence[Region], p_value: float) -> Verdict:
        """Return the verdict on a model that the test rejects, though no region is certain."""
        problem = self.problem
        rows = problem.rows.named
        if regions:
            said = (
                f"The model is off, though no one {problem.domain.nouns[0]} is certain. Most "
                f"likely it is {self._worst(regions)}."
            )
        else:
            said = "The model is off, but this fit cannot say where."
        if problem.kernel.envelope:
            said += " It may be off where the envelope says that it is right."
        # One lengthscale can miss what the test finds in the ranks of x.
        if rows.is_plottable and rows.spacings[0].is_uneven:
            could_be_log = not (rows.axis.is_log or rows.axis.is_time) and rows.x.min() >= 0
            remedy = "try a log scale, or fit one stretch" if could_be_log else "fit one stretch"
            said += f" {rows.axis.name} is unevenly spread: {remedy}."
        return Verdict(OFF, said, f"{_BY_THE_TEST} {p_text(p_value)}.")

    def only_outliers(self, size: int, p_value: float) -> Verdict:
        """Return the verdict where all that speaks against the model is that many outliers."""
        said = f"Apart from {count(size, 'outlier')}, the data do not speak against the model."
        is_allowed_for = self.problem.has_heavy_tails
        figures = f"{_BY_THE_TEST} {p_text(p_value)}. fit.residuals marks the outliers."
        return Verdict(OK if is_allowed_for else UNSURE, said, figures)

    def none_seen(self, p_value: float, has_band: bool) -> Verdict:
        """Return the verdict where nothing speaks against the model.

        `has_band` is false if the band has collapsed, and so says nothing of what could be missed.
        """
        said = f"The data show no {self.problem.domain.nouns[0]} where the model is clearly off."
        if has_band:
            said += f" An error of about {self._amount(self.means.u_delta / 2, 2)} could go unseen."
        figures = f"{_BY_THE_TEST} {p_text(p_value)}. That does not prove the model right."
        return Verdict(OK, said, figures)


UNTESTABLE = Verdict(
    UNSURE,
    "These data cannot test the model: its parameters let it pass through them all.",
    "Measure at more values of x, or use a model with fewer parameters.",
)


def of_outputs(verdicts: Mapping[str, Verdict], in_full: Sequence[str]) -> Verdict:
    """Return one verdict on all the outputs, with the sentences of those named `in_full`."""
    if len(verdicts) == 1:
        return next(iter(verdicts.values()))
    off, unsure = (
        [name for name, verdict in verdicts.items() if verdict.status == status]
        for status in (OFF, UNSURE)
    )
    if off:
        status, said = OFF, f"The model is off for {listing(off)}."
    elif unsure:
        status, said = UNSURE, f"The data leave the model in doubt for {listing(unsure)}."
    else:
        status, said = OK, "No output speaks against the model."
    each = [f"For {name}: {verdicts[name][0].lower()}{verdicts[name][1:]}" for name in in_full]
    figures = dict.fromkeys(verdicts[name].statistics for name in in_full)
    return Verdict(status, " ".join([said, *each]), " ".join(figures))
