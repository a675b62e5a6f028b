"""Time and memory of a default fit with `groups` or `noise_cov`, as the data grow.

Run `python -m benchmarks.tied_scale`, on Linux. Each fit has a process of its own, and its memory
is the peak beyond that of the imports and the data.
"""

import multiprocessing
import resource
import time
from typing import Any

import numpy as np

import tgp_widgets as tgp

# The kind of data, and the groups and the rows in each, for fits that are compared with the first.
CASES = {
    "Gaussian groups": [(100, 10), (1_000, 10), (10_000, 10)],
    "Gaussian, few large groups": [(10, 10_000)],
    "Poisson groups": [(40, 10), (400, 10)],
    "noise_cov": [(1, 4_000)],
}


def _arguments(kind: str, groups: int, size: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    x, label = random.uniform(0, 10, groups * size), np.repeat(np.arange(groups), size)
    offset, swing, phase = random.normal(size=(3, groups))[:, label]
    f, u = 3 + 0.5 * x + 0.7 * np.sin(x), 0.5 * offset + 0.2 * swing * np.sin(x / 3 + 3 * phase)
    given = {"x": x, "model": tgp.models.linear}
    if kind == "noise_cov":
        matrix = 0.16 * 0.8 ** np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
        errors = np.linalg.cholesky(matrix) @ random.normal(size=size)
        return given | {"y": f + errors, "noise_cov": matrix}
    if kind == "Poisson groups":
        return given | {
            "y": random.poisson(f * np.exp(u)),
            "groups": label,
            "likelihood": "poisson",
        }
    return given | {"y": random.normal(f + 4 * u, 0.4), "groups": label}


def _measure(kind: str, groups: int, size: int) -> tuple[float, float]:
    arguments = _arguments(kind, groups, size)
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    repr(tgp.fit(**arguments))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - began, (peak - before) / 1024


def main() -> None:
    print("| Data | Groups | Rows | Time, s | Memory, MB | Against the row above |")
    print("|---|---|---|---|---|---|")
    for kind, sizes in CASES.items():
        last = None
        for groups, size in sizes:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                seconds, memory = pool.apply(_measure, (kind, groups, size))
            ratios = f"{seconds / last[0]:.1f}, {memory / last[1]:.1f}" if last else ""
            cells = f"{groups:,} | {groups * size:,} | {seconds:.1f} | {memory:.0f} | {ratios}"
            print(f"| {kind} | {cells} |", flush=True)
            last = seconds, memory


if __name__ == "__main__":
    main()
