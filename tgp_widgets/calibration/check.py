"""The result of a held-out check, and how it is assembled from residuals.

The verdict on several outputs also counts each output's own tests.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, SupportsFloat

import numpy as np
from scipy import special

from tgp_widgets._hooks import draw
from tgp_widgets._notes import Note, Notes, Summarised, Summary, Verdict
from tgp_widgets._text import listing, number, probability, suggestion
from tgp_widgets._types import Floats, Indices
from tgp_widgets.calibration import beta, verdict
from tgp_widgets.calibration.correlation import Neighbours
from tgp_widgets.calibration.scores import Reliability
from tgp_widgets.calibration.spread import spread_trend
from tgp_widgets.calibration.verdict import doubts, shown_status, with_doubts
from tgp_widgets.calibration.whitening import restore_order, whitened
from tgp_widgets.data.outputs import output_meant

_LARGEST = 50  # how many of the largest simulations a tail is extrapolated from
_MOST_SKEW = 1.5  # the factor by which two measures of the errors' size may differ, and agree
_STATUS_WORDS = {
    "ok": "holds up",
    "too_narrow": "too confident",
    "too_wide": "too cautious",
    "wrong_shape": "fails",
    "too_few": "too few points",
    "unchecked": "not checked",
    verdict.UNRELIABLE: "not reliable",
}
_FEWEST_FOR_SPREAD = 15  # points
_ROUGHNESS_WEIGHT = 2.0  # as much as χ², whose two tails are a test each


@dataclass(frozen=True, eq=False)
class Statistics:
    """The statistics that a verdict is drawn from."""

    chi2: float
    upper: float  # the chance of a χ² as large
    lower: float  # the chance of a χ² as small
    simulated_chi2: Floats | None
    residuals: Floats
    posterior: beta.BetaPosterior | None
    beta_p_value: float
    correlation: float = np.nan
    correlation_p_value: float = np.nan
    beta_counts: bool = True  # whether the Beta fit counts towards the verdict
    bias: verdict.Test | None = None
    pooled: verdict.Test | None = None
    uninformative: bool = False  # whether the points are too few to reveal even a large error
    reliability: Reliability | None = None
    roughness: SupportsFloat = np.nan  # the p-value of the test against a rougher kernel
    roughness_counts: bool = False  # whether that test counts towards the verdict
    spread: verdict.Test | None = None  # of a change in the errors' size along x
    of_parts: tuple[verdict.Test, ...] = ()  # each output's tests, if several are checked together
    subject: str = "The corrected predictions"  # of the verdict's sentence


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Summarised):
    """How well predictions of new observations hold up, from `Fit.validate` or `tgp.validate`.

    Attributes:
        chi2: χ² of the errors, on their full predictive covariance.
        dof: The number of points that were checked.
        p_value: The chance of a χ² as large.
        residuals: The errors, made independent and standard normal if the predictions are right.
        pit: Their normal CDF, which should then be uniform.
        beta_a: Of the Beta fit to `pit`; 1 if it is uniform, and NaN below 5 points.
        beta_b: Likewise.
        beta_p_value: The chance of a Beta fit as far from uniform.
        correlation: Between the residuals of neighbours; NaN where there are too few, without x, or
            for a component.
        correlation_p_value: The chance of one as high.
        bias_p_value: Of a shift in all the errors; NaN for Gaussian noise.
        pooled_p_value: Of χ² on runs of neighbouring points; NaN for Gaussian noise.
        error_ratio: √(χ² / dof): how many times larger the errors are than predicted. For very
            skewed predictions, the verdict quotes the root mean square of `residuals` instead.
        status: "ok", "too_narrow", "too_wide", "wrong_shape" or "too_few".
        verdict: The same, as a sentence. Its `statistics` lists the tests behind it.
        basis: How the errors were made independent.
        notes: Caveats, in sentences.

    Example:
        The examples of the methods go on from here.

        >>> y = np.random.default_rng(0).normal(size=50)
        >>> check = tgp.validate(y, mean=np.zeros(50), covariance=np.eye(50))
        >>> check.status
        'ok'
    """

    chi2: float
    dof: int
    p_value: float
    residuals: Floats
    pit: Floats
    beta_a: float
    beta_b: float
    beta_p_value: float
    correlation: float
    correlation_p_value: float
    bias_p_value: float
    pooled_p_value: float
    error_ratio: float
    status: verdict.Status
    verdict: Verdict
    basis: str
    notes: Notes
    _statistics: Statistics

    def __post_init__(self) -> None:
        self.residuals.flags.writeable = self.pit.flags.writeable = False

    @property
    def roughness_p_value(self) -> float:
        """The chance that a rougher kernel would predict these points so much better.

        NaN where there is no such kernel, where it predicts the same, or for a component. It counts
        towards the verdict of an averaged fit.
        """
        return float(self._statistics.roughness)

    def plot(self, panel: str | None = None, *, ax: Any = None) -> Any:
        """Draw it with matplotlib.

        Args:
            panel: "chi2", "residuals", "beta", "ecdf", "coverage" or, for binomial data,
                "reliability". None draws the usual ones.
            ax: Axes of your own, to draw one panel in.

        Returns:
            A Figure; or `ax`, if that was given.

        Example:
            >>> check.plot("chi2").savefig("chi2.png")
        """
        return draw(self, panel, ax)

    def _summary(self) -> Summary:
        chance = probability(self.p_value)
        rows = [
            ("size of the errors, χ²", f"{number(self.chi2)} on {self.dof}, p {chance}"),
            ("error ratio, √(χ²/n)", number(self.error_ratio)),
        ]
        if self._statistics.posterior is not None:
            shape = f"a {number(self.beta_a)}, b {number(self.beta_b)}"
            rows.append(("their shape, Beta fit", f"{shape}, p {probability(self.beta_p_value)}"))
        if not np.isnan(self.correlation):
            correlation = f"{self.correlation:.2f}, p {probability(self.correlation_p_value)}"
            rows.append(("neighbours' correlation", correlation))
        if self._statistics.roughness_counts:
            rows.append(("roughness", f"p {probability(self.roughness_p_value)}"))
        if spread := self._statistics.spread:
            rows.append(("their size along x", f"p {probability(spread.p_value)}"))
        if not np.isnan(self.bias_p_value):
            rows.append(("bias", f"p {probability(self.bias_p_value)}"))
            rows.append(("pooled χ²", f"p {probability(self.pooled_p_value)}"))
        title = f"Check on held-out points: {self.status}"
        if doubts(self.notes):
            title += ", but not reliable"
        answer = with_doubts(self.verdict, self.notes).marked
        return Summary(title, rows, notes=self.notes, answers=[("Verdict", answer)])


def status_words(status: str) -> str:
    """Return a check's status in two or three words, for a table or a card."""
    return _STATUS_WORDS[status]


def figures_of(check: Calibration) -> Sequence[tuple[str, str]]:
    """Return a check's statistics as text, each with its name."""
    return check._summary().rows


def statistics_of(check: Calibration) -> Statistics:
    return check._statistics


def require_held_out(size: int) -> None:
    """Refuse a check on no rows."""
    if size == 0:
        raise ValueError("There are no complete held-out rows to validate on. Give some.")


def simulated_tail(simulated: Floats, observed: float) -> float:
    """Return the Monte Carlo p-value: the share of draws at least as large as the observed value.

    The observation counts as one more draw, so the test is exact and p is never zero.
    """
    # Counts can tie exactly, and rounding must not break such a tie.
    as_large = np.sum(simulated >= observed - 1e-9 * abs(observed))
    return float((1 + as_large) / (1 + len(simulated)))


def far_tail(simulated: Floats, observed: float) -> float:
    """Return `simulated_tail` of a positive statistic, continued past the largest simulation.

    The continuation is the power law of the largest ones (Hill's estimate), which overstates the
    chance in any lighter tail.
    """
    logs = np.unique(np.log(simulated.clip(1e-300)).round(6))[-_LARGEST:]
    heaviness = float(np.mean(logs - logs[0])) or 1.0
    excess = max(float(np.log(max(observed, 1e-300))) - logs[-1], 0.0)
    return simulated_tail(simulated, observed) * float(np.exp(-excess / heaviness))


def simulated_beta_p_value(posterior: beta.BetaPosterior, simulated: Floats) -> float:
    """Return the Beta fit's p-value against simulated residuals, shape (sets, points)."""
    means = beta.log_means(simulated)
    depths = simulated.shape[1] * beta.log_likelihood(beta.maximum_likelihood(means), means)
    return simulated_tail(depths, posterior.depth_of_uniform)


def neighbour_test(
    neighbours: Neighbours | None, residuals: Floats, simulated: Floats | None
) -> tuple[float, float]:
    """Return the neighbours' correlation of symmetric residuals, and the chance of one as high."""
    if neighbours is None:
        return np.nan, np.nan
    correlation = float(neighbours.correlation(residuals))
    if simulated is None:
        return correlation, neighbours.upper_tail(correlation)
    return correlation, simulated_tail(neighbours.correlation(simulated), correlation)


def check_errors(
    errors: Floats,
    covariance: Floats,
    basis: str,
    order: Indices,
    neighbours: Neighbours | None,
    simulated_errors: Floats | None = None,
    notes: Notes = (),
    subject: str = Statistics.subject,
) -> Calibration:
    """Check y - mean. The arguments are already sorted by x, by the permutation `order`.

    Simulated errors, one draw a row, replace the Gaussian reference distributions.
    """
    in_order, simulated = whitened(basis, covariance, errors, simulated_errors)
    residuals = restore_order(in_order, order, basis)
    size = len(residuals)
    chi2 = float(residuals @ residuals)
    posterior = beta.BetaPosterior.of(residuals) if size >= beta.MIN_POINTS else None
    simulated_chi2 = None
    beta_p_value = np.nan
    if simulated is None:
        upper, lower = float(special.chdtrc(size, chi2)), float(special.chdtr(size, chi2))
        if posterior is not None:
            beta_p_value = posterior.p_value
    else:
        simulated_chi2 = (simulated**2).sum(axis=1)
        upper, lower = simulated_tail(simulated_chi2, chi2), simulated_tail(-simulated_chi2, -chi2)
        if posterior is not None:
            beta_p_value = simulated_beta_p_value(posterior, simulated)
        notes += (
            Note(
                "simulated",
                f"The check compares the held-out points with {len(simulated):,} sets that were "
                "simulated from the predictions, so no p-value can fall below "
                f"{1 / (1 + len(simulated)):.1g}.",
            ),
        )
    if basis != "symmetric" and neighbours:
        in_order, simulated = whitened("symmetric", covariance, errors, simulated_errors)
    neighbour_result = neighbour_test(neighbours, in_order, simulated)
    statistics = Statistics(
        chi2, upper, lower, simulated_chi2, residuals, posterior, beta_p_value, *neighbour_result
    )
    return conclude(replace(statistics, subject=subject), basis, notes)


def _typical_ratio(statistics: Statistics, ratio: float) -> float:
    """Return the errors' size over the size predicted, for the verdict's sentence.

    That is `ratio`, √(χ²/n), unless the predictions are very skewed. Their variance then lies in a
    far tail, and dwarfs every typical error, so the residuals' normal scores take its place.
    """
    scores = float(np.sqrt(np.mean(statistics.residuals**2)))
    is_skewed = statistics.beta_counts and ratio < scores / _MOST_SKEW
    return scores if is_skewed else ratio


def conclude(statistics: Statistics, basis: str, notes: Notes) -> Calibration:
    """Return the `Calibration` whose status and verdict follow from the statistics."""
    size = len(statistics.residuals)
    posterior = statistics.posterior
    ratio = float(np.sqrt(statistics.chi2 / size))
    tests = [
        verdict.Test("χ²", "too_narrow", statistics.upper),
        verdict.Test("χ²", "too_wide", statistics.lower),
    ]
    tests += [test for test in (statistics.bias, statistics.pooled, statistics.spread) if test]
    if posterior and statistics.beta_counts:
        finding = verdict.shape_finding(statistics.residuals)
        tests.append(verdict.Test("Beta", "wrong_shape", statistics.beta_p_value, finding))
    if not np.isnan(statistics.correlation):
        finding = verdict.correlation_finding(statistics.correlation)
        tests.append(
            verdict.Test("neighbours", "wrong_shape", statistics.correlation_p_value, finding)
        )
    if statistics.roughness_counts:
        tests.append(
            verdict.Test(
                "roughness",
                "wrong_shape",
                float(statistics.roughness),
                verdict.TOO_SMOOTH,
                _ROUGHNESS_WEIGHT,
            )
        )
    tests += statistics.of_parts
    rejected = verdict.first_rejected(tests)
    status = rejected.status if rejected else "ok"
    bias = statistics.bias.finding if statistics.bias and statistics.bias.p_value < 0.01 else ""
    if not bias and statistics.beta_counts and statistics.beta_p_value < 0.01:
        bias = verdict.shift_finding(statistics.residuals)
    typical = _typical_ratio(statistics, ratio)
    sentence = verdict.sentence(rejected, statistics.subject, size, typical, bias)
    if not rejected and min(test.p_value for test in tests) <= verdict.LEVEL:
        sentence += " One test is borderline."
    figures = verdict.statistics_text(tests, rejected, ratio)
    passes_chi2 = min(statistics.upper, statistics.lower) > verdict.LEVEL
    if passes_chi2 and rejected and rejected.name in ("neighbours", "roughness"):
        figures += " χ² does not show it, since a larger noise can make up for it."
    if not statistics.beta_counts and statistics.beta_p_value <= verdict.LEVEL:
        figures += " The Beta fit does not count here."
    if posterior is None or (statistics.uninformative and not rejected):
        status = "too_few"
        sentence = verdict.too_few_sentence(size, beta.MIN_POINTS, ratio, statistics.upper)
        figures = f"√(χ²/n) is {number(ratio)}."
    return Calibration(
        chi2=statistics.chi2,
        dof=size,
        p_value=statistics.upper,
        residuals=statistics.residuals,
        pit=special.ndtr(statistics.residuals),
        beta_a=float(posterior.mode[0]) if posterior else np.nan,
        beta_b=float(posterior.mode[1]) if posterior else np.nan,
        beta_p_value=statistics.beta_p_value,
        correlation=statistics.correlation,
        correlation_p_value=statistics.correlation_p_value,
        bias_p_value=statistics.bias.p_value if statistics.bias else np.nan,
        pooled_p_value=statistics.pooled.p_value if statistics.pooled else np.nan,
        error_ratio=ratio,
        status=status,
        verdict=Verdict(status, sentence, figures),
        basis=basis,
        notes=notes,
        _statistics=statistics,
    )


def with_roughness(check: Calibration, p_value: SupportsFloat, in_verdict: bool) -> Calibration:
    """Return the check with the roughness test's p-value, and a new verdict if that test counts."""
    counts = in_verdict and not np.isnan(float(p_value))
    statistics = replace(check._statistics, roughness=p_value, roughness_counts=counts)
    if counts:
        return conclude(statistics, check.basis, check.notes)
    return replace(check, _statistics=statistics)


def with_spread(check: Calibration, x: Floats, name: str) -> Calibration:
    """Return the check with a test of whether the errors' size changes along an input.

    The residuals must belong to single points, which those of the eigenbasis do not.
    """
    if check.basis == "eigen" or check.dof < _FEWEST_FOR_SPREAD or not np.ptp(x):
        return check
    trend = spread_trend(x, check.residuals)
    wide, narrow = trend.places
    finding = (
        f"their errors change in size along {name}: beside the predicted size, they are "
        f"{number(trend.ratio, 2)} times larger {wide} than {narrow}"
    )
    test = verdict.Test("spread", "wrong_shape", trend.p_value, finding)
    return conclude(replace(check._statistics, spread=test), check.basis, check.notes)


@dataclass(frozen=True, eq=False, repr=False)
class JointCalibration(Calibration):
    """The `Calibration` of all the held-out cells together, from `JointFit.validate`.

    `check["lynx"]` is that of one output alone. `dof` counts cells, and `residuals` and `pit`
    run through one output after the other.

    Example:
        >>> pelts = tgp.datasets.lynx_hare()
        >>> fit = tgp.fit(pelts[::2], x="year", y=["hare", "lynx"], model=lambda year: (34, 20))
        >>> check = fit.validate(pelts[1::2])
        >>> check.dof, check["lynx"].dof
        (20, 10)
    """

    _each: Mapping[str, Calibration]

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the outputs that have held-out cells."""
        return tuple(self._each)

    def __getitem__(self, output: object) -> Calibration:
        if (name := output_meant(output, self._each)) not in self._each:
            raise KeyError(f"No held-out cell is of {output!r}. {suggestion(output, self._each)}")
        return self._each[name]

    def _summary(self) -> Summary:
        summary = super()._summary()
        rows = list(summary.rows)
        for name, alone in self._each.items():
            status = shown_status(alone.status, alone.notes)
            said = f"{status_words(status)}; error ratio {number(alone.error_ratio)} on {alone.dof}"
            rows.append((f"{name} alone", said))
        return replace(summary, rows=rows)


def _tests_of(name: str, check: Calibration, weight: float) -> list[verdict.Test]:
    """Return the tests of one output, to add to those of the joint check.

    In the joint χ² alone, one output's large errors and another's small ones would cancel.
    """
    statistics = statistics_of(check)
    upper = statistics.upper
    if statistics.simulated_chi2 is not None:
        upper = far_tail(statistics.simulated_chi2, statistics.chi2)
    two_sided = min(2 * min(upper, statistics.lower), 1)
    size = f"the errors of {name} are {verdict.error_size(check.error_ratio)}"
    tests = [verdict.Test(f"{name} χ²", "wrong_shape", two_sided, size, weight)]
    if spread := statistics.spread:
        finding = f"for {name}, {spread.finding}"
        tests.append(replace(spread, name=f"{name} spread", finding=finding, weight=weight / 2))
    if statistics.roughness_counts:
        p = check.roughness_p_value
        finding = f"for {name}, {verdict.TOO_SMOOTH}"
        tests.append(verdict.Test(f"{name} roughness", "wrong_shape", p, finding, weight))
    return tests


def together(
    whole: Calibration, by_output: Mapping[str, Calibration], outputs: Sequence[str]
) -> JointCalibration:
    """Combine the check of all the held-out values with the check of each output alone.

    `outputs` names all of the fit's outputs, including those with nothing held out.
    """
    remarks = ""
    if len(by_output) > 1:
        weight = 2 / len(by_output)
        tests = [
            test for name, check in by_output.items() for test in _tests_of(name, check, weight)
        ]
        subject = f"Taken together, the corrected predictions of {listing(list(by_output))}"
        statistics = replace(statistics_of(whole), of_parts=tuple(tests), subject=subject)
        whole = conclude(statistics, whole.basis, whole.notes)
        failed = [name for name, c in by_output.items() if c.status not in ("ok", "too_few")]
        if failed:
            remarks = f" Checked alone, {listing(failed)} {'fails' if len(failed) == 1 else 'fail'}"
            if whole.status == "ok":
                remarks += f", which among {len(by_output)} outputs can be chance"
            remarks += "."
    if unchecked := [name for name in outputs if name not in by_output]:
        remarks += f" No value of {listing(unchecked, 'or')} is held out."
    attributes = {field.name: getattr(whole, field.name) for field in fields(Calibration)}
    attributes["verdict"] = whole.verdict.followed_by(remarks.strip())
    return JointCalibration(**attributes, _each=by_output)
