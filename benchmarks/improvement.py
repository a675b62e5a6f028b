"""How often `fit.improve` is right, beside Operon; its false alarms; its time; and `explained`.

Run `python -m benchmarks.improvement TABLE [seeds] [words of the rows]`, where TABLE is answers,
operon, alarms, sizes or explained. Operon comes with the `bench` extra.
"""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

import tgp_widgets as tgp
from benchmarks.harness import Table
from testbed.datasets import external_file
from testbed.improvement import CONDITIONS, RIGHT_CASES, Answer, Trial, first_answer, right_fit
from testbed.missing_terms import FIRST, FURTHER, PROBLEMS, MissingTerm
from testbed.nuclei import LIQUID_DROP

_USUAL = next(iter(CONDITIONS))


def _trials(condition: str, problems: Mapping[str, MissingTerm], seeds: int) -> Iterator[Trial]:
    every = (CONDITIONS[condition](p, seed) for p in problems.values() for seed in range(seeds))
    return filter(None, every)


_COLUMNS = ["An edit is offered", "The first answer is right", "Median error", "Median seconds"]


def _cells(answers: Sequence[Answer]) -> list[str]:
    """Return a cell for each of `_COLUMNS`."""
    errors = np.array([answer.error for answer in answers])
    offered = np.mean([bool(answer.formula) for answer in answers])
    seconds = np.median([answer.seconds for answer in answers])
    right = f"{np.sum(errors < 1)} of {len(errors)}"
    return [f"{offered:.0%}", right, f"{np.median(errors):.2f}", f"{seconds:.2f}"]


def answers(seeds: int, words: Sequence[str]) -> None:
    studies = {
        f"{_USUAL}: the first 16 formulas": (_USUAL, FIRST),
        f"{_USUAL}: the further 16": (_USUAL, FURTHER),
        **{condition: (condition, PROBLEMS) for condition in CONDITIONS if condition != _USUAL},
    }
    with Table("improve_answers", ["Data", *_COLUMNS], f"Each formula has {seeds} runs.") as table:
        for label, (condition, problems) in studies.items():
            if all(word in label for word in words):
                trials = _trials(condition, problems, seeds)
                table.add(label, *_cells([first_answer(trial) for trial in trials]))


def _operons_answer(trial: Trial) -> Answer:
    """Return Operon's choice, when it is told the noise and has the fitted model as an input."""
    from pyoperon.sklearn import SymbolicRegressor

    fitted = trial.fit().model

    def features(table: pd.DataFrame) -> Any:
        inputs = pd.get_dummies(table[list(trial.problem.inputs)], dtype=float)
        return np.column_stack([inputs.to_numpy(float), fitted(table[trial.x])])

    regressor = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,exp,log,sin,sqrt,square,constant,variable",
        objectives=["r2", "length"],
        max_evaluations=400_000,
        max_length=30,
        optimizer_iterations=5,
        uncertainty=[trial.sd],
        random_state=0,
    )
    start = time.process_time()
    regressor.fit(features(trial.table), trial.table["y"].to_numpy(copy=True))
    seconds = time.process_time() - start
    predictions = regressor.predict(features(trial.problem.test_points())).astype(float)
    return Answer(trial.error(predictions), seconds, regressor.get_model_string(regressor.model_))


def operon(seeds: int, words: Sequence[str]) -> None:
    trials = list(_trials(_USUAL, PROBLEMS, seeds))
    note = f"Each formula has {seeds} runs. Operon is `pyoperon` {version('pyoperon')}."
    with Table("improve_operon", ["Search", *_COLUMNS], note) as table:
        for label, search in (("`improve`", first_answer), ("Operon", _operons_answer)):
            table.add(label, *_cells([search(trial) for trial in trials]))


def alarms(seeds: int, words: Sequence[str]) -> None:
    with Table("improve_alarms", ["A right formula, and", "An edit is offered"]) as table:
        for case in RIGHT_CASES:
            if all(word in case for word in words):
                offers = [not right_fit(case, seed).improve().empty for seed in range(seeds)]
                table.add(case, f"{sum(offers)} of {seeds}")


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def sizes(seeds: int, words: Sequence[str]) -> None:
    fits = {
        f"{rows:,} rows": CONDITIONS[_USUAL](PROBLEMS["background"], 0, rows=rows).fit  # type: ignore[call-arg, union-attr]
        for rows in (10_000, 1_000_000)
    }
    fits["CO₂"] = lambda: tgp.fit(tgp.datasets.co2(), x="date", y="co2", model="a + b*x")
    if path := external_file("nuclei.csv"):
        fits["Nuclei"] = lambda: tgp.fit(
            pd.read_csv(path), x=["N", "Z"], y="binding_MeV", model=LIQUID_DROP
        )
    columns = ["Data", "Fit, seconds", "`improve`, seconds", "First answer"]
    with Table("improve_sizes", columns) as table:
        for label, fitting in fits.items():
            of_fit, fit = _timed(fitting)
            of_search, ideas = _timed(fit.improve)
            table.add(label, f"{of_fit:.2f}", f"{of_search:.2f}", ideas["change"].iloc[0])


def _explained_cells(condition: str, seeds: int) -> list[str]:
    gaps, agrees = [], []
    for trial in _trials(condition, PROBLEMS, seeds):
        fit = trial.fit()
        for idea in fit.improve().to_dict("records"):
            better = fit.replace(model=idea["model"])
            gaps.append(abs(max(1 - better.delta / fit.delta, 0) - idea["explained"]))
            p_values = better.test_discrepancy().p_value, idea["discrepancy_p_value"]
            agrees.append(max(p_values) <= 0.05 or min(p_values) > 0.05)
    return [f"{np.median(gaps):.2f}", f"{np.quantile(gaps, 0.9):.2f}", f"{np.mean(agrees):.0%}"]


def explained(seeds: int, words: Sequence[str]) -> None:
    """Measure how far `explained` and `discrepancy_p_value` lie from what a new fit gives."""
    columns = ["Data", "`explained`: median gap", "90% within", "Same verdict on what is left"]
    with Table("improve_explained", columns, f"Each formula has {seeds} runs.") as table:
        for condition in CONDITIONS:
            if all(word in condition for word in words):
                table.add(condition, *_explained_cells(condition, seeds))


def main(table: str = "answers", seeds: str = "10", *words: str) -> None:
    tables = {each.__name__: each for each in (answers, operon, alarms, sizes, explained)}
    tables[table](int(seeds), words)


if __name__ == "__main__":
    main(*sys.argv[1:])
