"""The noise of the likelihoods that have one: a level, times a shape over the rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tgp_widgets._types import Floats
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.per_row import NOISE_SD, WIDENING
from tgp_widgets.engine.model.parameters import Parameter, Scales


def error_bars(rows: Observations) -> Floats:
    """Return the rows' error bars; failing those, the factors on their common noise, often 1."""
    bars = rows.per_row.get(NOISE_SD, rows.per_row.get(WIDENING))
    return np.ones(len(rows)) if bars is None else bars


class Noise:
    """The base class, for no noise level at all: the likelihood sets the scatter."""

    origin = "set by the likelihood"  # shown where there is no slider for it
    advice = "Outside them, the data scatter more than this likelihood allows; inside, less."
    is_given = False  # with the rows, so that nothing about it is estimated
    can_vary = varies = False  # along x

    def parameters(self, scales: Scales) -> list[Parameter]:
        return []

    def known_level(self, pins: Mapping[str, float]) -> float | None:
        return pins.get(NOISE_SD)

    def weighted(self, rows: Observations) -> Observations:
        """Return the rows with the noise's shape as error bars, unless they have their own."""
        return rows

    def with_bars(self, rows: Observations) -> Observations:
        """Return the same, with any such shape at about its true size."""
        return self.weighted(rows)

    def settings(
        self, members: Sequence[Mapping[str, float]], x: Floats
    ) -> list[dict[str, Floats]]:
        """Return what overrides each set of hyperparameters for new observations at x."""
        return [{} for _ in members]

    def sd(self, values: Mapping[str, float], rows: Observations) -> float | Floats | None:
        return values.get(NOISE_SD)


class ConstantNoise(Noise):
    advice = "If they widen or narrow along x, switch on “Noise varies” (noise_sd='varying')."
    can_vary = True

    def parameters(self, scales: Scales) -> list[Parameter]:
        return [scales.parameter(NOISE_SD, "noise")]


class ErrorBars(Noise):
    origin = "from the error bars"
    advice = "Outside them, the error bars are too small; inside, too large."
    is_given = True

    def known_level(self, pins: Mapping[str, float]) -> float:
        return 1.0

    def sd(self, values: Mapping[str, float], rows: Observations) -> Floats:
        return error_bars(rows).copy()


@dataclass(frozen=True, eq=False)
class WidenedBars(ErrorBars):
    """Error bars under heavy tails, of which those of the outliers are widened.

    Heavy tails alone would still let a discrepancy bend through a few gross outliers.
    """

    outliers: Observations  # with the wider bars

    def weighted(self, rows: Observations) -> Observations:
        def table(some: Observations) -> pd.MultiIndex:
            return pd.MultiIndex.from_arrays([some.positions, some.y])

        place = table(self.outliers).get_indexer(table(rows))
        bars = np.where(place < 0, error_bars(rows), error_bars(self.outliers)[place])
        return replace(rows, per_row={**rows.per_row, NOISE_SD: bars})


@dataclass(frozen=True, eq=False)
class VaryingNoise(ConstantNoise):
    shape: Callable[[Floats], Floats]
    level: float  # as it was when the shape was estimated

    origin = "varies along x"
    advice = "If they do not, the noise is not as this fit assumes."
    varies = True

    def weighted(self, rows: Observations) -> Observations:
        if NOISE_SD in rows.per_row:
            return rows
        first, site = rows.sites()
        return replace(rows, per_row={**rows.per_row, NOISE_SD: self.shape(rows.x[first])[site]})

    def with_bars(self, rows: Observations) -> Observations:
        bars = self.level * error_bars(self.weighted(rows))
        return replace(rows, per_row={**rows.per_row, NOISE_SD: bars})

    def settings(
        self, members: Sequence[Mapping[str, float]], x: Floats
    ) -> list[dict[str, Floats]]:
        along = self.shape(x)
        return [{NOISE_SD: values[NOISE_SD] * along} for values in members]

    def sd(self, values: Mapping[str, float], rows: Observations) -> Floats:
        return error_bars(self.weighted(rows)) * values[NOISE_SD]


class EvenNoise(ConstantNoise):
    """Constant noise that may not be made to vary.

    A component's rows have no one x to vary along, a full covariance gives each row's noise, and
    errors in x already give it a shape.
    """

    advice = VaryingNoise.advice
    can_vary = False


def read_noise_model(rows: Observations, has_noise: bool) -> Noise:
    """Return the rows' kind of noise. A varying one is constant until its shape is estimated."""
    if not has_noise:
        return Noise()
    if NOISE_SD in rows.per_row:
        return ErrorBars()
    is_shaped = rows.component or rows.correlation is not None or rows.has_x_errors
    return EvenNoise() if is_shaped else ConstantNoise()
