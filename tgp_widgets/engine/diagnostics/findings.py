"""Guesses about the data, put into words, with the arguments of `fit` that would allow for each.

No number of a fit depends on them. They are worked out once for each problem, when its notes are
first read, so folds and rival fits never pay for them. The modules beside this one hold the tests.
"""

import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tgp_widgets._memo import kept
from tgp_widgets._notes import Note
from tgp_widgets._text import listing, number
from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.censoring import as_words
from tgp_widgets.data.inputs import inputs_over_decades, suggested_x_scale
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.per_row import FLAGS
from tgp_widgets.data.spacing import VOID
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.checks.local_scatter import local_scatter, outlier_words
from tgp_widgets.engine.diagnostics.carried import uneven_columns
from tgp_widgets.engine.diagnostics.clustering import clustering, spare_columns
from tgp_widgets.engine.diagnostics.counts import (
    as_counts,
    could_be_counts,
    excess_scatter,
    extra_zeros,
)
from tgp_widgets.engine.diagnostics.piles import Pile, piles
from tgp_widgets.engine.model.likelihoods import LIKELIHOODS, Likelihood
from tgp_widgets.engine.model.transforms import Exp
from tgp_widgets.engine.numerics.tensors import recording
from tgp_widgets.engine.problem.domain import Domain
from tgp_widgets.engine.problem.record import Problem

_FEW_LEVELS = 4  # whole values of y, up to which a density is a poor description
_MOST_LISTED = 5  # piles
_KINDS_OF_COUNT = {
    "bernoulli": "yes or no",
    "poisson": "Poisson counts",
    "negative_binomial": "negative binomial counts",
}

Changes = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Remedy:
    """A change to the arguments of `fit`, with the words of the button that makes it.

    `changes` takes the present arguments. They may have more rows than the fit, as the explorer's
    have the held-out ones.
    """

    label: str
    confirmation: str  # what is said once the button has been pressed
    changes: Callable[[Arguments], Changes]
    in_code: str = ""  # a sentence on how to make the change where there is no button
    yields_to_edit: bool = False  # a change to the model may explain the finding better


@dataclass(frozen=True, eq=False)
class Finding:
    """Something that the data show, and the change that would allow for it, if there is one."""

    code: str
    sentence: str
    remedy: Remedy | None = None

    @property
    def note(self) -> Note:
        advice = self.remedy.in_code if self.remedy else ""
        return Note(self.code, f"{self.sentence} {advice}".strip())


def findings_of(
    problem: Problem, arguments: Arguments, outputs: Collection[str] = ()
) -> tuple[Finding, ...]:
    """Return the findings that every fit gets as notes. They are cached with the problem.

    `arguments` are those that the problem was made from. `outputs` names all the outputs of the
    fit, if the problem is one of several.
    """

    def find() -> tuple[Finding, ...]:
        with recording():
            about_scatter = list(_about_scatter(problem, arguments, outputs))
            rows = problem.rows.as_given
            findings = (
                *_about_inputs(rows.named, problem.domain),
                *_uneven_misfit(problem),
                *_few_levels(rows, problem.likelihood),
                # Any of the first would also show as outliers or as uneven scatter.
                *(about_scatter or _beside_neighbours(problem)),
            )
        if not rows.has_x_errors:
            return findings
        # Every remedy for the scatter is a feature that cannot go with errors in x.
        return tuple(f if f.code == "try_log_x" else replace(f, remedy=None) for f in findings)

    return kept(problem, "findings", find)


def screen_findings(problem: Problem) -> tuple[Finding, ...]:
    """Return the findings that only the explorer shows.

    There, one click on the exp transform is easily taken for a fit to log y.
    """
    rows = problem.rows
    has_constant_noise = problem.likelihood.is_gaussian and not (
        rows.component or rows.per_row.keys() - FLAGS or problem.noise.varies
    )
    if not (has_constant_noise and isinstance(problem.transform, Exp) and rows.y.min() > 0):
        return ()
    text = (
        "Under the exp transform the correction multiplies the model, but the noise is still "
        "added to it. That is wrong if your errors are a percentage of the value."
    )
    remedy = Remedy(
        "Make the noise a percentage",
        "The noise is now a percentage.",
        _setting(likelihood="lognormal", noise_sd=None),
        "Then use likelihood='lognormal'.",
    )
    return (Finding("additive_noise", text, remedy),)


def _setting(**changes: Any) -> Callable[[Arguments], Changes]:
    """Return a remedy's `changes`, for those that are the same whatever the arguments are."""
    return lambda _: dict(changes)


def _about_inputs(rows: Observations, domain: Domain) -> Iterator[Finding]:
    """Yield the findings on how x is spread, and on the labels of its categories."""
    over_decades = inputs_over_decades(rows)
    if over_decades:
        yield _log_scale(rows, over_decades)
    yield from _untidy_labels(rows.axis)
    for index, (axis, spacing) in enumerate(zip(rows.axis.parts, rows.spacings, strict=True)):
        strays = spacing.strays
        if len(strays) and not (axis.levels or index in over_decades):
            where = listing([axis.format(x, spacing.core_span) for x in strays])
            text = (
                f"{axis.name} = {where} {'lies' if len(strays) == 1 else 'lie'} far from all the "
                "other rows. If that is a mistake, or a code for a missing value, drop it."
            )
            yield Finding("stray_x", text)
    share = domain.void_share(rows)
    if share > 0.5 and rows.is_plottable and not over_decades:
        text = (
            f"Most of the range holds no data: at least {int(100 * min(share, 0.999))}% of it "
            f"lies in gaps over {VOID} times the usual spacing of {rows.axis.name}. δ and u_δ are "
            "means over all of it, and so say little about the rows. Give domain= to choose a "
            "stretch."
        )
        yield Finding("void_domain", text)


def _uneven_misfit(problem: Problem) -> Iterator[Finding]:
    if names := uneven_columns(problem):
        inputs = [*(part.name for part in problem.rows.axis.named.parts), *names]
        text = (
            f"The model's misfit differs with {listing(names)}, but one discrepancy was fitted for "
            "all its values. So the bands and the parameters' intervals may mislead. To let it "
            f"differ, give x={json.dumps(inputs, ensure_ascii=False)}."
        )
        yield Finding("uneven_misfit", text)


def _log_scale(rows: Observations, inputs: list[int]) -> Finding:
    names = listing([rows.axis.parts[index].name for index in inputs])
    x_scale = suggested_x_scale(rows)
    text = (
        f"{names} {'is' if len(inputs) == 1 else 'are'} spread over several decades. On a linear "
        "scale the small values crowd together, and a discrepancy among them hardly counts."
    )
    remedy = Remedy(
        f"Use a log scale for {names}",
        "Now on a log scale.",
        _setting(x_scale=x_scale),
        f"Try x_scale={json.dumps(x_scale, ensure_ascii=False)}.",
    )
    return Finding("try_log_x", text, remedy)


def _untidy_labels(axis: Axis) -> Iterator[Finding]:
    for part in axis.parts:
        if not part.levels:
            continue
        if pair := part.levels.alike:
            text = (
                f"{part.name} has the categories {pair[0]!r} and {pair[1]!r}, which differ only in "
                "case or spaces. They were fitted as separate levels."
            )
            yield Finding("alike_labels", text)
        elif padded := [label for label in part.levels.names if label != label.strip()]:
            text = (
                f"{part.name} has a label with a space at one end, {padded[0]!r}, and the model "
                "gets it like that. If that is a mistake, tidy the column with .str.strip()."
            )
            yield Finding("padded_labels", text)


def _few_levels(rows: Observations, likelihood: Likelihood) -> Iterator[Finding]:
    y = rows.y
    # The first rows settle nearly all measurements, and spare a pass over the rest.
    if likelihood.is_discrete or (y[:100] % 1).any() or y.min() < 0:
        return
    if (y % 1).any() or not 1 < len(np.unique(y)) <= _FEW_LEVELS:
        return
    text = (
        f"{rows.y_name} takes only a few whole values, which the {likelihood.name} "
        "likelihood treats as measurements. So do not compare its log evidence or its scores with "
        "those of likelihood='bernoulli' or 'poisson', which are on another scale."
    )
    yield Finding("few_levels", text)


def _about_scatter(
    problem: Problem, arguments: Arguments, outputs: Collection[str]
) -> Iterator[Finding]:
    """Yield the findings on how y scatters around the model."""
    rows = problem.rows
    likelihood = problem.likelihood
    if rows.component:
        return
    model = problem.sites.model[problem.design.of_row]
    if rows.ties is None:
        yield from _clusters(problem, model, spare_columns(arguments, outputs))
    if likelihood.is_discrete:
        yield from _overdispersion(rows, model, likelihood)
        if not likelihood.counts_successes:
            yield from _extra_zeros(rows, extra_zeros(rows, model))
        return
    about_counts = list(_counts(problem, model))
    yield from about_counts
    # Counts pile up at zero by themselves.
    limits = [pile for pile in piles(rows.as_given, model) if pile.value or not about_counts]
    if limits:
        yield _piled(rows, limits)


def _beside_neighbours(problem: Problem) -> Iterator[Finding]:
    """Yield the findings on a scatter that changes along x, and on outliers."""
    if (scatter := local_scatter(problem)) is None:
        return
    rows, likelihood = problem.rows, problem.likelihood
    if problem.noise.can_vary and not problem.noise.varies and scatter.uneven_scatter:
        index, trend = scatter.uneven_scatter
        wide, narrow = trend.places
        text = (
            f"{rows.y_name} scatters about {number(trend.ratio, 2)} times as much {wide} of "
            f"{rows.axis.named.parts[index].name} as {narrow}, but one size of noise was fitted. "
            "So the bands are too narrow in one place, and too wide in the other."
        )
        remedy = Remedy(
            "Let the noise vary",
            "The noise now varies along x.",
            _setting(noise_sd="varying"),
            "Use noise_sd='varying'.",
        )
        yield Finding("uneven_scatter", text, remedy)
    if len(scatter.outliers) and not likelihood.has_heavy_tails:
        text = (
            f"{outlier_words(rows, scatter.outliers)}. Outliers pull at the fit and widen the "
            "bands. Check for a mistake; if there is none, measure again nearby, since the model "
            "may be off just there."
        )
        allowance = Remedy(
            "Allow for outliers",
            "The noise now allows for outliers (Student-t).",
            _setting(likelihood="student_t"),
            "To make light of them, use likelihood='student_t'.",
        )
        yield Finding("outliers", text, allowance if likelihood.is_gaussian else None)


def _clusters(problem: Problem, model: Floats, columns: dict[str | int, Any]) -> Iterator[Finding]:
    cluster = clustering(problem, model, columns)
    if cluster is None:
        return
    column = cluster.column
    text = (
        f"Rows with the same {column} lie on the same side of the rest, so they are not "
        "independent. That can pass for a discrepancy, and makes the bands too narrow. "
    )
    if cluster.is_yes_or_no:
        text += (
            "If it is an input, such as a treatment, add it to x. If it says whether y is only a "
            "limit, use censored=."
        )
        yield Finding("clustered", text)
        return
    text += "Rows of one subject, batch or run often do that."
    in_code = f"If so, use groups={column!r}."
    if cluster.has_few_levels:
        text += " With so few values, it may rather be an input, such as a treatment."
        in_code = f"For subjects, use groups={column!r}; for an input, add it to x."
    remedy = Remedy(
        f"Let each {column} differ",
        f"Each {column} may now differ.",
        _setting(groups=column),
        in_code,
        yields_to_edit=cluster.has_few_levels and problem.jacobian is not None,
    )
    yield Finding("clustered", text, remedy)


def _overdispersion(rows: Observations, model: Floats, likelihood: Likelihood) -> Iterator[Finding]:
    if not likelihood.overdispersed:
        return
    groups = None if rows.ties is None else rows.ties.codes
    ratio = excess_scatter(rows, model, likelihood.counts_successes, groups)
    if ratio is None:
        return
    text = (
        f"Neighbouring counts differ more than {likelihood.name} counts can, with about "
        f"{number(ratio, 2)} times the variance. That scatter can pass for a discrepancy, and "
        "makes the bands too narrow."
    )
    remedy = Remedy(
        "Allow for extra scatter",
        "The counts may now scatter more.",
        _setting(likelihood=likelihood.overdispersed),
        f"Use likelihood={likelihood.overdispersed!r}.",
    )
    yield Finding("overdispersed", text, remedy)


def _extra_zeros(rows: Observations, share: float) -> Iterator[Finding]:
    if not share:
        return
    text = (
        f"{rows.y_name} is zero in {np.mean(rows.y == 0):.0%} of the rows, more than Poisson or "
        f"negative binomial counts like the others would be: about {share:.0%} of the rows are "
        "extra zeros. No likelihood here allows for them, so the bands for single rows are "
        "unreliable. If you can tell which rows could not have had an event, leave those out."
    )
    yield Finding("extra_zeros", text)


def _counts(problem: Problem, model: Floats) -> Iterator[Finding]:
    """Yield the findings on whole numbers that were given Gaussian noise, and nothing else."""
    rows = problem.rows
    is_plain = problem.likelihood.is_gaussian and not rows.per_row and rows.axis.y_unit is None
    counts = as_counts(rows, model) if is_plain and could_be_counts(rows.y) else None
    if counts is None:
        return
    if counts.likelihood == "bernoulli":
        what = "is always 0 or 1, like a yes or no, and Gaussian noise takes the bands beyond those"
    else:
        what = (
            "is whole and never negative, and scatters as counts do. Gaussian noise is the same "
            "at every level, and can take the bands below zero"
        )
    text = f"{rows.y_name} {what}."
    in_code = f"If that is what it is, use likelihood={counts.likelihood!r}."
    low, high = LIKELIHOODS[counts.likelihood].support
    if problem.jacobian is None and (model.min() < low or model.max() > high):
        yield Finding("counts", f"{text} {in_code} That needs a model that stays within range.")
    else:
        kind = _KINDS_OF_COUNT[counts.likelihood]
        remedy = Remedy(
            f"Treat {rows.y_name} as {kind}",
            f"{rows.y_name} is now treated as {kind}.",
            _setting(likelihood=counts.likelihood, noise_sd=None),
            in_code,
        )
        yield Finding("counts", text, remedy)
    yield from _extra_zeros(rows, counts.extra_zeros)


def _piled(rows: Observations, limits: list[Pile]) -> Finding:
    sides = sorted({pile.side for pile in limits})
    ends = " and ".join(
        _pile_words(rows, side, [pile for pile in limits if pile.side == side]) for side in sides
    )
    flags = " and ".join("'left'" if side < 0 else "'right'" for side in sides)
    text = (
        f"{rows.y_name} is {ends}. If those are limits of the measurement, taking them as values "
        "biases the fit."
    )
    remedy = Remedy(
        "Treat the piled values as limits",
        "The piled values now count as limits.",
        partial(_censoring, limits, rows.axis),
        f"Mark them with censored=, as {flags}.",
    )
    return Finding("piled_at_limit", text, remedy)


def _pile_words(rows: Observations, side: int, limits: list[Pile]) -> str:
    """Describe the piles on one side."""
    edge = "least" if side < 0 else "greatest"
    size = sum(pile.size for pile in limits)
    if limits[0].x is None and len(limits) == 1:
        return f"exactly {limits[0].value:g}, its {edge} value, in {size:,} rows"
    values = [f"{value:g}" for value in sorted({pile.value for pile in limits})]
    listed = listing(values, "or") if len(values) <= _MOST_LISTED else f"{values[0]} or more"
    return f"{listed}, its {edge} value at that {rows.axis.name}, in {size:,} rows"


def _censoring(limits: list[Pile], axis: Axis, arguments: Arguments) -> Changes:
    """Return the changes that mark the rows in these piles as censored.

    Rows beyond a pile, which can only be held-out ones, were evidently measured.
    """
    rows = arguments.on_axis(axis).read_rows()
    sides = rows.censored.copy()
    for pile in limits:
        sides[pile.holds(rows)] = pile.side
    # The flag of an incomplete row is empty, and so cannot clash with its text.
    flags = np.full(arguments.given_rows, None, dtype=object)
    flags[rows.positions] = as_words(sides)
    return {"censored": flags}
