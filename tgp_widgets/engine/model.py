"""Call the user's model, and check what comes back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.inputs import is_unnamed


def call_for_numbers(function: Callable[[Any], Any], x: Floats, axis: Axis, role: str) -> Floats:
    """One float64 per x from a function of the user's, which may be NaN."""
    try:
        with np.errstate(all="ignore"):
            result = function(axis.to_user(x))
    except Exception as error:
        remedy = (
            f"its columns are {axis.name}, so take them as x[:, 0], x[:, 1] and so on"
            if axis.inputs
            else "if it takes one value at a time, wrap it in np.vectorize"
        )
        raise ValueError(
            f"{role} raised {type(error).__name__}: {error}. It is called with an array of "
            f"{'dates' if axis.is_time else 'numbers'}, here of shape {x.shape}; {remedy}."
        ) from error
    if isinstance(result, torch.Tensor):
        result = result.detach()
    values = np.asarray(np.ma.filled(result, np.nan) if np.ma.isMaskedArray(result) else result)
    if values.dtype.kind not in "fiub":
        found = "None" if result is None else f"values of type {values.dtype}"
        raise TypeError(f"{role} returned {found}, but must return real numbers.")
    if values.shape not in ((), (len(x),), (len(x), 1)):
        raise ValueError(
            f"{role} returned shape {values.shape} for x of shape {x.shape}. It must return "
            f"one value for each {'row of x' if axis.inputs else 'x'}, or a single constant."
        )
    return np.broadcast_to(values.reshape(-1), len(x)).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Model:
    """M as a function of the engine's x. With one input, it sees each x once and in order."""

    source: Any
    axis: Axis
    guard: tuple[float, float] = (-np.inf, np.inf)
    shortcut: Callable[[Any], Any] | None = None  # a quicker way to call the source

    def __post_init__(self) -> None:
        if not (callable(self.source) or hasattr(self.source, "predict")):
            raise TypeError(
                "model must be a function of x, an object with a predict method, or a tgp.Curve, "
                f"not a {type(self.source).__name__}. For a constant c, use lambda x: c."
            )

    def predict(self, x: Any) -> Any:
        if self.shortcut or not hasattr(self.source, "predict"):
            return (self.shortcut or self.source)(x)
        # scikit-learn and statsmodels formulas look their inputs up by name.
        own = [part.name for part in self.axis.parts]
        names = getattr(self.source, "feature_names_in_", None)
        if names is None and getattr(getattr(self.source, "model", None), "formula", None):
            names = own
        if names is None:
            return self.source.predict(np.asarray(x).reshape(len(x), -1))
        if not self.axis.inputs:
            return self.source.predict(pd.DataFrame({names[0]: x}))
        table = pd.DataFrame(x, columns=list(names) if is_unnamed(own) else own)
        return self.source.predict(table[list(names)])

    def where_defined(self, x: Floats) -> Floats:
        """NaN where the model has no finite value."""
        distinct, position = x, np.arange(len(x))
        if x.ndim == 1 and not (x[1:] > x[:-1]).all():
            distinct, position = np.unique(x, return_inverse=True)
        values = call_for_numbers(self.predict, distinct, self.axis, "model")
        return np.where(np.isfinite(values), values.clip(*self.guard), np.nan)[position]

    def __call__(self, x: Floats) -> Floats:
        values = self.where_defined(x)
        if np.isnan(values).any():
            where = self.axis.locate(x, np.argmax(np.isnan(values)))
            raise ValueError(
                f"model returned NaN or infinity at {where}. Make it finite "
                "there, or leave out those x."
            )
        return values

    def check_pointwise(self, x: Floats) -> None:
        """A model such as x / x.max() would mean something else on every grid."""
        values, middle = self(x), slice(len(x) // 3, 2 * len(x) // 3)
        tolerance = 1e-3 * np.ptp(values) + 1e-6 * np.abs(values).max()
        if np.abs(self(x[middle]) - values[middle]).max() > tolerance:
            raise ValueError(
                "model gives different values at the same x from one call to the next. It must "
                "not be random, nor use the other x in the array (x.mean(), x[0]); put such "
                "numbers in as constants."
            )
