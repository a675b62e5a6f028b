"""Data under a wrong curve, for every likelihood and feature.

The truth is a sum of two decays, and the curve is one decay that starts on a plateau. The reference
for its estimate is a plain maximum-likelihood fit by SciPy, from a good start.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, stats

import tgp_widgets as tgp
from tgp_widgets.engine.result import solution_of

TIMES = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8])
_GROUP_SD = 0.2  # of a subject's factor, which multiplies f
_SECOND = 0.5  # the second output, over the first
_TRIALS = 60


@dataclass(frozen=True)
class Family:
    """`law` gives the distribution of y from its mean, a scatter and each row's error bar."""

    law: Callable[[Any, float, Any], Any]
    height: float
    scatter: float = 1.0
    subjects: int = 8

    @cached_property
    def is_discrete(self) -> bool:
        return hasattr(self.law(0.5, self.scatter, 1.0).dist, "pmf")


FAMILIES = {
    "gaussian": Family(lambda f, s, bar: stats.norm(f, s * bar), 10, 0.5),
    "student_t": Family(lambda f, s, bar: stats.t(4, f, s * bar * 0.5**0.5), 10, 0.5),
    "gamma": Family(lambda f, s, _: stats.gamma(s, scale=f / s), 10, 100),
    "lognormal": Family(lambda f, s, _: stats.lognorm(s, scale=f * np.exp(-s * s / 2)), 10, 0.1),
    "poisson": Family(lambda f, s, _: stats.poisson(f), 100),
    "negative_binomial": Family(lambda f, s, _: stats.nbinom(s, s / (s + f)), 100, 50),
    "bernoulli": Family(lambda f, s, _: stats.bernoulli(f), 0.25, subjects=400),
    "binomial": Family(lambda f, s, _: stats.binom(_TRIALS, f), 0.25),
    "beta_binomial": Family(
        lambda f, s, _: stats.betabinom(_TRIALS, f * s, (1 - f) * s), 0.25, 200
    ),
}


def decay(t: Any, a: float, k: float) -> Any:
    return a * np.exp(-k * t)


def two_decays(t: Any, a: float, k: float) -> Any:
    return np.outer(decay(t, a, k), [1, _SECOND])


@dataclass(frozen=True)
class Result:
    distance: float  # of the estimate from SciPy's: the larger relative difference
    coverage: float
    is_rejected: bool
    says_off: bool


@dataclass(frozen=True)
class Case:
    likelihood: str
    features: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.likelihood}: {', '.join(self.features) or 'plain'}"

    @property
    def family(self) -> Family:
        return FAMILIES[self.likelihood]

    @property
    def outputs(self) -> dict[str, float]:
        return {"y": 1.0, "z": _SECOND} if "outputs" in self.features else {"y": 1.0}

    def truth(self, t: Any) -> Any:
        return self.family.height * (3 * np.exp(-2 * t) + 0.4 * np.exp(-t / 4))

    def draw(self, random: np.random.Generator) -> pd.DataFrame:
        family = self.family
        subject = np.repeat(np.arange(family.subjects), len(TIMES))
        table = pd.DataFrame({"t": np.tile(TIMES, family.subjects), "subject": subject})
        has_bars = "error bars" in self.features
        table["bar"] = random.uniform(0.5, 2, len(table)) if has_bars else 1.0
        f = self.truth(table["t"].to_numpy())
        if "groups" in self.features:
            f = f * np.exp(random.normal(-(_GROUP_SD**2) / 2, _GROUP_SD, family.subjects))[subject]
        for name, share in self.outputs.items():
            mean = (share * f).clip(max=0.99 if family.height < 1 else np.inf)
            table[name] = family.law(mean, family.scatter, table["bar"]).rvs(random_state=random)
        limit = table["y"].quantile(0.2, "lower") if "censoring" in self.features else -np.inf
        return table.assign(flag=np.where(table["y"] <= limit, -1, 0), y=table["y"].clip(limit))

    def plain_estimate(self, table: pd.DataFrame) -> Any:
        family, t = self.family, table["t"].to_numpy()

        def cost(logs: Any) -> float:
            (a, k, *scatters), total = np.exp(logs), 0.0
            for (name, share), scatter in zip(self.outputs.items(), scatters, strict=True):
                if "error bars" in self.features:
                    scatter = family.scatter
                law, y = family.law(share * decay(t, a, k), scatter, table["bar"]), table[name]
                measured = law.logpmf(y) if family.is_discrete else law.logpdf(y)
                is_limit = (table["flag"] != 0) & (name == "y")
                total -= np.where(is_limit, law.logcdf(y), measured).sum()
            return float(np.nan_to_num(total, nan=1e12, posinf=1e12))

        # Under heavy tails a wrong curve has two optima, as it follows either decay.
        starts = [(2, 0.7), (3, 1.2)] if self.likelihood == "student_t" else [(2, 0.7)]
        scatters = [family.scatter] * len(self.outputs)
        options: Any = {"xatol": 1e-3, "fatol": 1e-3}
        optima = [
            optimize.minimize(
                cost,
                np.log([height * family.height, rate, *scatters]),
                method="Nelder-Mead",
                options=options,
            )
            for height, rate in starts
        ]
        return np.exp(min(optima, key=lambda optimum: optimum.fun).x[:2])

    def fit(self, table: pd.DataFrame) -> Any:
        family, is_joint = self.family, "outputs" in self.features
        given: dict[str, Any] = {"likelihood": self.likelihood}
        if self.likelihood == "student_t":
            given["likelihood"] = tgp.likelihoods.StudentT(4)
        if "binomial" in self.likelihood and family.height < 1:
            given["trials"] = _TRIALS
        if "groups" in self.features:
            given["groups"] = "subject"
        if "censoring" in self.features:
            given["censored"] = {"y": "flag"} if is_joint else "flag"
        if "error bars" in self.features:
            given["noise_sd"] = family.scatter * table["bar"]
        curve = tgp.Curve(two_decays if is_joint else decay, [family.height / 1e3, 60])
        return tgp.fit(
            table, x="t", y=list(self.outputs) if is_joint else "y", model=curve, **given
        )

    def run(self, seed: int) -> Result:
        table = self.draw(np.random.default_rng(seed))
        whole = self.fit(table)
        fit = whole["y"] if "outputs" in self.features else whole
        estimate = np.array(list(fit.model.params.values()))
        band, truth = fit.predict(TIMES), self.truth(TIMES)
        return Result(
            distance=float(np.abs(estimate / self.plain_estimate(table) - 1).max()),
            coverage=float(((band["lower"] <= truth) & (truth <= band["upper"])).mean()),
            is_rejected=fit.test_discrepancy().p_value <= 0.05,
            says_off=solution_of(fit).where.status == "off",
        )


def _is_possible(likelihood: str, features: tuple[str, ...]) -> bool:
    if "error bars" in features and likelihood not in ("gaussian", "student_t"):
        return False
    if "censoring" in features and likelihood == "bernoulli":
        return False
    return not {"groups", "outputs"} <= set(features)


_FEATURES = ("groups", "censoring", "error bars", "outputs")
_CASES = [
    Case(likelihood, features)
    for likelihood in FAMILIES
    for size in range(3)
    for features in itertools.combinations(_FEATURES, size)
    if _is_possible(likelihood, features)
]
CASES = {case.name: case for case in _CASES}
