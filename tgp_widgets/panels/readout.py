"""The headline numbers, each with a line of help."""

import math
from dataclasses import dataclass

from tgp_widgets._memo import kept
from tgp_widgets._text import number, probability
from tgp_widgets.calibration.check import Calibration, statistics_of
from tgp_widgets.engine.solution import Solution

_RANDOMISED = " For counts it involves chance, so the verdict does not use it."


@dataclass(frozen=True)
class Reading:
    name: str
    label: str
    text: str
    help: str


def _kind_of_evidence(solution: Solution) -> str:
    """Named where the Likelihood menu has both kinds, whose numbers cannot be compared."""
    problem, rows = solution.problem, solution.problem.rows
    has_both = not (rows.per_row or rows.component) and kept(
        problem, "counts", lambda: bool(((rows.y % 1 == 0) & (rows.y >= 0)).all())
    )
    return (" (probability)" if problem.likelihood.is_discrete else " (density)") * has_both


def readings(solution: Solution, check: Calibration | None) -> list[Reading]:
    y = solution.problem.rows.f_name
    bound = "" if solution.problem.is_gaussian else " Here it is a lower bound."
    found = [
        Reading(
            "delta",
            "δ",
            number(solution.delta),
            f"How wrong the model is: the average gap between it and the corrected curve, in the "
            f"units of {y}.",
        ),
        Reading(
            "u_delta",
            "u_δ",
            number(solution.u_delta),
            f"How unsure that is: the average width of the 95% band on f, in the units of {y}.",
        ),
        Reading(
            "log_evidence",
            "log evidence" + _kind_of_evidence(solution),
            f"{solution.log_evidence:.1f}".replace("-", "−"),
            "How well these settings explain the training data. Higher is better, and a "
            f"difference of 3 or more matters. Compare only on the same rows, and never a "
            f"density (of continuous noise) with a probability (of counts).{bound}",
        ),
    ]
    if check is not None:
        found.append(
            Reading(
                "chi2",
                "χ²",
                f"{number(check.chi2)} on {check.dof}, p {probability(check.p_value)}",
                "The size of the held-out errors, which should be near the number of points. A p "
                "near 0 means they are larger than predicted; near 1, smaller. Tuning sliders "
                "until this passes uses up the held-out points.",
            )
        )
    if check is not None and statistics_of(check).posterior is not None:
        shape = f"a {number(check.beta_a)}, b {number(check.beta_b)}"
        found.append(
            Reading(
                "beta",
                "Beta",
                f"{shape}, p {probability(check.beta_p_value)}",
                "The shape of the held-out errors. Both a and b should be near 1; a small p "
                "means that they are not." + _RANDOMISED * solution.problem.likelihood.is_discrete,
            )
        )
    if check is not None and not math.isnan(check.correlation_p_value):
        found.append(
            Reading(
                "correlation",
                "neighbours",
                f"p {probability(check.correlation_p_value)}",
                "A small p means that neighbouring held-out points err in the same direction: "
                "there is structure that the kernel is too smooth to follow.",
            )
        )
    if check is not None and statistics_of(check).roughness_counts:
        found.append(
            Reading(
                "roughness",
                "roughness",
                f"p {probability(check.roughness_p_value)}",
                "A small p means that a rougher kernel predicts the held-out points better: this "
                "one is too smooth, or a pinned value is wrong.",
            )
        )
    if check is not None and not math.isnan(check.bias_p_value):
        found += [
            Reading(
                "bias",
                "bias",
                f"p {probability(check.bias_p_value)}",
                "A small p means that the held-out values lie above their predictions as a "
                "whole, or below.",
            ),
            Reading(
                "pooled",
                "pooled χ²",
                f"p {probability(check.pooled_p_value)}",
                "χ² on sums of neighbouring points. A small p means that the predictions are "
                "off in some stretch, which single counts are too noisy to show.",
            ),
        ]
    return found
