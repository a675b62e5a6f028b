"""Formulas as text with no starting values: NIST's 27, and others with random truths and units.

Run `python -m benchmarks.starts [seeds]`. NIST's files are read from TGP_WIDGETS_TEST_DATA.
"""

import contextlib
import sys
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize

import tgp_widgets as tgp
from benchmarks.harness import Table
from testbed import nist
from testbed.datasets import external_file
from testbed.typed_formulas import CASES
from tgp_widgets._types import Floats
from tgp_widgets.formulas.parsing import parse


def ours(text: str, table: pd.DataFrame, inputs: list[str]) -> tuple[Floats, float]:
    """Return the fitted curve at the rows, or NaN if the fit is refused; and the seconds."""
    x: Any = inputs if len(inputs) > 1 else inputs[0]
    began = time.process_time()
    curve = np.full(len(table), np.nan)
    with contextlib.suppress(ValueError):
        curve = tgp.Curve(text).fit(table, x=x, y="y")(table[x])
    return curve, time.process_time() - began


def scipys(text: str, table: pd.DataFrame, inputs: list[str]) -> Floats:
    """Return the same from `curve_fit`, which starts every parameter at 1."""
    expression = parse(text)
    names = [name for name in expression.names if name not in inputs]
    function = expression.function([*inputs, *names])
    x = table[inputs].to_numpy().T
    with contextlib.suppress(RuntimeError), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        values, _ = optimize.curve_fit(
            lambda x, *values: function(*x, *values), x, table["y"], np.ones(len(names))
        )
        return function(*x, *values)
    return np.full(len(table), np.nan)


def cells(results: list[tuple[bool, bool, float]]) -> list[str]:
    """Return how often each reached the best fit, and our median and longest times."""
    reached, by_scipy, seconds = np.transpose(results)
    counts = [f"{int(sum(each))} of {len(results)}" for each in (reached, by_scipy)]
    return [*counts, f"{np.median(seconds):.2f}", f"{seconds.max():.2f}"]


def certified() -> list[tuple[bool, bool, float]]:
    results = []
    for name in nist.NAMES:
        if path := external_file(f"nist/{name}.dat"):
            problem = nist.read_problem(path)
            given = problem.formula, problem.table, problem.inputs
            curve, seconds = ours(*given)
            by_scipy = problem.is_certified(scipys(*given))
            results.append((problem.is_certified(curve), by_scipy, seconds))
    return results


def simulated(seeds: int) -> list[tuple[bool, bool, float]]:
    results = []
    for case in CASES.values():
        for sample in map(case.draw, range(1_000, 1_000 + seeds)):
            given = case.text, pd.DataFrame({**sample.columns, "y": sample.y}), list(case.inputs)
            curve, seconds = ours(*given)
            results.append((sample.is_reached(curve), sample.is_reached(scipys(*given)), seconds))
    return results


def main(seeds: str = "10") -> None:
    columns = ["Formulas", "Best fit reached", "By `curve_fit`", "Median seconds", "Most"]
    with Table("starts", columns) as table:
        if results := certified():
            table.add("NIST's", *cells(results))
        table.add(f"{len(CASES)} others, {seeds} times each", *cells(simulated(int(seeds))))


if __name__ == "__main__":
    main(*sys.argv[1:])
