"""`Emulator`: a `Curve` that stands in for a simulator, from a table of its runs."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

import pandas as pd

from tgp_widgets._errors import reject_unknown, suggests_keywords
from tgp_widgets._text import count, listing
from tgp_widgets.engine.cell_progress import cell_progress
from tgp_widgets.engine.curves.curve import Curve, arguments_of
from tgp_widgets.engine.curves.simulator import Simulator
from tgp_widgets.engine.emulation import emulate
from tgp_widgets.formulas.declaration import Declaration, Roles, declared

DEFAULT_KERNEL = "matern52"


def _declaration(simulator: Simulator, priors: Any, fixed: Any) -> Declaration:
    """Return the declaration of a curve whose parameters are bounded by the runs."""
    roles = Roles.read(None, None, fixed, None)
    bounds = dict(zip(simulator.names, map(tuple, simulator.ranges.T.tolist()), strict=True))
    for name, value in roles.fixed.items():
        low, high = bounds.get(name, (value, value))
        if not low <= value <= high:
            raise ValueError(
                f"fixed: {name} = {value:g} lies outside the runs, from {low:g} to {high:g}."
            )
    return declared(simulator, dict.fromkeys(simulator.names), None, bounds, priors, roles)


class Emulator(Curve):
    """A `Curve` for a simulator that is too costly to call, from a table of its runs.

    A Gaussian process is fitted to the runs, over the inputs and the parameters together. Its mean
    is the curve, and its own uncertainty is kept apart from the simulator's discrepancy. The
    parameters are bounded by the runs. A column that spans decades gets a log scale.

    Args:
        runs: A table with a row for each result: its inputs, its parameters and its outputs. A run
            that gives a whole curve has a row for each x. Rows without a number in y are dropped.
        x: The column or columns of the inputs, which the measured rows have too.
        parameters: The column or columns of the parameters, whose values are to be found.
        y: The column or columns of the outputs. Several are emulated each by itself.
        priors: As for a `Curve`.
        fixed: As for a `Curve`.
        kernel: That of the emulator, as for `tgp.fit`.
        lengthscale: Pins the emulator's own: a list or a dict, over the inputs and the parameters.
        amplitude: Pins the emulator's own prior SD, around the mean of the runs.
        noise_sd: Pins the noise of a run. None takes them as exact, unless they clearly scatter.

    Example:
        >>> t, rate = np.random.default_rng(0).uniform([0, 0.1], [5, 1], (40, 2)).T
        >>> runs = {"t": t, "rate": rate, "left": np.exp(-rate * t)}
        >>> decay = tgp.Emulator(runs, x="t", parameters="rate", y="left")
        >>> fitted = decay.fit(x=[1, 2, 3, 4], y=[0.61, 0.36, 0.23, 0.13])
        >>> round(fitted.params["rate"], 1)
        0.5
    """

    @suggests_keywords
    def __init__(
        self,
        runs: Any,
        *,
        x: str | Sequence[str],
        parameters: str | Sequence[str],
        y: str | Sequence[str],
        priors: Mapping[str, Any] | None = None,
        fixed: Mapping[str, float] | None = None,
        kernel: str = DEFAULT_KERNEL,
        lengthscale: Any = None,
        amplitude: Any = None,
        noise_sd: Any = None,
    ) -> None:
        pins = {"lengthscale": lengthscale, "amplitude": amplitude, "noise_sd": noise_sd}
        with cell_progress("Fitting the runs") as tasks:
            simulator = emulate(runs, x, parameters, y, tasks, kernel=kernel, **copy.deepcopy(pins))
        self._declaration = _declaration(simulator, priors, fixed)

    @property
    def _simulator(self) -> Simulator:
        return cast(Simulator, self._declaration.function)

    def __repr__(self) -> str:
        simulator = self._simulator
        inputs = listing(simulator.axis.inputs[: -len(simulator.names)])
        return (
            f"Emulator({listing(list(simulator.regressions))} against {inputs}: "
            f"{', '.join(simulator.names)}; {count(len(simulator.points), 'run')})"
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """What to know about the runs, in sentences. A fit with this model repeats them."""
        return self._simulator.notes

    @property
    def verdict(self) -> str:
        """How well it predicts the runs that it has not seen, in a sentence."""
        return self._simulator.check

    @property
    def leave_one_out(self) -> pd.DataFrame:
        """A row for each run and `output`: its `y`, and what the other runs make of it.

        That is the value `predicted`, its `sd`, and the `standardized` error. Rows with the same
        parameters are left out together. Where those errors are larger than their SDs, the
        emulator widens its uncertainty to match.
        """
        columns = ("y", "predicted", "sd", "standardized")
        return pd.concat(
            pd.DataFrame({"output": name} | {c: getattr(own, c) for c in columns}, own.labels)
            for name, own in self._simulator.left_out.items()
        )

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some of its arguments changed.

        Args:
            changes: Arguments of `Emulator`. Other priors, or fixed values, need no new fit.

        Returns:
            The new emulator. This one stays as it is.

        Example:
            >>> x, a = np.random.default_rng(0).uniform(size=(2, 20))
            >>> line = tgp.Emulator({"x": x, "a": a, "y": a * x}, x="x", parameters="a", y="y")
            >>> line.replace(runs={"x": x[:12], "a": a[:12], "y": (a * x)[:12]})
            Emulator(y against x: a; 12 runs)
        """
        reject_unknown("replace", changes, list(inspect.signature(type(self)).parameters))
        arguments = arguments_of(self) | changes
        if changes.keys() - {"priors", "fixed"}:
            return type(self)(**arguments)
        other = copy.copy(self)
        given = arguments.get("priors"), arguments.get("fixed")
        other._declaration = _declaration(self._simulator, *given)
        return other
