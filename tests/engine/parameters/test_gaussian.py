"""With Gaussian noise, r integrates out in closed form: the posterior against dense algebra."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import tgp_widgets as tgp
from tests.support import PINNED, rbf, wavy
from tgp_widgets.engine.result import solution_of

DATA = wavy()
X, Y = DATA["x"].to_numpy(), DATA["y"].to_numpy()
K = rbf(X, X, PINNED["lengthscale"], PINNED["amplitude"])
NOISE = PINNED["noise_sd"] ** 2 * np.eye(len(X))
LINE = np.column_stack([np.ones(len(X)), X])


def line(x, intercept, slope):
    return intercept + slope * x


def generalised_least_squares(columns, y, covariance):
    weighted = np.linalg.solve(covariance, columns)
    spread = np.linalg.inv(columns.T @ weighted)
    return spread @ weighted.T @ y, spread


def assert_normal(fit, mean, covariance, tolerance=1e-5):
    found, sd = fit.parameters, np.sqrt(np.diag(covariance))
    assert np.abs((found["estimate"] - mean) / sd).max() < tolerance
    assert (
        np.abs((fit.parameter_covariance - covariance) / np.outer(sd, sd)).max(axis=None)
        < tolerance
    )
    assert np.abs((found["upper"] - mean) / sd - 1.959964).max() < 3 * tolerance
    assert np.abs((found["lower"] - mean) / sd + 1.959964).max() < 3 * tolerance


def assert_like_grid(row, values, log_density, tolerance=0.06):
    weights = special.softmax(log_density)
    mean = weights @ values
    sd = np.sqrt(weights @ (values - mean) ** 2)
    ends = np.interp([0.025, 0.975], np.cumsum(weights) - weights / 2, values)
    assert (row["estimate"], row["sd"]) == pytest.approx((mean, sd), abs=tolerance * sd)
    assert (row["lower"], row["upper"]) == pytest.approx(ends, abs=2.5 * tolerance * sd)


def test_a_line_is_generalised_least_squares():
    fit = tgp.fit(DATA, x="x", y="y", model=tgp.models.linear, **PINNED)
    assert_normal(fit, *generalised_least_squares(LINE, Y, K + NOISE))
    table = fit.parameters
    assert list(table) == ["estimate", "sd", "lower", "upper", "naive_estimate", "naive_sd"]
    assert table["naive_estimate"].to_dict() == fit.model.params
    assert table["naive_sd"].to_dict() == fit.model.standard_errors
    assert type(table) is pd.DataFrame
    assert table.attrs["notes"] == ()


def test_error_bars_a_full_covariance_and_groups():
    options = {"x": X, "y": Y, "model": tgp.models.linear, **PINNED, "noise_sd": None}
    bars = np.linspace(0.1, 0.4, len(X))
    fit = tgp.fit(**options | {"noise_sd": bars})
    assert_normal(fit, *generalised_least_squares(LINE, Y, K + np.diag(bars**2)))

    errors = np.outer(bars, bars) * 0.7 ** np.abs(np.subtract.outer(*[np.arange(len(X))] * 2))
    fit = tgp.fit(**options, noise_cov=errors)
    assert_normal(fit, *generalised_least_squares(LINE, Y, K + errors))

    group = np.arange(len(X)) % 5
    pins = {"group.offset": 0.6, "group.amplitude": 0.3, "group.lengthscale": 4}
    within = (0.6**2 + rbf(X, X, 4, 0.3)) * np.equal.outer(group, group)
    fit = tgp.fit(**options | PINNED, groups=group, kernel_params=pins)
    assert_normal(fit, *generalised_least_squares(LINE, Y, K + NOISE + within))


def test_log_x_and_categories():
    decades = np.log10(X)
    fit = tgp.fit(x=X, y=Y, model=tgp.models.linear, x_scale="log", **PINNED)
    assert_normal(fit, *generalised_least_squares(LINE, Y, rbf(decades, decades, 1.5, 0.5) + NOISE))

    is_b = np.arange(len(X)) % 2
    data = DATA.assign(kind=np.array(["a", "b"])[is_b])
    curve = tgp.Curve(lambda d, a, b, c: a + b * d["x"] + c * (d["kind"] == "b"))
    pins = PINNED | {"lengthscale": {"x": 1.5, "kind": 2}}
    fit = tgp.fit(data, x=["x", "kind"], y="y", model=curve, **pins)
    covariance = K * rbf(is_b, is_b, 2, 1) + NOISE
    assert_normal(fit, *generalised_least_squares(np.column_stack([LINE, is_b]), Y, covariance))


@pytest.mark.parametrize(("size", "inputs"), [(250, 1), (1500, 1), (700, 2)])
def test_many_rows(size, inputs):
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, (size, inputs))
    y = 3 + x.sum(axis=1) / 2 + 0.6 * np.sin(x[:, 0]) + random.normal(0, 0.2, size)
    curve = tgp.Curve(lambda x, a, b: a + b * x.reshape(len(x), -1).sum(axis=1))
    fit = tgp.fit(x=x.squeeze(), y=y, model=curve, **PINNED | {"lengthscale": 3})
    covariance = 0.25 * np.prod([rbf(c, c, 3, 1) for c in x.T], axis=0) + 0.04 * np.eye(size)
    columns = np.column_stack([np.ones(size), x.sum(axis=1)])
    assert_normal(fit, *generalised_least_squares(columns, y, covariance), tolerance=0.01)


def test_the_origin_and_the_units_of_x_change_nothing():
    cubic = tgp.Curve(lambda x, a, b, c, d: a + b * x + c * x**2 + d * x**3)
    near, far = (tgp.fit(x=x, y=1e-6 * Y, model=cubic).parameters.loc["d"] for x in (X, 2000 + X))
    assert far[:4].tolist() == pytest.approx(near[:4].tolist(), abs=0.02 * near["sd"])


def test_a_normal_prior_is_conjugate():
    curve = tgp.Curve(line, priors={"slope": stats.norm(0.8, 0.05)})
    mean, covariance = generalised_least_squares(LINE, Y, K + NOISE)
    precision = np.linalg.inv(covariance)
    covariance = np.linalg.inv(precision + np.diag([0, 400]))
    mean = covariance @ (precision @ mean + [0, 400 * 0.8])
    assert_normal(tgp.fit(x=X, y=Y, model=curve, **PINNED), mean, covariance, 1e-4)


@pytest.mark.parametrize(
    ("options", "prior"),
    [
        ({"bounds": {"slope": (0.52, None)}}, stats.uniform(0.52, 10)),
        ({"priors": {"slope": stats.laplace(0.4, 0.03)}}, stats.laplace(0.4, 0.03)),
        ({"priors": {"slope": stats.lognorm(2, scale=0.01)}}, stats.lognorm(2, scale=0.01)),
    ],
)
def test_bounds_and_other_priors(options, prior):
    fit = tgp.fit(x=X, y=Y, model=tgp.Curve(line, **options), **PINNED)
    mean, covariance = generalised_least_squares(LINE, Y, K + NOISE)
    slopes = np.linspace(0.001, 1.2, 6000)
    density = stats.norm.logpdf(slopes, mean[1], covariance[1, 1] ** 0.5) + prior.logpdf(slopes)
    assert_like_grid(fit.parameters.loc["slope"], slopes, density)
    assert fit.sample_parameters(2000)["slope"].min() >= prior.support()[0]


def test_a_bent_posterior_is_corrected():
    x = np.linspace(0.5, 10, 12)
    y = np.random.default_rng(1).normal(3 * np.exp(-0.4 * x), 0.2)
    curve = tgp.Curve(lambda x, a, k: a * np.exp(-k * x), bounds={"a": (0, 12), "k": (0, 3)})
    fit = tgp.fit(x=x, y=y, model=curve, **PINNED)
    a, k = np.linspace(0, 12, 241)[1::2], np.linspace(0, 3, 601)[1::2]
    errors = y - a[:, None, None] * np.exp(-k[:, None] * x)
    density = stats.multivariate_normal(cov=rbf(x, x, 1.5, 0.5) + 0.04 * np.eye(12)).logpdf(errors)
    assert_like_grid(fit.parameters.loc["a"], a, special.logsumexp(density, axis=1), 0.1)
    assert_like_grid(fit.parameters.loc["k"], k, special.logsumexp(density, axis=0), 0.1)
    assert stats.skew(fit.sample_parameters(4000)["k"]) > 1


def test_the_tail_of_the_amplitude_is_reached():
    """It decides the variance of the intercept, though it holds little of the mass."""
    fit = tgp.fit(x=X, y=Y + (X - 5) ** 2 / 5, model=tgp.models.linear, noise_sd=0.5)
    own = solution_of(fit).problem.parameters
    lengths, sizes = (
        np.geomspace(p.low, p.high, 121)[1::2] for p in own.values() if p.role != "noise"
    )
    centres = [own[name].starts[0] for name in ("lengthscale", "amplitude")]
    parts, y = [], Y + (X - 5) ** 2 / 5
    for length, size in itertools.product(lengths, sizes):
        covariance = rbf(X, X, length, size) + 0.25 * np.eye(len(X))
        mean, spread = generalised_least_squares(LINE, y, covariance)
        squares = (y - LINE @ mean) @ np.linalg.solve(covariance, y - LINE @ mean)
        height = (np.linalg.slogdet(spread)[1] - np.linalg.slogdet(covariance)[1] - squares) / 2
        height -= (np.log(length / centres[0]) / 1.5) ** 2 / 2
        parts.append(
            (height - np.log(size / centres[1] + centres[1] / size), mean[0], spread[0, 0])
        )
    heights, means, variances = np.array(parts).T
    weights, row = special.softmax(heights), fit.parameters.loc["intercept"]
    sd = np.sqrt(weights @ (variances + (means - weights @ means) ** 2))
    assert (row["estimate"], row["sd"]) == pytest.approx((weights @ means, sd), abs=0.04 * sd)
    below = [
        weights @ stats.norm.cdf(row[end], means, variances**0.5) for end in ("lower", "upper")
    ]
    assert below == pytest.approx([0.025, 0.975], abs=0.002)


def test_draws_have_the_moments_of_the_table():
    fit = tgp.fit(DATA, x="x", y="y", model=tgp.models.linear, lengthscale=1.5)
    drawn, table = fit.sample_parameters(100_000), fit.parameters
    assert ((drawn.mean() - table["estimate"]).abs() < 0.02 * table["sd"]).all()
    np.testing.assert_allclose(drawn.cov(), fit.parameter_covariance, rtol=0.06)
    assert ((drawn < table["lower"]).mean() - 0.025).abs().max() < 0.002
    assert fit.sample_parameters(5, 1).equals(fit.sample_parameters(5, seed=1))
    assert not fit.sample_parameters(5, 1).equals(fit.sample_parameters(5, 2))
