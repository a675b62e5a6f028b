"""A simulator that is known only by a table of its runs: the function of an `Emulator`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import scipy

from tgp_widgets._memo import Memo
from tgp_widgets._notes import Note, Notes, Verdict
from tgp_widgets._text import count, listing, number
from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.curves.own_error import Borrowed, Regression, output_among

_EDGE = 0.01  # of a parameter's range
_SCREENED = 64  # sets of parameters, for each parameter


def _once(borrowed: Borrowed, last: Memo[Any], x: Any, *values: Any) -> Any:
    """Return all the outputs, which a fit asks for once for each."""
    return last.get(borrowed.points(x, values).tobytes(), lambda: borrowed(x, *values))


@dataclass(frozen=True, eq=False)
class LeftOut:
    """One output's runs, each predicted from those at other values of the parameters."""

    labels: pd.Index
    y: Floats
    predicted: Floats
    sd: Floats  # before the `widening`
    widening: float  # of the emulator's SD, where these show that it was too sure

    @property
    def standardized(self) -> Floats:
        return (self.y - self.predicted) / self.sd


@dataclass(frozen=True, eq=False)
class Simulator:
    """The runs, and a regression on them for each output, over the inputs and the parameters."""

    arguments: Mapping[str, Any]  # of `Emulator`, from which it was made
    names: Sequence[str]  # of the parameters
    regressions: Mapping[str, Regression]
    points: Floats  # of the runs, on the regressions' axis
    left_out: Mapping[str, LeftOut]
    check: Verdict
    notes: Notes

    __name__ = "emulator"

    @property
    def axis(self) -> Axis:
        return next(iter(self.regressions.values())).axis

    @cached_property
    def ranges(self) -> Floats:
        """The least and the greatest value of each parameter in the runs, shape (2, parameters)."""
        values = self.axis.to_numbers(self.points)[:, -len(self.names) :]
        return np.array([values.min(axis=0), values.max(axis=0)])

    @cached_property
    def settings(self) -> int:
        """How many distinct sets of parameters were run."""
        return len(np.unique(self.points[:, -len(self.names) :], axis=0))

    def left_out_of(self, output: str) -> tuple[str, LeftOut]:
        """Return the check of the runs' output that stands for a measured one, with its name."""
        name = output_among(output, list(self.left_out))
        return name, self.left_out[name]

    def on(self, axis: Axis) -> Borrowed:
        return Borrowed(self.regressions, axis, len(self.names))

    def __bind__(self, axis: Axis) -> Callable[..., Any]:
        borrowed = self.on(axis)
        return partial(_once, borrowed, Memo[Any]()) if len(self.regressions) > 1 else borrowed

    def __call__(self, x: Any, *values: Any) -> Any:
        inputs = range(len(self.axis.parts) - len(self.names))
        return self.on(self.axis.only(inputs))(x, *values)

    def spread_out(self, names: Sequence[str]) -> Floats:
        """Return values of these parameters that cover the runs' box evenly, shape (n, names)."""
        columns = [len(self.axis.parts) - len(self.names) + self.names.index(n) for n in names]
        size = 2 ** int(np.log2(_SCREENED * len(names)))
        shares = scipy.stats.qmc.Sobol(len(names), scramble=False).random(size) + 0.5 / size
        seen = self.points[:, columns]
        return self.axis.only(columns).to_numbers(seen.min(axis=0) + shares * np.ptp(seen, axis=0))

    def _beyond(self, rows: Observations) -> Iterator[Note]:
        borrowed = self.on(rows.axis)
        x = borrowed.points(rows.axis.to_user(rows.x), self.ranges[0])
        low, high = self.points.min(axis=0), self.points.max(axis=0)
        # The runs of any spread-out design stop about a gap short of the ends.
        margin = (high - low) * min(1.5 / len(self.points), 0.1)
        for index, part in enumerate(self.axis.parts[: -len(self.names)]):
            is_out = np.abs(x[:, index] - x[:, index].clip(low[index], high[index])) > margin[index]
            if is_out.any() and not part.levels:
                ends = (part.format(end[index], high[index] - low[index]) for end in (low, high))
                size = count(int(is_out.sum()), "row")
                yield Note(
                    "beyond_the_runs",
                    f"The data go beyond the simulator's runs in {size}: "
                    f"the runs have {part.name} only from {' to '.join(ends)}. There the emulator "
                    "only guesses, and those rows say little of the simulator. Run it there too.",
                )

    def _at_the_edge(self, fitted: Mapping[str, float]) -> Iterator[Note]:
        reached = []
        for name, value in fitted.items():
            index = self.names.index(name) - len(self.names)
            position = self.axis.parts[index].from_numbers(np.array([value]), remembers=False)[0]
            seen = self.points[:, index]
            if min(position - seen.min(), seen.max() - position) <= _EDGE * np.ptp(seen):
                reached.append(f"{name} ({number(value)})")
        if reached:
            yield Note(
                "edge_of_the_runs",
                f"The best fit has {listing(reached)} at the edge of the simulator's runs, and a "
                "better value may lie beyond. The intervals stop there too, and what is left may "
                "pass for a discrepancy. Run the simulator over a wider range.",
            )

    def notes_on(self, rows: Observations, fitted: Mapping[str, float]) -> Notes:
        """Return the notes on the runs, and on how they suit these rows and fitted parameters."""
        return (*self.notes, *self._beyond(rows), *self._at_the_edge(fitted))
