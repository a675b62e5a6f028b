"""From several p-values to one status and one sentence."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from tgp_widgets._text import count, number, probability
from tgp_widgets._types import Floats

Status = Literal["ok", "too_narrow", "too_wide", "wrong_shape", "too_few"]

LEVEL = 0.05


def holm_status(p_values: Mapping[Status, float]) -> Status:
    """Each test is keyed by the failure it detects; the first one listed and rejected wins."""
    rejected = set()
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        if p_values[name] > LEVEL / (len(p_values) - rank):
            break
        rejected.add(name)
    return next((name for name in p_values if name in rejected), "ok")


def _times(ratio: float) -> str:
    return number(ratio, 3 if ratio < 1.1 else 2)


def error_size(ratio: float) -> str:
    if ratio < 1e-6:
        return "practically zero"
    if ratio < 1:
        return f"{_times(1 / ratio)} times smaller than predicted"
    return f"{_times(ratio)} times larger than predicted"


def too_few_sentence(size: int, needed: str, ratio: float, p_value: float) -> str:
    sentence = f"Too few held-out points for a verdict: {size}, where {needed}"
    if p_value < 0.01:
        return f"{sentence}, though the errors so far are {error_size(ratio)}."
    return f"{sentence}."


def sentence(status: Status, size: int, ratio: float, p_value: float, residuals: Floats) -> str:
    """`p_value` is that of the test which decided the status."""
    p = f"p {probability(p_value)}" if p_value < 1e-12 else f"p = {probability(p_value)}"
    if status == "ok":
        return (
            f"No evidence against the predictions of new observations: on "
            f"{count(size, 'held-out point')}, errors are {ratio:.2f} times the predicted size."
        )
    if status == "wrong_shape":
        return (
            f"Predictions of new observations have the wrong shape: {_shape(residuals)}, though "
            f"errors are {ratio:.2f} times the predicted size overall ({p})."
        )
    fault = "too confident" if status == "too_narrow" else "too cautious"
    return (
        f"Predictions of new observations are {fault}: held-out errors are "
        f"{error_size(ratio)} ({p})."
    )


def _shape(residuals: Floats) -> str:
    shift, spread = residuals.mean(), residuals.std()
    # Compare the two departures in standard errors: 1/√n for the mean, 1/√(2n) for the spread.
    if abs(shift) > np.sqrt(2) * abs(spread - 1):
        side = "above" if shift > 0 else "below"
        return f"held-out points lie {abs(shift):.2f} standard deviations {side} them on average"
    return f"held-out residuals {'scatter too widely' if spread > 1 else 'bunch too closely'}"
