"""The closed form, against scikit-learn and SciPy."""

import numpy as np
import pytest
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

import tgp_widgets as tgp
from tests.support import PINNED, PLUG_IN, fit_wavy, line, rbf, wavy

GRID = np.linspace(-1, 11, 25)


def rival(data, kernel, noise_variance=0.04):
    regressor = GaussianProcessRegressor(kernel, alpha=noise_variance, optimizer=None)
    return regressor.fit(data[["x"]].to_numpy(), (data.y - line(data.x)).to_numpy())


def assert_agree(fit, regressor):
    mean, covariance = regressor.predict(GRID[:, None], return_cov=True)
    np.testing.assert_allclose(fit.predict(GRID).discrepancy, mean, atol=1e-8)
    np.testing.assert_allclose(fit.predict(GRID).sd ** 2, np.diag(covariance), atol=1e-9)
    np.testing.assert_allclose(fit.covariance(GRID), covariance, atol=1e-9)
    assert fit.log_evidence == pytest.approx(regressor.log_marginal_likelihood_value_, abs=1e-6)


@pytest.mark.parametrize("size", [800, 801, 2000])
def test_no_switch_to_iterative_solvers(size):
    data, held_out = wavy(size), wavy(80, seed=1)
    fit, regressor = fit_wavy(data, inference="exact"), rival(data, 0.25 * sk.RBF(1.5))
    assert_agree(fit, regressor)
    mean, covariance = regressor.predict(held_out[["x"]].to_numpy(), return_cov=True)
    errors = (held_out.y - line(held_out.x) - mean).to_numpy()
    chi2 = errors @ np.linalg.solve(covariance + 0.04 * np.eye(80), errors)
    assert fit.validate(held_out).chi2 == pytest.approx(chi2, rel=1e-8)


PERIODIC = {"periodic.period": 3.0, "periodic.shape": 0.64}
SINE = sk.ExpSineSquared(0.8, 3.0)


@pytest.mark.parametrize(
    ("name", "pins", "kernel"),
    [
        ("matern12", {}, 0.25 * sk.Matern(1.5, nu=0.5)),
        ("matern32", {}, 0.25 * sk.Matern(1.5, nu=1.5)),
        (" Matern52", {}, 0.25 * sk.Matern(1.5, nu=2.5)),
        ("rq", {"rq.alpha": 0.7}, 0.25 * sk.RationalQuadratic(1.5, 0.7)),
        ("rbf*periodic", PERIODIC, 0.25 * sk.RBF(1.5) * SINE),
        ("periodic + rbf", {**PERIODIC, "rbf.amplitude": 2}, 0.25 * SINE + 4 * sk.RBF(1.5)),
        (
            "(rbf + rbf) * periodic",
            {**PERIODIC, "rbf_2.amplitude": 2, "rbf_2.lengthscale": 7},
            (0.25 * sk.RBF(1.5) + 4 * sk.RBF(7)) * SINE,
        ),
    ],
)
def test_named_kernels(name, pins, kernel):
    fit = fit_wavy(kernel=name, kernel_params=pins)
    assert_agree(fit, rival(wavy(), kernel))
    assert fit.kernel_params == pins


def test_linear_kernel_is_centred_and_scaled():
    data = wavy()
    u = ((data.x - data.x.mean()) / data.x.std(ddof=0)).to_numpy()
    expected = stats.multivariate_normal(line(data.x), 0.25 * np.outer(u, u) + 0.04 * np.eye(30))
    fit = fit_wavy(kernel="linear", lengthscale=None)
    assert fit.lengthscale is None
    assert fit.log_evidence == pytest.approx(expected.logpdf(data.y))


def test_error_bars_and_repeats_reduce_exactly():
    data = wavy(60).assign(x=lambda d: d.x.round(), bar=np.linspace(0.1, 0.5, 60))
    fit = fit_wavy(data, noise_sd="bar")
    assert_agree(fit, rival(data, 0.25 * sk.RBF(1.5), data.bar.to_numpy() ** 2))
    np.testing.assert_array_equal(fit.noise_sd, data.bar)

    for given, bar in ((None, 0.3), (2.0, 2.0), ([0.7], 0.7)):
        at = fit.predict([4.0], noise_sd=given).iloc[0]
        assert at.y_upper == pytest.approx(stats.norm(at["mean"], np.hypot(at.sd, bar)).ppf(0.975))


def test_held_out_error_bars_are_their_own():
    data, held_out = wavy().assign(bar=0.2), wavy(30, seed=1).assign(bar=np.linspace(1, 3, 30))
    fit = fit_wavy(data, noise_sd="bar")
    errors = held_out.y - fit.predict(held_out)["mean"]
    covariance = fit.covariance(held_out.x) + np.diag(held_out.bar**2)
    assert fit.validate(held_out).chi2 == pytest.approx(
        errors @ np.linalg.solve(covariance, errors)
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("size", "nu"), [(12, np.inf), (40, 0.5), (40, np.inf), (300, 1.5)])
def test_search_reaches_scikit_learns_optimum(size, nu):
    data = wavy(size, seed=size)
    kernel = sk.ConstantKernel() * sk.Matern(1, (0.3, 50), nu=nu) + sk.WhiteKernel(0.1)
    best = GaussianProcessRegressor(kernel, n_restarts_optimizer=4, random_state=0)
    best.fit(data[["x"]].to_numpy(), data.y - line(data.x))
    name = {np.inf: "rbf", 0.5: "matern12", 1.5: "matern32"}[nu]
    fit = tgp.fit(data, x="x", y="y", model=line, kernel=name, **PLUG_IN)
    assert fit.log_evidence == pytest.approx(best.log_marginal_likelihood_value_, abs=0.01)


@pytest.mark.parametrize("free", list(PINNED))
def test_any_subset_can_be_pinned(free):
    fit = fit_wavy(**{free: None}, **PLUG_IN)
    for name, value in PINNED.items():
        assert (getattr(fit, name) == value) == (name != free)
    for factor in (0.98, 1.02):
        assert (
            fit_wavy(**{free: getattr(fit, free) * factor}, **PLUG_IN).log_evidence
            < fit.log_evidence
        )


def test_the_period_is_found():
    random = np.random.default_rng(3)
    x = random.uniform(0, 40, 120)
    y = np.sin(2 * np.pi * x / 1.7) + random.normal(0, 0.3, 120)
    fit = tgp.fit(x=x, y=y, model=lambda x: 0, kernel="periodic")
    assert fit.kernel_params["periodic.period"] == pytest.approx(1.7, rel=0.01)


@pytest.mark.parametrize("lengthscale", [0.02, 1.5])
def test_averages_match_a_very_fine_grid(lengthscale):
    data, x = wavy(), 2 + 6 * (np.arange(200_000) + 0.5) / 200_000
    cross = rbf(x, data.x.to_numpy(), lengthscale, 0.5)
    gram = rbf(data.x.to_numpy(), data.x.to_numpy(), lengthscale, 0.5) + 0.04 * np.eye(30)
    gain = np.linalg.solve(gram, cross.T).T
    fit = fit_wavy(lengthscale=lengthscale, domain=(2, 8))
    assert fit.delta == pytest.approx(np.abs(gain @ (data.y - line(data.x))).mean(), rel=2e-4)
    width = 2 * stats.norm.ppf(0.975) * np.sqrt(0.25 - (gain * cross).sum(axis=1))
    assert fit.u_delta == pytest.approx(width.mean(), rel=2e-4)
