"""The result of a held-out check, and how it is assembled from residuals."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tgp_widgets._text import html_report, number, probability, text_report
from tgp_widgets._types import Floats, Indices
from tgp_widgets.calibration import beta, verdict
from tgp_widgets.calibration.whitening import BASES, product, restore_order

MAX_HELD_OUT = 3_000


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """How well predictions of new observations hold up. docs/api.md describes the fields."""

    chi2: float
    dof: int
    p_value: float
    residuals: Floats
    pit: Floats
    beta_a: float
    beta_b: float
    beta_p_value: float
    error_ratio: float
    status: verdict.Status
    verdict: str
    basis: str
    notes: tuple[str, ...]
    _beta: beta.BetaPosterior | None
    _simulated_chi2: Floats | None

    def __post_init__(self) -> None:
        self.residuals.flags.writeable = self.pit.flags.writeable = False

    def _report(self) -> tuple[str, list[tuple[str, str]], list[str]]:
        rows = [
            ("χ²", f"{number(self.chi2)} on {self.dof}, p {probability(self.p_value)}"),
            ("error ratio", number(self.error_ratio)),
        ]
        if self._beta is not None:
            shape = f"a {number(self.beta_a)}, b {number(self.beta_b)}"
            rows.append(("Beta fit", f"{shape}, p {probability(self.beta_p_value)}"))
        notes = [f"Note: {note}" for note in self.notes]
        return f"Calibration: {self.status}", rows, [self.verdict, *notes]

    def __repr__(self) -> str:
        return text_report(*self._report())

    def _repr_html_(self) -> str:
        return html_report(*self._report())


def check_held_out_size(size: int) -> None:
    if size == 0:
        raise ValueError("There are no complete held-out rows to validate on. Give some.")
    if size > MAX_HELD_OUT:
        raise ValueError(
            f"There are {size:,} held-out points; the limit is {MAX_HELD_OUT:,}. Hold out fewer."
        )


def simulated_tail(simulated: Floats, observed: float) -> float:
    """The observation counts as one more draw, so the test is exact and p is never zero."""
    return float((1 + np.sum(simulated >= observed)) / (1 + len(simulated)))


def check_errors(
    errors: Floats,
    covariance: Floats,
    basis: str,
    order: Indices,
    simulated_errors: Floats | None = None,
    notes: tuple[str, ...] = (),
) -> Calibration:
    """Check y - mean. The arguments are already sorted by x, by the permutation `order`.

    Simulated errors, one draw a row, replace the Gaussian reference distributions.
    """
    whitener = BASES[basis](covariance)
    residuals = restore_order(product(whitener, errors), order, basis)
    size, chi2 = len(residuals), float(residuals @ residuals)
    posterior = beta.BetaPosterior.of(residuals) if size >= beta.MIN_POINTS else None
    simulated_chi2, beta_p_value = None, np.nan
    if simulated_errors is None:
        upper, lower = float(special.chdtrc(size, chi2)), float(special.chdtr(size, chi2))
        if posterior is not None:
            beta_p_value = posterior.mass_outside(posterior.depth_of_uniform)
    else:
        simulated = product(simulated_errors, whitener.T)
        simulated_chi2 = (simulated**2).sum(axis=1)
        upper, lower = simulated_tail(simulated_chi2, chi2), simulated_tail(-simulated_chi2, -chi2)
        if posterior is not None:
            means = beta.log_means(simulated)
            depths = size * beta.log_likelihood(beta.maximum_likelihood(means), means)
            beta_p_value = simulated_tail(depths, posterior.depth_of_uniform)
        notes += (
            f"The predictions are not Gaussian, so p-values come from {len(simulated):,} "
            f"simulated held-out sets, and cannot fall below {1 / (1 + len(simulated)):.1g}.",
        )

    ratio = float(np.sqrt(chi2 / size))
    status: verdict.Status = "too_few"
    sentence = verdict.too_few_sentence(size, f"{beta.MIN_POINTS} are needed", ratio, upper)
    if posterior is not None:
        tests: dict[verdict.Status, float] = {
            "too_narrow": upper,
            "too_wide": lower,
            "wrong_shape": beta_p_value,
        }
        status = verdict.holm_status(tests)
        sentence = verdict.sentence(status, size, ratio, tests.get(status, upper), residuals)
    return Calibration(
        chi2=chi2,
        dof=size,
        p_value=upper,
        residuals=residuals,
        pit=special.ndtr(residuals),
        beta_a=np.nan if posterior is None else float(posterior.mode[0]),
        beta_b=np.nan if posterior is None else float(posterior.mode[1]),
        beta_p_value=beta_p_value,
        error_ratio=ratio,
        status=status,
        verdict=sentence,
        basis=basis,
        notes=notes,
        _beta=posterior,
        _simulated_chi2=simulated_chi2,
    )
