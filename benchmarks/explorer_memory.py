"""What opening and closing 50 explorers leaves behind, against what one of them takes.

python -m benchmarks.explorer_memory [rows]
"""

import gc
import sys
import tracemalloc

import numpy as np
import psutil

import tgp_widgets as tgp
from benchmarks.harness import Table


def _opened(rows: int) -> tgp.Explorer:
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, rows)
    y = x + np.sin(x) + random.normal(0, 0.3, rows)
    explorer: tgp.Explorer = tgp.explore(x=x, y=y, model=lambda x: x, lengthscale=2, held_out=0.001)
    explorer.wait()
    return explorer


def _megabytes() -> tuple[float, float]:
    return tracemalloc.get_traced_memory()[0] / 1e6, psutil.Process().memory_info().rss / 1e6


def main(rows: int) -> None:
    for _ in range(3):  # imports and caches are not the explorers' own
        _opened(rows).close()
    gc.collect()
    tracemalloc.start()
    start = np.array(_megabytes())
    explorer = _opened(rows)
    one = _megabytes() - start
    explorer.close()
    del explorer
    for _ in range(49):
        _opened(rows).close()
    left = _megabytes() - start
    columns = ["MB", "One open explorer", "After 50 were closed"]
    with Table("explorer_memory", columns, f"Each explorer has {rows:,} rows.") as table:
        for name, taken, kept in zip(("Python and NumPy", "Resident"), one, left, strict=True):
            table.add(name, f"{taken:.1f}", f"{kept:.1f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200_000)
