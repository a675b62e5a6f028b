"""The same posterior by NumPyro's NUTS, for counts and for groups: the time, and the bands.

Run `python -m benchmarks.nuts`, with the `bench` extra. NUTS gets our priors and the quickest form
of each model: whitened for counts, and with r and the groups integrated out for Gaussian noise.
Its time is that of the warm-up and of the draws until every hyperparameter and f at every x have
400 effective ones. Compiling is left out. Times are processor seconds.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from numpyro import distributions
from numpyro.diagnostics import effective_sample_size

import tgp_widgets as tgp
from benchmarks.harness import Table
from testbed.datasets import external_file
from tgp_widgets._types import Floats
from tgp_widgets.engine.model.parameters import Parameter
from tgp_widgets.engine.result import solution_of

_WARM_UP = 300
_EFFECTIVE = 400
_BETWEEN_LOOKS = 100  # draws
_LENGTH_SD = 1.5  # of a lengthscale's prior, in e-folds
_JITTER = 1e-8

Priors = Mapping[str, Parameter]


@dataclass(frozen=True)
class Case:
    """The arguments of `tgp.fit`, and the same model for NumPyro, which records "f" at `x`."""

    arguments: dict[str, Any]
    x: Floats
    model: Callable[[Priors], None]
    # Where r is integrated out, it is drawn afterwards: f, from one draw of the hyperparameters.
    draw_f: Callable[[Mapping[str, Any], Any], Any] | None = None


def _hyperparameter(parameter: Parameter) -> Any:
    """Sample one hyperparameter from the prior of docs/method.md, within its bounds."""
    low, centre, high = parameter.low, parameter.starts[0], parameter.high
    if parameter.role in ("amplitude", "noise", "group_size"):
        prior = distributions.TruncatedCauchy(0.0, centre, low=low, high=high)
        return numpyro.sample(parameter.name, prior)
    ends = {"low": np.log(low), "high": np.log(high)}
    prior = distributions.TruncatedNormal(np.log(centre), _LENGTH_SD, **ends)
    logarithm = numpyro.sample(f"log {parameter.name}", prior)
    return numpyro.deterministic(parameter.name, jnp.exp(logarithm))


def _rbf(a: Floats, b: Floats, lengthscale: Any, amplitude: Any) -> Any:
    return amplitude**2 * jnp.exp(-(np.subtract.outer(a, b) ** 2) / (2 * lengthscale**2))


def _counts() -> Case:
    """Return the coal-mine disasters, with a constant rate as the theory."""
    table = tgp.datasets.coal()
    x, y = table.to_numpy(dtype=float).T
    rate = y.mean()

    def model(priors: Priors) -> None:
        lengthscale = _hyperparameter(priors["lengthscale"])
        amplitude = _hyperparameter(priors["amplitude"])
        root = jnp.linalg.cholesky(_rbf(x, x, lengthscale, 1.0) + _JITTER * np.eye(len(x)))
        whitened = numpyro.sample("whitened", distributions.Normal().expand([len(x)]))
        r = amplitude * root @ whitened - amplitude**2 / 2
        f = numpyro.deterministic("f", rate * jnp.exp(r))
        numpyro.sample("y", distributions.Poisson(f), obs=y)

    return Case(
        {"x": x, "y": y, "model": lambda x: rate + 0 * x, "likelihood": "poisson"}, x, model
    )


def _groups() -> Case:
    """Return the sleep study, with its least-squares line as the theory."""
    table = pd.read_csv(external_file("sleep_study.csv") or "sleep_study.csv")
    x, y, subject = (table[name].to_numpy(dtype=float) for name in ("Days", "Reaction", "Subject"))
    line = np.polynomial.Polynomial.fit(x, y, 1)
    days = np.unique(x)
    is_same_subject = np.equal.outer(subject, subject)

    def covariance(values: Mapping[str, Any]) -> Any:
        shared = _rbf(x, x, values["lengthscale"], values["amplitude"])
        own = _rbf(x, x, values["group.lengthscale"], values["group.amplitude"])
        own += values["group.offset"] ** 2
        return shared + is_same_subject * own + values["noise_sd"] ** 2 * np.eye(len(x))

    def model(priors: Priors) -> None:
        values = {name: _hyperparameter(parameter) for name, parameter in priors.items()}
        numpyro.sample("y", distributions.MultivariateNormal(line(x), covariance(values)), obs=y)

    def draw_f(values: Mapping[str, Any], key: Any) -> Any:
        cross = _rbf(days, x, values["lengthscale"], values["amplitude"])
        gain = jnp.linalg.solve(covariance(values), cross.T).T
        sd = jnp.sqrt(values["amplitude"] ** 2 - (gain * cross).sum(1))
        return line(days) + gain @ (y - line(x)) + sd * jax.random.normal(key, days.shape)

    arguments = {"x": x, "y": y, "model": lambda x: line(x), "groups": subject}
    return Case(arguments, days, model, draw_f)


def _least_effective(draws: list[dict[str, Any]], names: list[str]) -> float:
    chains = (np.array([[draw[name] for draw in draws]]) for name in names)
    return min(float(effective_sample_size(chain).min()) for chain in chains)


def _by_nuts(case: Case, priors: Priors) -> tuple[float, Floats]:
    """Return the seconds that NUTS takes, and its draws of f."""
    sampler = numpyro.infer.NUTS(case.model, init_strategy=numpyro.infer.init_to_median)
    state = sampler.init(jax.random.key(0), _WARM_UP, model_args=(priors,), model_kwargs={})
    constrained = sampler.postprocess_fn((priors,), {})

    def advance(state: Any) -> tuple[Any, dict[str, Any]]:
        state = sampler.sample(state, (priors,), {})
        draw = constrained(state.z)
        if case.draw_f:
            draw["f"] = case.draw_f(draw, jax.random.fold_in(state.rng_key, 1))
        return state, draw

    step = jax.jit(advance)
    for _ in range(2):  # the first step changes the types within the state, so it compiles twice
        state, _ = jax.block_until_ready(step(state))
    start = time.process_time()
    for _ in range(_WARM_UP - 2):
        state, _ = step(state)
    draws = list[dict[str, Any]]()
    while not draws or _least_effective(draws, [*priors, "f"]) < _EFFECTIVE:
        for _ in range(_BETWEEN_LOOKS):
            state, draw = step(state)
            draws.append(jax.device_get(draw))
    return time.process_time() - start, np.array([draw["f"] for draw in draws])


def _by_us(case: Case) -> tuple[float, Priors, pd.DataFrame]:
    """Return the seconds of a default fit with its band, the priors, and the band."""
    tgp.fit(**case.arguments).predict(case.x)  # which loads all that it needs
    start = time.process_time()
    fit = tgp.fit(**case.arguments)
    band = fit.predict(case.x)
    return time.process_time() - start, solution_of(fit).problem.parameters, band


def _row(case: Case) -> list[str]:
    ours, priors, band = _by_us(case)
    theirs, f = _by_nuts(case, priors)
    ends = np.quantile(f, [0.025, 0.975], axis=0)
    width = ends[1] - ends[0]
    gaps = f.mean(axis=0) - band["mean"], ends - band[["lower", "upper"]].to_numpy().T
    shares = (100 * np.abs(np.asarray(gap)) / width for gap in gaps)
    agreement = [f"{np.median(share):.1f}, {share.max():.1f}" for share in shares]
    widths = (band["upper"] - band["lower"]).sum() / width.sum()
    return [f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.0f}", *agreement, f"{widths:.2f}"]


def main() -> None:
    numpyro.enable_x64()
    columns = ["Data", "Ours, s", "NUTS, s", "Times faster", "Means", "Ends", "Ratio of widths"]
    note = (
        "The gaps between the two bands' means and ends are in percent of the width: the median, "
        "and the worst."
    )
    with Table("nuts", columns, note) as table:
        table.add("Coal-mine disasters, counts", *_row(_counts()))
        table.add("The sleep study, in groups", *_row(_groups()))


if __name__ == "__main__":
    main()
