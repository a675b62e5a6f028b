"""A model that knows its own error: an emulator, another fit, or a regressor with `return_cov`.

The covariance of that error becomes a known term of the kernel, beside the discrepancy.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
import scipy

from tgp_widgets._text import count, listing
from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.inputs import is_unnamed
from tgp_widgets.data.outputs import output_meant
from tgp_widgets.data.units import convert
from tgp_widgets.engine.numerics.tensors import runs, thinned

# Of two sets of the engine's x: shape (n, m); or, if they are paired, point by point, shape (n,).
Covariance = Callable[[Floats, Floats, bool], Floats]

_AT_ONCE = 200  # points of a set, since a regressor only gives the whole matrix of both
_NODES, _REACH = 400, 5  # of a table, among the rows; and how many of their spans it goes beyond


class Regression(Protocol):
    """A curve that was fitted to other rows. Its points are the engine's x on its own `axis`."""

    @property
    def axis(self) -> Axis: ...

    @property
    def roughly(self) -> "Regression": ...

    def mean(self, x: Floats) -> Floats: ...

    def covariance(self, x1: Floats, x2: Floats, is_paired: bool) -> Floats: ...


class Predicts:
    """The base of `Fit` and `JointFit`, through which the layers below can use one as a model."""

    def _regressions(self) -> Mapping[str, Regression]:
        raise NotImplementedError


def output_among(output: str, names: list[str]) -> str:
    """Return which of a model's outputs stands for a measured one."""
    name = names[0] if len(names) == 1 else output_meant(output, names)
    if name not in names:
        raise ValueError(
            f"model: it gives {listing(names)}. List those that were measured in y, under the "
            f"same names, as in y={names[:1]}."
        )
    return name


def _placed(values: Any, given: Axis, own: Axis) -> Floats:
    """Return one input, as a model gets it on the `given` axis, as a position on its `own`."""
    if own.levels or own.kind != "numbers":
        return own.read(pd.Series(values, name=own.name))
    numbers = convert(np.asarray(values, np.float64), given.units[0], own.units[0], own.name)
    return own.from_numbers(numbers.clip(0) if own.log else numbers, remembers=False)


@dataclass(frozen=True, eq=False)
class Borrowed:
    """Regressions by output, as a model of the inputs on another `axis`.

    Their own first inputs are those. Any `parameters` follow them.
    """

    regressions: Mapping[str, Regression]
    axis: Axis
    parameters: int = 0

    @cached_property
    def parts(self) -> Sequence[Axis]:
        return next(iter(self.regressions.values())).axis.parts

    @cached_property
    def order(self) -> list[int]:
        """For each of their inputs, its position on the axis: by name, or else in order."""
        own = [part.name for part in self.parts[: len(self.parts) - self.parameters]]
        given = [part.name for part in self.axis.parts]
        folded = [name.strip().lower() for name in given]
        if all(name.strip().lower() in folded for name in own):
            return [folded.index(name.strip().lower()) for name in own]
        if len(own) == len(given) and (len(own) == 1 or is_unnamed(own) or is_unnamed(given)):
            return list(range(len(own)))
        raise ValueError(
            f"model: it reads {count(len(own), 'input')}, {listing(own)}, but x has "
            f"{listing(given)}. List the same columns in x, under the same names."
        )

    def points(self, x: Any, values: Sequence[Any] | Floats = ()) -> Floats:
        """Return the regressions' own points, for x as a model gets it and these parameters."""
        if isinstance(x, pd.DataFrame):
            columns = [column for _, column in x.items()]
        else:
            columns = list(x.T) if self.axis.inputs else [x]
        given: list[tuple[Any, Axis]] = [(columns[at], self.axis.parts[at]) for at in self.order]
        given += [(np.broadcast_to(value, len(x)), Axis("")) for value in values]
        placed = [_placed(*pair, own) for pair, own in zip(given, self.parts, strict=True)]
        return np.column_stack(placed) if len(placed) > 1 else placed[0]

    def _in_unit_of_y(self, regression: Regression, y: Any, is_difference: bool = False) -> Any:
        return convert(y, regression.axis.y_unit, self.axis.y_unit, "The model", is_difference)

    def __call__(self, x: Any, *values: Any) -> Any:
        """Return the mean; for several outputs, a dict by name."""
        points = self.points(x, values)
        if len(self.regressions) > 1:
            return {name: each.mean(points) for name, each in self.regressions.items()}
        (regression,) = self.regressions.values()
        return self._in_unit_of_y(regression, regression.mean(points))

    def of_output(self, output: str) -> Regression:
        return self.regressions[output_among(output, list(self.regressions))]

    def _covariance(
        self, output: str, values: Any, x1: Floats, x2: Floats, is_paired: bool
    ) -> Floats:
        regression = self.of_output(output)
        unit = float(self._in_unit_of_y(regression, 1.0, is_difference=True))
        first = self.points(self.axis.to_user(x1), values)
        second = first if x1 is x2 else self.points(self.axis.to_user(x2), values)
        return unit**2 * regression.covariance(first, second, is_paired)

    def own_error(self, output: str, values: Sequence[float] | Floats = ()) -> Covariance:
        """Return the covariance of one output's error, at these values of the parameters."""
        # These refuse other outputs and inputs, before the model is first called.
        assert self.of_output(output)
        assert self.order
        return partial(self._covariance, output, values)


def borrowed_fit(source: Any, axis: Axis) -> Borrowed | None:
    """Return a `Fit` or a `JointFit` as a model on this axis, and None for any other model."""
    return Borrowed(source._regressions(), axis) if isinstance(source, Predicts) else None


def returns_covariance(source: Any) -> bool:
    """Return whether `predict` takes `return_cov`; that of a pipeline's last step, if it is one."""
    while steps := getattr(source, "steps", None):
        source = steps[-1][1]
    predict = getattr(source, "predict", None)
    return inspect.ismethod(predict) and "return_cov" in inspect.signature(predict).parameters


def of_regressor(
    predict: Callable[[Floats], Any], column: int, x1: Floats, x2: Floats, is_paired: bool
) -> Floats:
    """Return the covariance of one column, from what gives a regressor's mean and covariance.

    It is read between two sets of points, so a white noise on the diagonal is left out. That is
    the noise of the regressor's own data, and no error of its curve.
    """

    def block(first: Floats, second: Floats) -> Floats:
        whole = np.asarray(predict(np.concatenate([first, second]))[1], dtype=np.float64)
        return (whole[..., column] if whole.ndim > 2 else whole)[: len(first), len(first) :]

    firsts = list(runs(len(x1), _AT_ONCE))
    if is_paired:
        return np.concatenate([block(x1[run], x2[run]).diagonal() for run in firsts])
    seconds = list(runs(len(x2), _AT_ONCE))
    return np.block([[block(x1[a], x2[b]) for b in seconds] for a in firsts])


def _interpolated(nodes: Floats, table: Floats, x1: Floats, x2: Floats, is_paired: bool) -> Floats:
    knots = np.r_[nodes[0], nodes, nodes[-1]]
    left, right = (
        scipy.interpolate.BSpline.design_matrix(x.clip(nodes[0], nodes[-1]), knots, 1)
        for x in (x1, x2)
    )
    if is_paired:
        return np.einsum("ij,ij->i", right.toarray(), np.asarray(left @ table))
    return np.asarray(right @ (left @ table).T).T


def tabulated(covariance: Covariance, x: Floats) -> Covariance:
    """Return a smooth covariance in a form that is quick, if these distinct x are many.

    It is then interpolated from a table, which reaches far beyond them at a growing spacing.
    """
    if x.ndim > 1 or len(x) <= 2 * _NODES:
        return covariance
    beyond = np.ptp(x) * np.geomspace(1 / _NODES, _REACH, _NODES // 4)
    within = np.r_[thinned(x, _NODES // 2), np.linspace(x.min(), x.max(), _NODES // 2)]
    nodes = np.unique(np.r_[x.min() - beyond, within, x.max() + beyond])
    return partial(_interpolated, nodes, covariance(nodes, nodes, False))
