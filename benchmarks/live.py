"""How long the slow requests take on real data, beside another checkout in the same run.

Run `python -m benchmarks.live FOLDER [words of the cases]`, where FOLDER holds the other
checkout's `tgp_widgets`. Each has a process of its own, which small fits warm up, and the two take
turns. Times are processor seconds on one thread, and NaN where the data are missing.
"""

import gc
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tgp_widgets as tgp
from benchmarks.harness import Table
from testbed.datasets import LOTTERIES, external_file
from testbed.nuclei import MASS_FORMULA

Given = dict[str, Any]

_ROUNDS = 5
_SECONDS = 6.0  # of a case in both checkouts, after which it has no more rounds


def _external(name: str) -> pd.DataFrame:
    return pd.read_csv(external_file(name) or name)


def _predation(t: float, y: Any, alpha: float, beta: float, gamma: float, delta: float) -> Any:
    hare, lynx = y
    return [(alpha - beta * lynx) * hare, (delta * hare - gamma) * lynx]


def _arrhenius(celsius: Any, log_rate: float, energy: float) -> Any:
    return np.exp(log_rate + energy * 1e3 / (celsius + 273.15))


def _chance(age: Any, middle: float, width: float) -> Any:
    return 1 / (1 + np.exp(-(age - middle) / width))


def _dose_response(
    x: Any, low: float, high: float, slope: float, ec50: float, other_slope: float, other: float
) -> Any:
    """Return two herbicides' log-logistic curves, which share their limits."""
    dose, is_other = x.T
    power = (dose / np.where(is_other, other, ec50)) ** np.where(is_other, other_slope, slope)
    return low + (high - low) / (1 + power)


def _herbicides() -> Given:
    data = _external("s_alba.csv")
    data["Glyphosate"] = (data["Herbicide"] == "Glyphosate").astype(float)
    model = tgp.Curve(_dose_response, p0=[0.7, 4, 3, 30, 3, 60])
    return {"data": data, "x": ["Dose", "Glyphosate"], "y": "DryMatter", "model": model}


def _lynx_and_hare() -> Given:
    start = {"alpha": 0.5, "beta": 0.03, "gamma": 0.8, "delta": 0.02, "H0": 30, "L0": 4}
    model = tgp.ODE(_predation, y0=["H0", "L0"], p0=start, t0=1900)
    given = {"data": tgp.datasets.lynx_hare(), "x": "year", "y": ["hare", "lynx"]}
    return given | {"model": model, "likelihood": "lognormal"}


def _sleep() -> Given:
    given = {"data": _external("sleep_study.csv"), "x": "Days", "y": "Reaction"}
    return given | {"model": tgp.models.linear, "groups": "Subject"}


def _counts() -> Given:
    random, x = np.random.default_rng(0), np.linspace(0, 10, 40)
    rates = np.outer(np.exp(0.4 * np.sin(x) - x / 8), [30, 12])
    data = pd.DataFrame(random.poisson(rates), columns=["a", "b"]).assign(x=x)
    model = tgp.Curve(lambda x, a, b, k: np.outer(np.exp(-k * x), [a, b]), p0=[20, 10, 0.1])
    return {"data": data, "x": "x", "y": ["a", "b"], "model": model, "likelihood": "poisson"}


def _of(data: Callable[[], pd.DataFrame], x: Any, y: str, model: Any, **more: Any) -> Given:
    return {"data": data(), "x": x, "y": y, "model": model, **more}


def _file(name: str, *given: Any, **more: Any) -> Callable[[], Given]:
    return partial(_of, partial(_external, name), *given, **more)


EXPLORED_TABLES: dict[str, Callable[[], Given]] = {
    "quickstart": partial(_of, tgp.datasets.growth, "age", "height", tgp.models.logistic),
    "Student-t": partial(
        _of,
        tgp.datasets.dnase,
        "conc",
        "density",
        tgp.models.michaelis_menten,
        likelihood="student_t",
    ),
    "groups": _sleep,
    "lognormal groups": partial(
        _of,
        tgp.datasets.orange_trees,
        "age",
        "circumference",
        tgp.models.logistic,
        likelihood="lognormal",
        groups="Tree",
    ),
    "censored rows": partial(
        _of,
        lambda: tgp.datasets.motors().assign(running=lambda table: table["failed"] == 0),
        "temp",
        "time",
        tgp.Curve(_arrhenius, p0=[-13, 10]),
        likelihood="lognormal",
        censored="running",
    ),
    "counts with several outputs": _counts,
    "lynx and hare": _lynx_and_hare,
    "Dutch boys, exp": _file("dutch_boys.csv", "age", "height", tgp.models.jpps, transform="exp"),
    "nuclei": _file("nuclei.csv", ["N", "Z"], "binding_MeV", MASS_FORMULA),
}
_WITH_PARAMETERS: dict[str, Callable[[], Given]] = {
    "menarche": _file(
        "menarche.csv", "Age", "Menarche", tgp.Curve(_chance, [13, 1]), trials="Total"
    ),
    "s_alba": _herbicides,
    "lynx and hare": _lynx_and_hare,
}


@contextmanager
def _timed() -> Iterator[None]:
    gc.collect()  # or whichever case came next would pay for the garbage of the others
    start = time.process_time()
    yield
    print(time.process_time() - start)


def _switch(given: Callable[[], Given], setting: str) -> None:
    explorer = tgp.explore(**given(), held_out=0.2)
    explorer.wait()
    other_transform = "identity" if explorer.transform == "exp" else "exp"
    with _timed():
        setattr(explorer, setting, "matern52" if setting == "kernel" else other_transform)
        explorer.wait()
    explorer.close()


def _add_a_point(given: Callable[[], Given]) -> None:
    """Time the kernel's part, from the page's message to the verdict."""
    arguments = given()
    explorer = tgp.explore(**arguments, held_out=0.2)
    explorer.wait()
    x, y = (arguments["data"][np.ravel(arguments[name])[0]].max() for name in "xy")
    data = {
        "method": "custom",
        "content": {"type": "add", "ticket": "", "x": float(x), "y": float(y)},
    }
    with _timed():
        explorer.comm.handle_msg({"content": {"data": data}, "buffers": []})
        explorer.wait()
    explorer.close()


def _gaussian_fit(rows: int) -> None:
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, rows)
    y = x + 0.5 * np.sin(x) + random.normal(0, 0.3, rows)
    fit = timeit.Timer(
        lambda: tgp.fit(x=x, y=y, model=tgp.models.linear).delta, timer=time.process_time
    )
    print(np.median(fit.repeat(3 if rows > 100_000 else 15, number=1)))


def _parameters(given: Callable[[], Given]) -> None:
    fit = tgp.fit(**given())
    with _timed():
        assert len(fit.parameters)


def _compare() -> None:
    parabola = tgp.Curve(lambda x, a, b, c: a + b * x + c * x**2, p0=[250, 10, 0])
    given: Given = _sleep() | {"model": {"line": tgp.models.linear, "parabola": parabola}}
    with _timed():
        tgp.compare(**given, progress=False)


def _cohort() -> None:
    data = tgp.datasets.cpc18(external_file("cpc18_raw.csv.xz"))
    data = data[data["subject"].isin(data["subject"].unique()[::25])]
    given: Given = {"x": LOTTERIES, "y": "chose_b", "model": tgp.models.power_utility}
    with _timed():
        tgp.fit_groups(data, by="subject", **given, transform="sigmoid", n_jobs=1, progress=False)


CASES: dict[str, Callable[[], None]] = {
    **{
        f"Switch of kernel: {name}": partial(_switch, given, "kernel")
        for name, given in EXPLORED_TABLES.items()
    },
    **{
        f"Switch of transform: {name}": partial(_switch, EXPLORED_TABLES[name], "transform")
        for name in ("quickstart", "Student-t", "groups")  # a lognormal has no other
    },
    **{
        f"Parameters: {name}": partial(_parameters, each) for name, each in _WITH_PARAMETERS.items()
    },
    **{
        f"A new held-out point: {name}": partial(_add_a_point, EXPLORED_TABLES[name])
        for name in ("quickstart", "groups", "counts with several outputs")
    },
    **{f"Fit, {n:,} Gaussian rows": partial(_gaussian_fit, n) for n in (30, 3_000, 1_000_000)},
    "Compare two curves with groups": _compare,
    "Cohort: 5 subjects of CPC18": _cohort,
}


def _started(folder: Path) -> "subprocess.Popen[str]":
    """Start a process that times the cases which it is sent, with the package from this folder."""
    here = Path(__file__).parents[1]
    settings = {"PYTHONPATH": os.pathsep.join(map(str, (folder, here))), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-u", "-P", "-m", "benchmarks.live", "--serve"]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=os.environ | settings, stdin=pipe, stdout=pipe, text=True)


def _warm_up() -> None:
    for name in ("quickstart", "Student-t"):
        given = EXPLORED_TABLES[name]()
        tgp.fit(**given).validate(given["data"][:20])


def _serve() -> None:
    _warm_up()
    for line in sys.stdin:
        try:
            CASES[line.strip()]()
        except FileNotFoundError:
            print("nan")


def _seconds(process: "subprocess.Popen[str]", case: str) -> float:
    assert process.stdin is not None
    assert process.stdout is not None
    print(case, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def _medians(processes: list["subprocess.Popen[str]"], case: str) -> list[float]:
    """Return the seconds that the case takes in each process, over a few rounds."""
    rounds: list[list[float]] = []
    while len(rounds) < _ROUNDS and np.sum(rounds) < _SECONDS:
        rounds.append([_seconds(process, case) for process in processes])
    return list(np.median(rounds, axis=0))


_IMPORTS = """
import time
import gpytorch, pandas, anywidget
theirs = time.process_time()
import tgp_widgets
print(time.process_time() / theirs)
"""


def _import_ratio(folder: Path) -> float:
    """Return the time to import a checkout, over that for the three libraries that it rests on."""
    with tempfile.TemporaryDirectory() as cache:
        settings = {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": ""}
        settings["PYTHONPYCACHEPREFIX"] = cache  # which the first run fills
        command = [sys.executable, "-P", "-c", _IMPORTS]
        runs = [subprocess.check_output(command, env=os.environ | settings) for _ in range(4)]
    return float(np.median(list(map(float, runs[1:]))))


def main(other: str, *words: str) -> None:
    if other == "--serve":
        return _serve()
    folders = Path(other), Path(__file__).parents[1]
    cases = [case for case in CASES if not words or any(word in case for word in words)]
    columns = ["Work", "Before, s", "Now, s", "Times faster"]
    note = f"Each time is the median of up to {_ROUNDS} rounds."
    if not words or "Import" in words:
        theirs, ours = map(_import_ratio, folders)
        note += (
            f" The import takes {ours:.2f} times as long as that of gpytorch, pandas and "
            f"anywidget, and took {theirs:.2f} times before."
        )
    with (
        _started(folders[0]) as first,
        _started(folders[1]) as second,
        Table("live", columns, note) as table,
    ):
        for case in cases:
            theirs, ours = _medians([first, second], case)
            table.add(case, f"{theirs:.3f}", f"{ours:.3f}", f"{theirs / ours:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
