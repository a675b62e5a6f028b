"""The time of every public call and every control of the explorer, on a small and a large table.

Run `python -m benchmarks.everything [words of the tables]`. Times are processor seconds. In
brackets is the longest stretch in which the work could not be cancelled, if that is over a second.
The small table needs TGP_WIDGETS_TEST_DATA.
"""

import io
import itertools
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tgp_widgets as tgp
from benchmarks.harness import Table
from testbed.datasets import external_file
from tgp_widgets.engine.numerics.progress import watching

Given = dict[str, Any]
Steps = Iterator[tuple[str, Callable[[], object]]]

_LARGE = 200_000


def _supernovae() -> Given:
    """Return 40 binned supernovae, with Hubble's law as the theory."""
    table = pd.read_csv(external_file("pantheon.csv") or "pantheon.csv")
    law = tgp.Curve(lambda z, offset, slope: offset + slope * np.log10(z), p0=[24, 5])
    return {"data": table.rename(columns={"z": "x", "mb": "y"})[["x", "y"]], "model": law}


def _cooling() -> Given:
    """Return a simulated logger's record of cooling, with a plateau that Newton's law misses."""
    random = np.random.default_rng(22)
    x = random.uniform(0, 60, _LARGE)
    y = 21 + 64 * np.exp(-x / 17) + 2.5 * np.exp(-(((x - 19) / 3) ** 2))
    table = pd.DataFrame({"x": x, "y": y + random.normal(0, 0.4, _LARGE)})
    law = tgp.Curve(lambda x, room, excess, k: room + excess * np.exp(-k * x), p0=[20, 50, 0.1])
    return {"data": table, "model": law}


TABLES = {"small": _supernovae, "large": _cooling}


def _calls(given: Given) -> Steps:
    """Yield the public calls, in an order in which each has what it needs."""
    table = given["data"].sample(frac=1, random_state=0)
    training, held_out = table[len(table) // 5 :], table[: len(table) // 5]
    arguments = {"x": "x", "y": "y", "model": given["model"]}
    x = np.linspace(table["x"].min(), table["x"].max(), 300)
    made: dict[str, Any] = {}
    yield "Curve.fit", lambda: given["model"].fit(training, x="x", y="y")
    yield "fit", lambda: made.update(fit=tgp.fit(training, **arguments))
    fit = made["fit"]
    yield "repr", lambda: repr(fit)
    yield "predict", lambda: fit.predict(x)
    yield "predict at every row", lambda: fit.predict(table["x"])
    yield "covariance", lambda: fit.covariance(x)
    yield "sample", lambda: fit.sample(x, 100)
    yield "regions", fit.regions
    yield "u_predictive", lambda: fit.u_predictive
    yield "validate", lambda: made.update(check=fit.validate(held_out))
    yield "test_discrepancy", fit.test_discrepancy
    yield "cross_validate", fit.cross_validate
    yield "cross_validate, 5 folds", lambda: fit.cross_validate(folds=5)
    yield "parameters", lambda: fit.parameters
    yield "sample_parameters", lambda: fit.sample_parameters(1000)
    yield "residuals", lambda: fit.residuals
    yield "derive", lambda: fit.derive(twice=f"2 * {fit.parameters.index[0]}")
    yield "integral", lambda: fit.integral(x[50], x[-50])
    yield "invert", lambda: fit.invert(table["y"].median())
    yield "improve", fit.improve
    yield "report", fit.report
    yield "to_gpytorch", fit.to_gpytorch
    yield "suggest", lambda: fit.suggest(5)
    yield "plot", lambda: fit.plot().savefig(io.BytesIO())
    yield "plot of the check", lambda: made["check"].plot().savefig(io.BytesIO())
    yield "replace the kernel", lambda: fit.replace(kernel="matern52").delta
    kernels = ["rbf", "matern32"]
    yield (
        "compare 2 kernels",
        lambda: tgp.compare(table, **arguments, kernel=kernels, progress=False),
    )
    halves = np.arange(len(table)) % 2
    yield "fit_groups of 2", lambda: tgp.fit_groups(table, by=halves, **arguments, progress=False)
    yield "Monitor", lambda: made.update(monitor=tgp.Monitor(training, **arguments))
    yield "Monitor.add", lambda: made["monitor"].add(held_out)


def _controls(given: Given, folder: Path) -> Steps:
    """Yield the explorer's controls, each from the page's message until all is at rest."""
    made: dict[str, Any] = {}

    def start() -> None:
        made["explorer"] = tgp.explore(**given, x="x", y="y", held_out=0.2)
        made["explorer"].wait()

    yield "explore", start
    explorer = made["explorer"]

    def setting(**state: Any) -> Callable[[], None]:
        def set_and_wait() -> None:
            explorer.set_state(state)
            explorer.wait()

        return set_and_wait

    def action(kind: str, **details: Any) -> Callable[[], None]:
        def send_and_wait() -> None:
            content = {"type": kind, "ticket": "", **details}
            data = {"method": "custom", "content": content}
            explorer.comm.handle_msg({"content": {"data": data}, "buffers": []})
            while (explorer.get_state("_job")["_job"] or {}).get("progress") is not None:
                time.sleep(0.05)
            explorer.wait()

        return send_and_wait

    x, y = given["data"].median()
    span = float(np.ptp(given["data"]["x"]))
    yield "show it in a cell", explorer._repr_mimebundle_
    yield "add a point", action("add", x=x, y=y)
    yield "move it", action("move", id=0, x=1.1 * x, y=y)
    yield "delete it", action("remove", rows=[], added=[0])
    yield "zoom", setting(_zoom=[x, x + span / 10])
    yield "zoom out", setting(_zoom=None)
    yield "draws", setting(draws=5)
    yield "no draws", setting(draws=0)
    yield "basis", setting(basis="cholesky")
    for tab in ("coverage", "training", "parameters", "checks"):
        yield f"tab: {tab}", setting(_tab=tab)
    yield "where next", setting(_next={"n": 5, "goal": "discrepancy"})
    yield "close that", setting(_next=None)
    yield "pin the result", action("overlay", wanted=True)
    for form in ("code", "csv", "svg", "png"):
        yield f"export {form}", action("export", form=form)
    yield "unpin", action("overlay", wanted=False)
    yield "save", lambda: explorer.save(folder / "saved.json")
    for name, value in {
        "lengthscale": span / 10,
        "kernel": "matern32",
        "transform": "exp",
        "likelihood": "student_t",
        "noise_sd": "varying",
        "hyperparameters": "optimize",
        "x_scale": "log",
    }.items():
        yield f"{name}: {value if isinstance(value, str) else 'pinned'}", setting(**{name: value})
        yield f"undo {name}", action("undo")
    yield "hold out a row", action("toggle", rows=[3])
    yield "hold out anew", action("fraction", fraction=0.1)
    yield "load", lambda: (explorer.load(folder / "saved.json"), explorer.wait())
    yield "compare the kernels", action("compare", varied=["kernel"])
    yield "repair", action("repair")
    yield "train on held-out", action("absorb")
    yield "close", explorer.close


def _timed(step: Callable[[], object]) -> str:
    """Return the step's seconds, and the longest gap between this thread's checkpoints."""
    times = [time.process_time()]
    with watching(lambda: times.append(time.process_time())):
        step()
    times.append(time.process_time())
    gap = np.diff(times).max() if len(times) > 2 else 0
    return f"{times[-1] - times[0]:.2f}" + (f" ({gap:.1f})" if gap > 1 else "")


def _column(given: Given) -> list[tuple[str, str]]:
    """Return the label and the seconds of every step, on one table."""
    with tempfile.TemporaryDirectory() as folder:
        steps = itertools.chain(_calls(given), _controls(given, Path(folder)))
        return [(label, _timed(step)) for label, step in steps]


def main(words: list[str]) -> None:
    tables = {name: make() for name, make in TABLES.items() if not words or name in words}
    columns = ["Step", *(f"{len(given['data']):,} rows, s" for given in tables.values())]
    note = "In brackets is the longest stretch that could not be cancelled, if over a second."
    with Table("everything", columns, note) as table:
        for row in zip(*map(_column, tables.values()), strict=True):
            table.add(row[0][0], *(seconds for _, seconds in row))


if __name__ == "__main__":
    main(sys.argv[1:])
