"""Cheap functions that stand in for costly simulators, and how a calibration from runs fares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc

import tgp_widgets as tgp
from tgp_widgets._notes import codes
from tgp_widgets._types import Floats

Ranges = dict[str, tuple[float, float]]


def cooling(t: Any, start: Any, rate: Any) -> Any:
    return start * np.exp(-rate * t)


def spring(t: Any, damping: Any, frequency: Any) -> Any:
    return np.exp(-damping * t) * np.cos(frequency * t)


def fall(height: Any, mass: Any, gravity: Any, drag: Any) -> Any:
    """Return the time of a fall against a drag that grows with the square of the speed."""
    return np.sqrt(mass / (gravity * drag)) * np.arccosh(np.exp(height * drag / mass))


def _spread(ranges: Ranges, size: int, seed: int) -> pd.DataFrame:
    shares = qmc.LatinHypercube(len(ranges), rng=np.random.default_rng(seed)).random(size)
    return pd.DataFrame(qmc.scale(shares, *zip(*ranges.values(), strict=True)), columns=[*ranges])


@dataclass(frozen=True)
class Simulator:
    """A function, the ranges over which it is run, and the noise of the measurements."""

    function: Callable[..., Any]
    inputs: Ranges
    parameters: Ranges
    noise: float

    def _run(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(y=self.function(**{str(name): table[name] for name in table}))

    def runs(self, size: int, seed: int) -> pd.DataFrame:
        """Return runs in a Latin hypercube over the inputs and the parameters."""
        return self._run(_spread(self.inputs | self.parameters, size, seed))

    def curves(self, x: pd.DataFrame, size: int, seed: int) -> pd.DataFrame:
        """Return runs of which each gives y at all of these x."""
        return self._run(x.merge(_spread(self.parameters, size, seed), how="cross"))

    def emulator(self, runs: pd.DataFrame, **settings: Any) -> tgp.Emulator:
        x, parameters = list(self.inputs), list(self.parameters)
        return tgp.Emulator(runs, x=x, parameters=parameters, y="y", **settings)

    def truth(self, seed: int) -> dict[str, float]:
        """Return true parameters, from the middle four fifths of their ranges."""
        shares = np.random.default_rng([seed, 1]).uniform(0.1, 0.9, len(self.parameters))
        pairs = zip(self.parameters.items(), shares, strict=True)
        return {name: low + share * (high - low) for (name, (low, high)), share in pairs}

    def nature(self, x: pd.DataFrame, seed: int, is_wrong: bool) -> Floats:
        """Return the true y. Where the simulator is wrong, it lacks a wave of four noise SDs."""
        name, (low, high) = next(iter(self.inputs.items()))
        wave = 4 * self.noise * np.sin(9 * (x[name] - low) / (high - low) + seed)
        right = self._run(x[list(self.inputs)].assign(**self.truth(seed)))["y"]
        return np.asarray(right + is_wrong * wave)

    def measured(self, size: int, seed: int, is_wrong: bool = False) -> pd.DataFrame:
        x = _spread(self.inputs, size, 10**6 + seed)
        noise = np.random.default_rng([seed, 2]).normal(0, self.noise, size)
        return x.assign(y=self.nature(x, seed, is_wrong) + noise)


SIMULATORS = {
    "Cooling": Simulator(cooling, {"t": (0, 5)}, {"start": (1, 3), "rate": (0.2, 1.2)}, 0.03),
    "A spring": Simulator(
        spring, {"t": (0, 6)}, {"damping": (0.05, 0.5), "frequency": (0.8, 1.6)}, 0.03
    ),
    "A fall": Simulator(
        fall, {"height": (5, 60), "mass": (0.5, 3)}, {"gravity": (7, 13), "drag": (0.01, 0.1)}, 0.04
    ),
}
MEASURED = 30  # rows


def outcomes(simulator: Simulator, runs: int, seed: int, is_wrong: bool) -> dict[str, float]:
    """Return how one calibration fared, from this many runs for each input and parameter."""
    size = runs * len(simulator.inputs | simulator.parameters)
    emulator = simulator.emulator(simulator.runs(size, seed))
    rows = simulator.measured(MEASURED, seed, is_wrong)
    fit = tgp.fit(rows, x=list(simulator.inputs), y="y", model=emulator)
    notes: Any = fit.notes
    x = _spread(simulator.inputs, 50, 0)
    band, truth = fit.predict(x), simulator.nature(x, seed, is_wrong)
    found = {
        "Rejected": float(fit.test_discrepancy().p_value <= 0.05),
        "Band covers": ((band["lower"] < truth) & (truth < band["upper"])).mean(),
        "Told that the emulator limits": "own_error_limits" in codes(notes),
    }
    if is_wrong:
        return found
    table, true = fit.parameters, pd.Series(simulator.truth(seed))
    naive = (table["naive_estimate"] - true).abs() < 1.96 * table["naive_sd"]
    covered = (table["lower"] < true) & (true < table["upper"])
    return found | {"Parameters cover": covered.mean(), "Naive ones": naive.mean()}
