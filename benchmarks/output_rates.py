"""Coverage and false alarms with several outputs, on simulated data.

Run `python -m benchmarks.output_rates [runs] [words of the designs]`.
"""

import sys

import numpy as np

from benchmarks.harness import Table, span
from testbed.outputs import DESIGNS, GRID, Design, Subjects


def rates(design: Design | Subjects, runs: int) -> list[str]:
    """Return the range of coverage over the outputs, and the rates of failures and of notes."""
    covered, failed, noted = [], [], []
    for seed in range(runs):
        training, held_out, f = design.draw(np.random.default_rng([design.outputs, seed]))
        fit = design.fit(training)
        band = fit.predict(GRID)
        is_inside = (band["lower"] <= f.T.ravel()) & (f.T.ravel() <= band["upper"])
        covered.append(is_inside.groupby(band["output"]).mean())
        failed.append(fit.validate(held_out).status != "ok")
        noted.append(any("within a row" in note for note in fit.notes))
    coverage = span(np.mean(covered, axis=0), ".0%")
    return [coverage, f"{sum(failed)} of {runs}", f"{sum(noted)} of {runs}"]


def main(runs: str = "100", *words: str) -> None:
    columns = ["Design", "The band covers f", "The check fails", "Shared noise is noted"]
    with Table("output_rates", columns, f"Each row has {runs} runs.") as table:
        for name, design in DESIGNS.items():
            if not words or any(word in name for word in words):
                table.add(name, *rates(design, int(runs)))


if __name__ == "__main__":
    main(*sys.argv[1:])
