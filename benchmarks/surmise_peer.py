"""Calibration from the same runs, by `tgp.Emulator` and by surmise: coverage and time.

surmise needs runs that each give y at all the measured x, and is told the noise; so are we. Its
samplers have the settings of its own tests. Needs the "bench" extra.

python -m benchmarks.surmise_peer [calibrations]
"""

import sys
import time
import warnings
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import surmise

import tgp_widgets as tgp
from benchmarks.harness import Table
from testbed.simulators import SIMULATORS, Simulator
from tgp_widgets._types import Floats

MEASURED, RUNS = 15, 20  # rows, and sets of parameters
METROPOLIS = {"sampler": "Metropolis_Hastings", "nSamples": 2000, "nBurnSamples": 1000} | {
    "stepType": "Normal",
    "stepParam": None,
}
TEMPERED = {"sampler": "PTLMC", "nSamples": 800, "samplesPerChain": 100, "nChains": 8} | {
    "maxTemperature": 30,
    "nTemperatures": 4,
}
Intervals = tuple[Floats, Floats]  # of the parameters and of y, each of shape (2, n)


def ours(simulator: Simulator, runs: pd.DataFrame, rows: pd.DataFrame) -> Intervals:
    x = list(simulator.inputs)
    fit = tgp.fit(rows, x=x, y="y", model=simulator.emulator(runs), noise_sd=simulator.noise)
    ends = ["lower", "upper"]
    return fit.parameters[ends].to_numpy().T, fit.predict(rows[x])[ends].to_numpy().T


def theirs(
    methods: tuple[str, str],
    sampler: dict[str, Any],
    simulator: Simulator,
    runs: pd.DataFrame,
    rows: pd.DataFrame,
) -> Intervals:
    random = np.random.default_rng(0)
    surmise.set_RNG(random)
    x, theta = rows[list(simulator.inputs)].to_numpy(), runs[list(simulator.parameters)][:RUNS]
    low, high = theta.min().to_numpy(), theta.max().to_numpy()
    prior = SimpleNamespace(
        rnd=lambda size: random.uniform(low, high, (size, len(low))),
        lpdf=lambda at: np.where(((low <= at) & (at <= high)).all(1), 0, -np.inf)[:, None],
    )
    results = runs["y"].to_numpy().reshape(len(x), RUNS)
    emulator = surmise.emulator(x=x, theta=theta.to_numpy(), f=results, method=methods[0])
    calibrator = surmise.calibrator(
        emu=emulator,
        x=x,
        y=rows["y"].to_numpy(),
        yvar=np.full(len(x), simulator.noise**2),
        thetaprior=prior,
        method=methods[1],
        args=sampler | {"theta0": None, "verbose": False},
    )
    draws = calibrator.theta.rnd(1000)
    curves = emulator.predict(x, draws)
    heights = random.normal(curves.mean().T, np.sqrt(curves.var().T))
    return np.quantile(draws, [0.025, 0.975], axis=0), np.quantile(heights, [0.025, 0.975], axis=0)


TOOLS = {
    "tgp_widgets": ours,
    "surmise, PCGP and Metropolis": partial(theirs, ("PCGP", "directbayes"), METROPOLIS),
    "surmise, PCGPwM and PTLMC": partial(theirs, ("PCGPwM", "directbayeswoodbury"), TEMPERED),
}


def calibration(tool: Any, simulator: Simulator, seed: int, is_wrong: bool) -> list[float]:
    """Return the shares of the parameters and of the true y that are covered, and the time."""
    rows = simulator.measured(MEASURED, seed, is_wrong)
    runs = simulator.curves(rows[list(simulator.inputs)], RUNS, seed)
    start = time.process_time()
    intervals = tool(simulator, runs, rows)
    seconds = time.process_time() - start
    truths = list(simulator.truth(seed).values()), simulator.nature(rows, seed, is_wrong)
    pairs = zip(intervals, truths, strict=True)
    return [*(np.mean((low < truth) & (truth < high)) for (low, high), truth in pairs), seconds]


def main(repeats: int) -> None:
    columns = ["Simulator", "Tool", "Parameters cover", "Band covers", "Seconds", "Times ours"]
    note = (
        f"{repeats} calibrations of each of {len(SIMULATORS)} simulators, from {RUNS} runs at "
        f"{MEASURED} x. The time is the median, from the runs to the intervals."
    )
    with Table("surmise", columns, note) as table:
        for is_wrong in (False, True):
            times = []
            for name, tool in TOOLS.items():
                cases = [(each, seed) for each in SIMULATORS.values() for seed in range(repeats)]
                found = np.array([calibration(tool, *case, is_wrong) for case in cases])
                times.append(np.median(found[:, 2]))
                shares = (f"{share:.0%}" for share in found[:, :2].mean(axis=0))
                kind = "Wrong" if is_wrong else "Right"
                table.add(kind, name, *shares, f"{times[-1]:.2f}", f"{times[-1] / times[0]:.1f}")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="surmise")
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
