"""Emulators, and other models that know their own error: against dense algebra and the truth."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

import tgp_widgets as tgp
from testbed.simulators import SIMULATORS, outcomes
from tests.support import PINNED, fit_wavy, note_of, rbf, table, wavy

COOLING = SIMULATORS["Cooling"]
LENGTHS = np.array([2.0, 2.5, 0.8])
PINS = {"kernel": "rbf", "lengthscale": list(LENGTHS), "amplitude": 1.2, "noise_sd": 0.01}
COLUMNS = ["t", "start", "rate"]


def calibrated(emulator, rows=None, **options):
    rows = COOLING.measured(30, 0) if rows is None else rows
    return tgp.fit(rows, x="t", y="y", model=emulator, **options)


def prior(a, b):
    return 1.2**2 * np.exp(-cdist(a / LENGTHS, b / LENGTHS, "sqeuclidean") / 2)


def dense_emulator(runs, points):
    """The mean and covariance of the pinned emulator."""
    seen = runs[COLUMNS].to_numpy()
    weights = np.linalg.solve(prior(seen, seen) + 1e-4 * np.eye(len(seen)), prior(seen, points)).T
    mean = runs.y.mean() + weights @ (runs.y - runs.y.mean())
    return mean, prior(points, points) - weights @ prior(seen, points)


def assert_is_dense(fit, x, y, new, mean, own_error):
    """The fit, pinned as in `PINNED`, is that of y = M + own error + r + noise."""
    every, size = np.concatenate([x, new]), len(x)
    of_r = rbf(every, every, PINNED["lengthscale"], PINNED["amplitude"])
    of_y = (of_r + own_error)[:size, :size] + PINNED["noise_sd"] ** 2 * np.eye(size)
    density = stats.multivariate_normal(mean[:size], of_y)
    assert fit.log_evidence == pytest.approx(density.logpdf(y), abs=1e-4)
    shown = fit.predict(new)
    moments = []
    for covariance in (of_r + own_error, of_r):
        gain = np.linalg.solve(of_y, covariance[:size, size:]).T
        variances = np.diag(covariance[size:, size:] - gain @ covariance[:size, size:])
        moments.append((gain @ (y - mean[:size]), variances**0.5))
    (shift, sd), (r, r_sd) = moments
    assert shown["mean"].to_numpy() == pytest.approx(mean[size:] + shift, abs=1e-6)
    assert shown["sd"].to_numpy() == pytest.approx(sd, rel=1e-4)
    assert shown["discrepancy"].to_numpy() == pytest.approx(r, abs=1e-6)
    assert shown["discrepancy_upper"].to_numpy() == pytest.approx(r + 1.96 * r_sd, abs=1e-4)
    assert shown["model_sd"].to_numpy() == pytest.approx(np.diag(own_error)[size:] ** 0.5, rel=1e-4)


def test_a_pinned_emulator_agrees_with_a_dense_calculation():
    runs, rows = COOLING.runs(15, 0), COOLING.measured(20, 0, is_wrong=True)
    emulator = COOLING.emulator(runs, **PINS, fixed={"start": 2.0, "rate": 0.5})
    new = np.array([0.3, 2.2, 4.9])
    points = np.array([[t, 2.0, 0.5] for t in (*rows.t, *new)])
    fit = calibrated(emulator, rows, **PINNED)
    assert_is_dense(fit, rows.t, rows.y.to_numpy(), new, *dense_emulator(runs, points))


def test_a_run_that_gives_a_curve_is_left_out_whole():
    runs = COOLING.curves(pd.DataFrame({"t": [0.5, 2, 4]}), 8, 0)
    check = COOLING.emulator(runs, **PINS).leave_one_out
    for _, own in runs.groupby("rate"):
        others = runs.drop(own.index)
        seen, points = others[COLUMNS].to_numpy(), own[COLUMNS].to_numpy()
        gain = np.linalg.solve(prior(seen, seen) + 1e-4 * np.eye(21), prior(seen, points)).T
        predicted = runs.y.mean() + gain @ (others.y - runs.y.mean())
        variances = np.diag(prior(points, points) - gain @ prior(seen, points)) + 1e-4
        assert check.loc[own.index, "predicted"].to_numpy() == pytest.approx(predicted, abs=1e-6)
        assert check.loc[own.index, "sd"].to_numpy() == pytest.approx(variances**0.5, rel=1e-4)


def test_a_regressor_brings_its_covariance():
    rows, new = wavy(20), np.array([0.3, 5.0, 9.9])
    regressor = GaussianProcessRegressor(4 * RBF(2.0), alpha=1e-6, optimizer=None, normalize_y=True)
    regressor.fit([[0], [3], [5.5], [8], [10]], [3, 4.6, 5.3, 7.6, 7.7])
    mean, covariance = regressor.predict(np.r_[rows.x, new][:, None], return_cov=True)
    assert_is_dense(
        fit_wavy(rows, model=regressor), rows.x, rows.y.to_numpy(), new, mean, covariance
    )
    assert "model_sd" not in fit_wavy(rows, model=lambda x: regressor.predict(x[:, None])).predict(
        new
    )


def test_a_fit_brings_its_covariance():
    first, rows, new = wavy(6, 1), wavy(20), np.array([0.3, 5.0, 9.9])
    earlier, every = fit_wavy(first), np.r_[rows.x, new]
    across = rbf(first.x.to_numpy(), every, 1.5, 0.5)
    of_y = rbf(first.x.to_numpy(), first.x.to_numpy(), 1.5, 0.5) + 0.04 * np.eye(6)
    covariance = rbf(every, every, 1.5, 0.5) - across.T @ np.linalg.solve(of_y, across)
    mean = earlier.predict(every)["mean"].to_numpy()
    assert_is_dense(fit_wavy(rows, model=earlier), rows.x, rows.y.to_numpy(), new, mean, covariance)


def test_the_spot_welds_run_from_their_tables_to_a_verdict():
    x = ["load", "current", "thickness"]
    emulator = tgp.Emulator(table("spotweld_model.csv"), x=x, parameters="tuning", y="diameter")
    fit = tgp.fit(table("spotweld_field.csv"), x=x, y="diameter", model=emulator)
    tuning = fit.parameters.loc["tuning"]
    assert tuning["naive_estimate"] == pytest.approx(2.21, abs=0.14)
    assert 0.8 < tuning["lower"] < 2.21 < 5 < tuning["upper"] < 8
    assert fit.test_discrepancy().p_value < 0.01
    assert "The model is off" in repr(fit)


@pytest.mark.slow
def test_a_right_simulator_is_not_blamed_for_its_emulator():
    """Without the emulator's own error, nearly all of these would be rejected."""
    found = pd.DataFrame(outcomes(SIMULATORS["A spring"], 5, seed, False) for seed in range(2, 10))
    assert found["Rejected"].sum() <= 1
    assert found["Parameters cover"].mean() > 0.9


def test_a_wrong_simulator_is_caught_and_corrected():
    found = outcomes(COOLING, 30, 0, is_wrong=True)
    assert found["Rejected"]
    assert found["Band covers"] > 0.9
    assert not found["Told that the emulator limits"]


def test_many_rows_see_the_same_error_of_the_emulator():
    runs, x = COOLING.runs(15, 0), np.array([-1.0, 0.3, 2.2, 4.9, 7.0])
    emulator = COOLING.emulator(runs, **PINS, fixed={"start": 2.0, "rate": 0.5})
    fit = calibrated(emulator, COOLING.measured(900, 0), **PINNED)
    _, covariance = dense_emulator(runs, np.array([[t, 2.0, 0.5] for t in x]))
    expected = np.diag(covariance) ** 0.5
    assert fit.predict(x)["model_sd"].to_numpy() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("y", ["y", ["y", "z"]])
def test_a_fit_with_an_emulator_can_be_pickled(y):
    runs, rows = (each.eval("z = y**2") for each in (COOLING.runs(20, 0), COOLING.measured(9, 0)))
    emulator = tgp.Emulator(runs, x="t", parameters=["start", "rate"], y=y, **PINS)
    fit = tgp.fit(rows, x="t", y=y, model=emulator, **PINNED)
    assert pickle.loads(pickle.dumps(fit)).predict([1.0]).equals(fit.predict([1.0]))


@pytest.mark.slow
def test_the_runs_that_are_named_help_more_than_others():
    def doubt_after(runs, more):
        more = more[COLUMNS].assign(y=COOLING.function(*more[COLUMNS].to_numpy().T))
        return calibrated(COOLING.emulator(pd.concat([runs, more]))).u_delta

    ratios = []
    for seed in range(4):
        runs = COOLING.runs(18, seed)
        fit = calibrated(COOLING.emulator(runs))
        named = fit.suggest(5, goal="emulator")
        assert list(named) == [*COLUMNS, "gain"]
        assert f"t = {named.t[0]:.4g}" in note_of(fit, "own_error_limits")
        ratios.append(doubt_after(runs, named) / doubt_after(runs, COOLING.runs(5, 10 + seed)))
    assert np.mean(ratios) < 0.8


def test_two_outputs_share_their_parameters():
    def with_speed(table, rate):
        return table.assign(speed=-rate * table.y)

    runs, truth = COOLING.runs(60, 0), COOLING.truth(0)
    emulator = tgp.Emulator(
        with_speed(runs, runs.rate), x="t", parameters=["start", "rate"], y=["y", "speed"]
    )
    rows = COOLING.measured(20, 0)
    rows["speed"] = with_speed(COOLING.measured(20, 0), truth["rate"]).speed
    rows["y"] = np.random.default_rng(0).normal(COOLING.nature(rows, 0, False), 0.03)
    both = tgp.fit(rows, x="t", y=["speed", "y"], model=emulator)
    assert both.parameters["estimate"].to_dict() == pytest.approx(truth, rel=0.06)
    one = tgp.fit(rows, x="t", y=["y"], model=emulator)
    assert one.parameters["estimate"].to_dict() == pytest.approx(truth, rel=0.1)
    with pytest.raises(ValueError, match=r"y=\['y'\]"):
        calibrated(emulator, rows)
    assert list(both.suggest(2, goal="emulator")) == [*COLUMNS, "gain"]


def test_failed_runs_are_dropped_with_a_note():
    runs = COOLING.runs(30, 0)
    broken = runs.astype({"y": object})
    broken.loc[:2, "y"] = [np.nan, np.inf, "diverged"]
    fit = calibrated(COOLING.emulator(broken))
    assert "Dropped 3 runs" in note_of(fit, "failed_runs")
    assert fit.model.params == pytest.approx(calibrated(COOLING.emulator(runs[3:])).model.params)


@pytest.mark.parametrize(
    ("query", "code", "words"),
    [
        ("t < 3", "beyond_the_runs", "only from"),
        ("rate > 0.9", "edge_of_the_runs", "rate"),
        ("index < 9", "few_runs", "only 9 runs"),
    ],
)
def test_runs_that_do_not_suit_the_data_get_a_note(query, code, words):
    runs = COOLING.runs(70, 0)
    rows = COOLING.measured(30, 0).assign(y=lambda rows: COOLING.function(rows.t, 2, 0.5))
    rows["y"] += np.random.default_rng(0).normal(0, 0.03, 30)
    assert words in note_of(calibrated(COOLING.emulator(runs.query(query)), rows), code)
    assert not note_of(calibrated(COOLING.emulator(runs), rows), code)


def test_a_simulator_that_scatters_is_smoothed():
    runs = COOLING.runs(120, 0)
    noisy = runs.assign(y=np.random.default_rng(0).normal(runs.y, 0.1))
    errors = COOLING.emulator(noisy).leave_one_out["predicted"] - runs.y
    assert errors.std() < 0.07


@pytest.mark.parametrize(
    ("runs", "changes", "words"),
    [
        (COOLING.runs(2_001, 0), {}, "limit is 2,000"),
        (COOLING.runs(4, 0), {}, "Too few runs"),
        (COOLING.runs(20, 0).assign(rate=1.0), {}, "rate has the same value"),
        (COOLING.runs(20, 0), {"x": [f"x{i}" for i in range(11)]}, "limit is 12"),
        (COOLING.runs(20, 0), {"y": "t"}, "different columns"),
        (COOLING.runs(20, 0), {"parameters": "rat"}, "rate"),
        (COOLING.runs(20, 0), {"fixed": {"rate": 7}}, "outside the runs"),
    ],
)
def test_runs_that_cannot_serve_are_refused(runs, changes, words):
    with pytest.raises((ValueError, KeyError), match=words):
        tgp.Emulator(runs, **{"x": "t", "parameters": ["start", "rate"], "y": "y"} | changes)
