"""`fit.parameters` against MCMC on the joint model, on five real data sets, and the time of each.

python -m benchmarks.parameter_accuracy folder [words of the names]

The folder has pantheon.csv, pantheon_systematics.csv and sleep_study.csv.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import tgp_widgets as tgp
from benchmarks.harness import Table, span
from benchmarks.joint_mcmc import (
    Chain,
    LogLikelihood,
    Named,
    log_latent,
    log_normal,
    rbf,
    sigmoid_centre,
)
from tgp_widgets._types import Floats
from tgp_widgets.engine.result import solution_of
from tgp_widgets.formulas.declaration import declaration_of

WALKERS, STEPS = 256, 4_000
Case = tuple[dict[str, Any], LogLikelihood]


def _kernel(x: Floats, named: Named) -> Floats:
    return rbf(x, named["lengthscale"], named["amplitude"])


def puromycin(_: Path) -> Case:
    rows = tgp.datasets.puromycin().query("state == 'treated'")
    x, y = rows["conc"].to_numpy(), rows["rate"].to_numpy(float)

    def rate(conc: Floats, vmax: Any, km: Any) -> Floats:
        return vmax * conc / (km + conc)

    def log_likelihood(theta: Floats, named: Named) -> Floats:
        noise = named["noise_sd"][..., None] ** 2 * np.eye(len(x))
        return log_normal((y - rate(x, *theta.T[..., None]))[..., None], _kernel(x, named) + noise)

    curve = tgp.Curve(rate, [200, 0.1], bounds=(0, [500, 0.5]))
    return {"x": x, "y": y, "model": curve}, log_likelihood


def pantheon(folder: Path) -> Case:
    z, y, bars = pd.read_csv(folder / "pantheon.csv")[["z", "mb", "dmb"]].to_numpy().T
    errors = np.loadtxt(folder / "pantheon_systematics.csv", delimiter=",") + np.diag(bars**2)
    nodes, weights = np.polynomial.legendre.leggauss(6)

    def magnitude(z: Floats, omega: Any, offset: Any) -> Floats:
        cubes = (1 + z[:, None] * (1 + nodes) / 2) ** 3
        distance = z / 2 * ((np.asarray(omega)[..., None] * (cubes - 1) + 1) ** -0.5 @ weights)
        return 5 * np.log10((1 + z) * distance) + offset

    def log_likelihood(theta: Floats, named: Named) -> Floats:
        left = y - magnitude(z, *theta.T[..., None])
        return log_normal(left[..., None], _kernel(z, named) + errors)

    curve = tgp.Curve(magnitude, [0.3, 24], bounds={"omega": (0, 1)})
    return {"x": z, "y": y, "model": curve, "noise_cov": errors}, log_likelihood


def sleep_study(folder: Path) -> Case:
    rows = pd.read_csv(folder / "sleep_study.csv")
    table = rows.pivot_table("Reaction", "Days", "Subject").to_numpy()
    days, people, mean = np.arange(10.0), table.shape[1], table.mean(axis=1)
    # The design is balanced, so the mean over subjects and their contrasts are independent.
    contrasts = np.linalg.qr((table - mean[:, None]).T)[1].T

    def log_likelihood(theta: Floats, named: Named) -> Floats:
        own = rbf(days, named["group.lengthscale"], named["group.amplitude"])
        own += (named["group.offset"] ** 2)[..., None] + named["noise_sd"][..., None] ** 2 * np.eye(
            10
        )
        within = log_normal(contrasts[None], own) - (people - 11) / 2 * np.linalg.slogdet(own)[1]
        left = mean - theta[:, :1] - theta[:, 1:] * days
        return within + log_normal(left[..., None], _kernel(days, named) + own / people)

    names = {"x": "Days", "y": "Reaction", "groups": "Subject"}
    return {"data": rows, "model": tgp.models.linear, **names}, log_likelihood


def menarche(_: Path) -> Case:
    age, total, reached = tgp.datasets.menarche()[["Age", "Total", "Menarche"]].to_numpy().T
    rough, centre = special.expit(1.63 * (age - 13)), sigmoid_centre()
    precision = np.minimum(total * rough * (1 - rough), np.minimum(reached, total - reached) + 0.3)
    seen = special.logit((reached + 0.1) / (total + 0.2))

    def of_z(z: Floats) -> Floats:
        return (reached * z - total * np.logaddexp(0, z)).sum(axis=2)

    def log_likelihood(theta: Floats, named: Named) -> Floats:
        mean = centre(theta[:, 1:] * (age - theta[:, :1]), named["amplitude"])
        return log_latent(mean, _kernel(age, named), seen, precision + 0 * mean, of_z)

    curve = tgp.Curve(
        lambda age, middle, slope: special.expit(slope * (age - middle)),
        [13, 1],
        bounds=([10, 0], [16, 4]),
    )
    return {"x": age, "y": reached, "trials": total, "model": curve}, log_likelihood


def motors(_: Path) -> Case:
    rows = tgp.datasets.motors()
    x, site = np.unique(rows["temp"].to_numpy(float), return_inverse=True)
    logs, failed = np.log(rows["time"].to_numpy()), rows["failed"].to_numpy() == 1
    failures, seen = np.bincount(site, failed), np.array([10.0, 8.5, 7.6, 6.5])

    def log_life(temp: Floats, a: Any, b: Any) -> Floats:
        return a + b * 1000 / (temp + 273.2)

    def log_likelihood(theta: Floats, named: Named) -> Floats:
        sd = named["log_sd"]

        def of_z(z: Floats) -> Floats:
            scores = (logs - z[..., site]) / sd
            return np.where(failed, -(scores**2) / 2 - np.log(sd), special.log_ndtr(-scores)).sum(2)

        mean = log_life(x, *theta.T[..., None]) - (named["amplitude"] ** 2 + sd**2) / 2
        return log_latent(mean, _kernel(x, named), seen, (failures + 0.01) / sd**2, of_z)

    curve = tgp.Curve(
        lambda temp, a, b: np.exp(log_life(temp, a, b)), [-13, 9], ([-50, 0], [10, 30])
    )
    names = {"x": "temp", "y": "time", "likelihood": "lognormal", "censored": ~failed}
    return {"data": rows, "model": curve, **names}, log_likelihood


CASES: dict[str, Callable[[Path], Case]] = {
    "Puromycin": puromycin,
    "Pantheon, with `noise_cov`": pantheon,
    "Sleep study, with `groups`": sleep_study,
    "Menarche, binomial": menarche,
    "Motors, lognormal and censored": motors,
}


def compare(arguments: dict[str, Any], log_likelihood: LogLikelihood) -> list[str]:
    """Return how far our summary is from the chains', for the worse parameter, and the times."""
    fit = tgp.fit(**arguments)
    start = time.process_time()
    table = fit.parameters
    our_seconds = time.process_time() - start

    declaration = declaration_of(arguments["model"])
    assert declaration is not None
    formula = declaration.parameters(declaration.defaults)
    hyperparameters = list(solution_of(fit).problem.parameters.values())
    chain = Chain(log_likelihood, hyperparameters, formula.low, formula.high)
    start = time.process_time()
    naive = table["naive_estimate"].to_numpy()
    drawn = chain.run(naive, table["naive_sd"].to_numpy(), WALKERS, STEPS).reshape(-1, len(table))
    their_seconds = time.process_time() - start

    sd = drawn.std(axis=0)
    ends = np.quantile(drawn, [0.025, 0.975], axis=0)
    estimate_off = np.abs(table["estimate"].to_numpy() - drawn.mean(axis=0)) / sd
    ends_off = np.abs(table[["lower", "upper"]].to_numpy().T - ends) / sd
    return [
        f"{estimate_off.max():.2f}",
        span(table["sd"] / sd, ".2f"),
        f"{ends_off.max():.2f}",
        f"{our_seconds:.1f}",
        f"{their_seconds:.0f}",
    ]


def main(folder: str, *words: str) -> None:
    # The first fit of a process pays for imports, which are not to be timed.
    tgp.fit(x=[0, 1, 2, 3], y=[0, 1, 1, 3], model=tgp.models.linear).sample_parameters(1)
    columns = ["Data", "Estimate off, in SDs", "Ratio of SDs", "Interval's end off, in SDs"]
    note = f"MCMC has {WALKERS} chains of {STEPS:,} steps."
    with Table("parameter_accuracy", [*columns, "Seconds", "MCMC's"], note) as table:
        for name, case in CASES.items():
            if not words or any(word in name for word in words):
                table.add(name, *compare(*case(Path(folder))))


if __name__ == "__main__":
    main(*sys.argv[1:])
