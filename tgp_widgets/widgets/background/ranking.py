"""Fit each curve of the library to a table by itself, and rank them by AICc."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from tgp_widgets import models
from tgp_widgets._types import Floats
from tgp_widgets.data.x_errors import as_keywords
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.curves.curve import FittedCurve
from tgp_widgets.engine.numerics.progress import Progress, watching
from tgp_widgets.engine.numerics.tensors import seeded_sample

MAX_RANKED_ROWS = 1_000
# A utility has no scale, so it would fit measurements only by an accident of their units.
CANDIDATES = [name for field in models.FIELDS.values() for name in field if name != "power_utility"]
# On our data sets, every curve that settles does so within 4,000 of the engine's checkpoints, and
# the others would take ten times as long. Unlike seconds, steps always give the same list.
_MOST_STEPS = 6_000
_UNSETTLED = {"curve_unconverged", "curve_unidentified"}


class _Unsettled(BaseException):
    """The end of a fit that wanders. It is no Exception, so that no other start is tried."""


@dataclass(frozen=True, eq=False)
class Ranked:
    name: str  # in `tgp.models`
    parameters: int
    aicc: float
    heights: Floats  # at the x that were asked for


def _fitted(name: str, arguments: Arguments) -> FittedCurve | None:
    """Return a curve's fit, or None if it does not apply or the data do not fix its parameters."""
    steps = itertools.count()

    def stop_if_wandering() -> None:
        if next(steps) > _MOST_STEPS:
            raise _Unsettled

    try:
        with watching(stop_if_wandering), np.errstate(all="ignore"):
            fitted = getattr(models, name).fit(
                arguments.data,
                x=arguments.x,
                y=arguments.y,
                likelihood=arguments.likelihood,
                **as_keywords(arguments.per_row),
            )
    except (ValueError, _Unsettled):
        return None
    is_settled = not _UNSETTLED & {note.code for note in fitted.notes}
    return fitted if is_settled and np.isfinite(fitted.aicc) else None


def ranked_library(arguments: Arguments, x: object, progress: Progress) -> list[Ranked]:
    """Return the curves that can be fitted, best first, each with its heights at the user's x.

    The rows count as independent, since AICc is not defined for groups.
    """
    sample = replace(arguments, groups=None)
    sample = sample.take(seeded_sample(arguments.given_rows, MAX_RANKED_ROWS))
    ranked = []
    for done, name in enumerate(CANDIDATES):
        progress(done / len(CANDIDATES))
        if fitted := _fitted(name, sample):
            ranked.append(Ranked(name, len(fitted.params), fitted.aicc, fitted(x)))
    # Two spellings of one curve tie but for rounding, and then keep the library's order.
    return sorted(ranked, key=lambda curve: round(curve.aicc, 3))
