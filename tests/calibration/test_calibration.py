import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, special, stats

import tgp_widgets as tgp
from testbed.gaussian_draws import alarm_rates
from tests.support import PLUG_IN, fit_wavy, note_of, rbf, wavy
from tgp_widgets.calibration import verdict

BASES = ["symmetric", "eigen", "cholesky"]


def independent(residuals):
    size = len(residuals)
    return tgp.validate(residuals, mean=np.zeros(size), covariance=np.eye(size))


def normal_scores(size):
    return stats.norm.ppf((np.arange(size) + 0.5) / size)


@pytest.fixture
def correlated():
    x = np.sort(np.random.default_rng(0).uniform(0, 10, 40))
    covariance = rbf(x, x, 3, 1) * np.outer(1 + x / 9, 1 + x / 9) + 0.1 * np.eye(40)
    return x, stats.multivariate_normal(cov=covariance).rvs(random_state=1), covariance


@pytest.mark.parametrize("basis", BASES)
def test_chi2_and_beta_match_scipy(correlated, basis):
    x, y, covariance = correlated
    check = tgp.validate(y + 3, mean=np.full(40, 3), covariance=covariance, x=x, basis=basis)
    chi2 = y @ np.linalg.solve(covariance, y)
    assert (check.chi2, check.dof, check.p_value) == pytest.approx(
        (chi2, 40, stats.chi2.sf(chi2, 40))
    )
    assert check.error_ratio == pytest.approx(np.sqrt(chi2 / 40))
    np.testing.assert_allclose(check.pit, stats.norm.cdf(check.residuals))
    a, b, *_ = stats.beta.fit(check.pit, floc=0, fscale=1)
    assert (check.beta_a, check.beta_b) == pytest.approx((a, b), rel=1e-4)


def test_each_basis_is_what_it_says(correlated):
    x, y, covariance = correlated
    symmetric, eigen, cholesky = (tgp.validate(y, 0 * y, covariance, x, b).residuals for b in BASES)
    np.testing.assert_allclose(symmetric, np.linalg.solve(linalg.sqrtm(covariance).real, y))

    values, vectors = np.linalg.eigh(covariance)
    target = np.random.RandomState(0).normal(size=(40, 40))
    signs = np.sign((vectors * target).sum(axis=0))
    np.testing.assert_allclose(eigen[-5:], (signs * (vectors.T @ y) / np.sqrt(values))[-5:])

    remaining, errors = covariance.copy(), y.copy()
    for residual in cholesky[:6]:
        pivot = np.argmax(np.diag(remaining))
        assert residual == pytest.approx(errors[pivot] / np.sqrt(remaining[pivot, pivot]))
        gain = remaining[pivot] / remaining[pivot, pivot]
        errors, remaining = (
            errors - gain * errors[pivot],
            remaining - np.outer(gain, remaining[pivot]),
        )


@pytest.mark.parametrize(("size", "scale", "shift"), [(5, 1.3, 0), (12, 0.7, 0.4), (60, 1.4, -0.2)])
def test_beta_p_value_matches_a_fine_grid(size, scale, shift):
    check = independent(scale * normal_scores(size) + shift)
    axis = np.geomspace(0.005, 300, 1500)
    a, b = np.meshgrid(axis, axis)
    logs = np.log(check.pit).sum(), np.log1p(-check.pit).sum()
    log_posterior = (a - 1) * logs[0] + (b - 1) * logs[1] - size * special.betaln(a, b)
    mass = np.exp(log_posterior) * a * b
    assert check.beta_p_value == pytest.approx(mass[log_posterior < 0].sum() / mass.sum(), rel=0.01)


def test_a_40_sigma_residual_is_not_clipped():
    far, farther = (independent(np.append(normal_scores(50), e)) for e in (40, 60))
    assert 0 < farther.beta_b < 0.7 * far.beta_b
    assert far.status == "too_narrow"


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.floats(-1e4, 1e4), min_size=5, max_size=30))
def test_any_residuals_give_finite_statistics(residuals):
    check = independent(np.array(residuals))
    assert 0 <= check.beta_p_value <= 1
    assert 0 < check.beta_a < np.inf
    assert 0 < check.beta_b < np.inf


@pytest.mark.parametrize(
    ("residuals", "status", "words"),
    [
        (normal_scores(80), "ok", "hold up on 80 "),
        (1.4 * normal_scores(80), "too_narrow", "errors are 1.4 times larger than predicted"),
        (0.5 * normal_scores(80), "too_wide", "2.0 times smaller than predicted"),
        (0.8 * normal_scores(80) + 0.6, "wrong_shape", "above the predictions, by 0.60"),
        (normal_scores(4), "too_few", "Too few held-out points"),
        (np.array([9.0]), "too_few", "9.0 times larger"),
    ],
)
def test_verdicts(residuals, status, words):
    check = independent(residuals)
    assert check.status == status
    assert words in check.verdict
    assert check.verdict in repr(check)


@pytest.mark.parametrize(
    ("chi2", "beta", "status"),
    [(0.02, 0.03, None), (0.02, 0.01, "too_narrow"), (0.03, 0.01, "wrong_shape")],
)
def test_holm_steps_down(chi2, beta, status):
    p_values = {"too_narrow": chi2, "too_wide": 1 - chi2, "wrong_shape": beta}
    rejected = verdict.first_rejected([verdict.Test("", *item) for item in p_values.items()])
    assert (rejected and rejected.status) == status


@pytest.mark.parametrize("transform", ["identity", "exp"])
@pytest.mark.parametrize("basis", BASES)
def test_row_order_changes_nothing(transform, basis):
    fit, rows = fit_wavy(transform=transform), wavy(80, seed=1)
    rows = rows.assign(x=rows.x.round()) if basis == "symmetric" else rows
    order = np.random.default_rng(2).permutation(80)
    first, second = (fit.validate(r, basis=basis) for r in (rows, rows.iloc[order]))
    for name in ("chi2", "p_value", "beta_a", "beta_b", "beta_p_value"):
        assert getattr(first, name) == pytest.approx(getattr(second, name), rel=1e-9)
    expected = first.residuals[order] if basis == "symmetric" else first.residuals
    np.testing.assert_allclose(second.residuals, expected, atol=1e-9)


@pytest.mark.parametrize("basis", BASES)
def test_a_fit_checks_as_anyone_elses_gp(basis):
    fit, rows = fit_wavy(), wavy(30, seed=1)
    covariance = fit.covariance(rows.x) + 0.04 * np.eye(30)
    outside = tgp.validate(rows.y, fit.predict(rows)["mean"], covariance, rows.x, basis)
    np.testing.assert_allclose(
        outside.residuals, fit.validate(rows, basis=basis).residuals, atol=1e-6
    )


@pytest.mark.slow
def test_false_alarms_are_at_the_stated_rate():
    rates = alarm_rates("identity", 1000)
    assert 0.03 <= rates["chi2"] <= 0.075
    assert 0.03 <= rates["beta"] <= 0.075
    assert rates["verdict"] <= 0.07


@pytest.mark.slow
def test_the_simulated_reference_keeps_that_rate():
    assert all(0.01 <= rate <= 0.1 for rate in alarm_rates("exp", 300).values())


@pytest.mark.slow
@pytest.mark.parametrize(("transform", "runs"), [("identity", 100), ("sigmoid", 25)])
def test_doubled_noise_is_caught(transform, runs):
    assert alarm_rates(transform, runs, noise_factor=2)["verdict"] >= 0.95


def test_caveats_are_notes():
    assert note_of(fit_wavy(**PLUG_IN).validate(wavy()), "repeats_training")
    assert note_of(fit_wavy(amplitude=None, **PLUG_IN).validate(wavy(seed=1)), "plug_in_check")
    assert " 1 row" in note_of(independent(np.append(normal_scores(9), np.nan)), "dropped_rows")
    assert fit_wavy(**PLUG_IN).validate(wavy(seed=1)).notes == ()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"covariance": np.ones(6)}, "np.diag"),
        ({"covariance": np.ones((6, 6))}, "must include the observation noise"),
        ({"covariance": np.ones((6, 6)), "basis": "cholesky"}, "singular"),
        ({"covariance": np.tril(np.ones((6, 6)))}, "not symmetric"),
        ({"mean": np.zeros(5)}, "lengths differ"),
        ({"basis": "eigne"}, "Did you mean 'eigen'"),
        ({"y": np.zeros(5001), "mean": np.zeros(5001)}, "limit is 5,000"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(ValueError, match=message):
        tgp.validate(**{"y": np.ones(6), "mean": np.zeros(6), "covariance": np.eye(6), **changes})


@pytest.mark.parametrize(
    ("amplitude", "noise_ratio"), [(0, 1), (0.1, 1), (3, 1), (0.1, 5), (0.1, 1e4)]
)
def test_many_symmetric_residuals_are_those_of_the_matrix_root(amplitude, noise_ratio):
    random = np.random.default_rng(0)
    x = np.sort(random.uniform(0, 10, 600))
    noise = noise_ratio ** random.uniform(size=len(x))
    covariance = amplitude**2 * np.exp(-((x[:, None] - x) ** 2)) + np.diag(noise**2)
    y = random.normal(0, noise) + np.sin(x)
    values, vectors = np.linalg.eigh(covariance)
    expected = vectors @ (y @ vectors / np.sqrt(values))
    assert tgp.validate(y, 0 * y, covariance).residuals == pytest.approx(expected, abs=1e-6)


def test_a_large_singular_covariance_is_refused_though_the_errors_suit_it():
    repeated = np.kron(np.eye(300), np.ones((2, 2)))
    y = np.random.default_rng(0).normal(size=300).repeat(2)
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        tgp.validate(y, 0 * y, repeated)
