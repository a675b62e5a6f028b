"""The verdict and the monitor on Matérn 3/2 draws, with every hyperparameter unknown.

python -m benchmarks.rough_functions verdicts|monitor [runs]
"""

import itertools
import sys

from benchmarks.harness import Table
from testbed.rough_functions import monitored, rejections

KERNELS = {"matern32": "`matern32`, which is right", "rbf": "`rbf`, which is too smooth"}
TREATMENTS = {"auto": "The default", "optimize": '`"optimize"`'}


def verdicts(runs: int) -> None:
    columns = ["Kernel", "Hyperparameters", "χ²", "Correlation", "Roughness", "The verdict"]
    with Table("rough_verdicts", columns, f"Each row has {runs} runs.") as table:
        for kernel, treatment in itertools.product(KERNELS, TREATMENTS):
            rates = [f"{rate:.1%}" for rate in rejections(kernel, treatment, runs).values()]
            table.add(KERNELS[kernel], TREATMENTS[treatment], *rates)


def monitor(runs: int) -> None:
    columns = ["Kernel", "The monitor changes it", "Gain in log score for each new point"]
    with Table("monitor", columns, f"Each row has {runs} runs.") as table:
        for kernel, label in KERNELS.items():
            result = monitored(kernel, "auto", runs)
            gain = f"{result['gain']:.3f} ± {result['error']:.3f}"
            table.add(label, f"{result['changed']:.0%}", gain)


def main(study: str, runs: str = "200") -> None:
    {"verdicts": verdicts, "monitor": monitor}[study](int(runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
