"""Calibration from a table of runs: the rates under a right and a wrong simulator, and the cost.

python -m benchmarks.emulators [runs]
"""

import sys
import time

import numpy as np
import pandas as pd

import tgp_widgets as tgp
from benchmarks.harness import Table
from testbed.simulators import MEASURED, SIMULATORS, Simulator, outcomes

RUNS_A_DIMENSION = (5, 10, 30)
SIZES = [(40, 4), (200, 4), (500, 8), (2_000, 12)]  # runs, and inputs and parameters together


def rates(name: str, is_wrong: bool, repeats: int) -> None:
    columns = list(outcomes(SIMULATORS["Cooling"], 5, 0, is_wrong))
    note = f"{repeats} calibrations for each row, each against {MEASURED} measured rows."
    with Table(name, ["Simulator", "Runs a dimension", *columns], note) as table:
        for title, simulator in SIMULATORS.items():
            for runs in RUNS_A_DIMENSION:
                each = [outcomes(simulator, runs, seed, is_wrong) for seed in range(repeats)]
                table.add(title, runs, *(f"{share:.0%}" for share in pd.DataFrame(each).mean()))


def waves(dimensions: int) -> Simulator:
    """Return a simulator with as many parameters as inputs."""
    pairs = range(dimensions // 2)
    return Simulator(
        lambda **given: sum(np.sin((1 + given[f"p{i}"]) * given[f"x{i}"]) for i in pairs),
        {f"x{i}": (0, 2) for i in pairs},
        {f"p{i}": (0, 1) for i in pairs},
        0.05,
    )


def costs() -> None:
    columns = ["Runs", "Inputs and parameters", "`Emulator`", "`fit`", "`fit.parameters`"]
    with Table("emulator_cost", columns, "Seconds of CPU time, with 100 measured rows.") as table:
        for size, dimensions in SIZES:
            simulator = waves(dimensions)
            runs, rows = simulator.runs(size, 0), simulator.measured(100, 0, is_wrong=True)
            times = [time.process_time()]
            emulator = simulator.emulator(runs)
            times.append(time.process_time())
            fit = tgp.fit(rows, x=list(simulator.inputs), y="y", model=emulator)
            times.append(time.process_time())
            assert len(fit.parameters) == len(simulator.parameters)
            times.append(time.process_time())
            table.add(f"{size:,}", dimensions, *(f"{each:.2g}" for each in np.diff(times)))


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 100
    rates("emulator_right", False, repeats)
    rates("emulator_wrong", True, repeats // 2)
    costs()
