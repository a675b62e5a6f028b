"""Parameters that several outputs share: against Kronecker products, and a grid."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import tgp_widgets as tgp
from tests.engine.outputs import dense
from tests.engine.parameters.test_gaussian import (
    assert_like_grid,
    assert_normal,
    generalised_least_squares,
)
from tests.engine.parameters.test_likelihoods import (
    COUNTS,
    LEVELS,
    RATES,
    X,
    posterior,
    prior_draws,
    through_exp,
)
from tests.support import rbf

T = np.linspace(0, 6, 14)


def shared(t, speed, level):
    return np.column_stack([speed * t, level - 5 * speed * t, 0.01 * speed * t**2])


def test_gaussian_outputs_with_empty_cells_are_generalised_least_squares():
    data = dense.table(T, empty=0.2)
    fit = tgp.fit(data, x="x", y=dense.NAMES, model=tgp.Curve(shared), **dense.PINS)
    y = data[dense.NAMES].to_numpy().T.ravel()
    seen = ~np.isnan(y)
    columns = np.column_stack([shared(T, *unit).T.ravel() for unit in np.eye(2)])
    covariance = dense.prior(T, T) + np.diag(np.repeat(dense.NOISES**2, len(T)))
    wanted = generalised_least_squares(columns[seen], y[seen], covariance[np.ix_(seen, seen)])
    assert_normal(fit, *wanted)
    assert fit["c"].parameters.equals(fit.parameters)
    assert fit.parameters["naive_sd"].to_dict() == fit.model.standard_errors
    assert fit.sample_parameters(3).shape == (3, 2)
    assert "± assumes that the model is right" in repr(fit)
    with pytest.raises(ValueError, match="no parameters to estimate"):
        _ = fit.replace(model=dense.model).parameters


def test_counts_beside_a_gaussian_output_in_tiny_units():
    unit, correlation = 1e-7, np.array([[1, 0.7], [0.7, 1]])
    curve = tgp.Curve(lambda x, k: np.outer(8 * np.exp(-k * x), [1, unit]), [0.4], (0, 1.2))
    fit = tgp.fit(
        pd.DataFrame({"x": X, "n": COUNTS, "level": unit * LEVELS}),
        x="x",
        y=["n", "level"],
        model=curve,
        likelihood={"n": "poisson", "level": "gaussian"},
        noise_sd={"level": 1.5 * unit},
        amplitude={"n": 0.3, "level": 0.6 * unit},
        lengthscale=4,
        coupling=correlation,
    )
    r = prior_draws(np.kron(correlation * np.outer([0.3, 0.6], [0.3, 0.6]), rbf(X, X, 4, 1)))

    def log_likelihood(rate):
        model = 8 * np.exp(-rate * X)
        counted = stats.poisson.logpmf(COUNTS, through_exp(model, r[:, :9]))
        return counted + stats.norm.logpdf(LEVELS, model + r[:, 9:], 1.5)

    assert_like_grid(fit.parameters.loc["k"], RATES, posterior(log_likelihood, RATES))


def test_the_coupling_is_averaged_over_under_its_prior():
    data, names, sizes = dense.table(T[::3]), ["a", "b"], dense.AMPLITUDES[:2]
    pins = {key: {n: dense.PINS[key][n] for n in names} for key in ("amplitude", "noise_sd")}
    curve = tgp.Curve(lambda t, speed: (speed * t, 100 - 5 * speed * t))
    fit = tgp.fit(data, x="x", y=names, model=curve, lengthscale=1.3, **pins)
    speeds, t, heights = np.linspace(-0.5, 2.5, 300), T[::3], []
    errors = np.append(data["a"], data["b"] - 100) - np.outer(speeds, np.append(t, -5 * t))
    for entry in np.linspace(-4, 4, 81):
        coupling = np.where(np.eye(2), 1, np.tanh(entry)) * np.outer(sizes, sizes)
        noise = np.diag(np.repeat(dense.NOISES[:2] ** 2, len(t)))
        normal = stats.multivariate_normal(cov=np.kron(coupling, dense.rbf(t, t)) + noise)
        heights.append(normal.logpdf(errors) - entry**2 / 2)
    assert_like_grid(fit.parameters.loc["speed"], speeds, special.logsumexp(heights, axis=0), 0.03)
