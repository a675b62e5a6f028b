"""Outliers, a scatter that changes along x, and the table of residuals."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tgp_widgets as tgp
from testbed.subjects import LINES
from tests.support import PINNED, PLUG_IN, line, rbf

XY = {"x": "x", "y": "y"}
SHIFTS = {1: 9, 8: -8, 14: 12, 19: -15}  # of four rows, in their error bars


def codes(fit):
    return {note.code for note in fit.notes}


def with_outliers(seed=0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame({"x": np.sort(random.uniform(0, 10, 20)), "bar": random.uniform(1, 2, 20)})
    errors = random.normal(size=20) + pd.Series(SHIFTS).reindex(data.index, fill_value=0)
    return data.assign(y=3 + 2.2 * data.x + data.bar * errors)


def quick(x, y, **options):
    return tgp.fit(
        x=x, y=y, model=tgp.models.linear, lengthscale=1, amplitude=1, **PLUG_IN, **options
    )


@pytest.mark.parametrize("seed", range(3))
def test_outliers_are_named_and_make_no_stretch(seed):
    fit = tgp.fit(with_outliers(seed), **XY, noise_sd="bar", model=tgp.models.linear)
    assert fit.residuals.query("outlier").index.tolist() == list(SHIFTS)
    assert "outliers" in codes(fit)
    assert fit.regions().empty
    assert fit.test_discrepancy().p_value > 0.01


@pytest.mark.slow
def test_student_t_gives_nearly_what_the_clean_rows_do():
    data = with_outliers()
    options = {**XY, "noise_sd": "bar", "model": tgp.models.linear}
    robust = tgp.fit(data, likelihood="student_t", **options)
    clean = tgp.fit(data.drop(list(SHIFTS)), **options).parameters.loc["slope"]
    slope = robust.parameters.loc["slope"]
    assert slope["estimate"] == pytest.approx(clean["estimate"], abs=0.5 * clean["sd"])
    assert slope["upper"] - slope["lower"] < 1.7 * (clean["upper"] - clean["lower"])
    assert robust.regions().empty
    assert robust.residuals.outlier.sum() == len(SHIFTS)
    assert "outliers" not in codes(robust)


def test_an_outlier_is_found_beside_a_far_larger_discrepancy_which_stays():
    x = np.linspace(0, 10, 200)
    y = np.random.default_rng(0).normal(5 * np.sin(x), 0.2)
    y[70] += 2.5
    fit = tgp.fit(x=x, y=y, model=tgp.models.linear)
    assert fit.residuals.query("outlier").index.tolist() == [70]
    assert len(fit.regions()) >= 3


def test_the_last_row_is_an_outlier_only_if_it_leaves_the_misfits_trend():
    x = np.linspace(0.2, 10, 60)
    noise = np.random.default_rng(1).normal(0, 0.03, 60)
    planck = pd.DataFrame({"x": x, "y": 2 * x**3 / np.expm1(0.9 * x) + noise})
    rows = planck.drop([2, 4, 8, 10, 16])
    fit = tgp.fit(rows, **XY, model="a*x^3/exp(b*x)")
    assert not fit.residuals["outlier"].any()
    rows.loc[59, "y"] += 0.4
    assert fit.replace(data=rows).residuals.query("outlier").index.tolist() == [59]


def test_sparse_rows_beside_a_crowd_are_no_outliers():
    """A search for a target leaves such rows: a few spread out, and many close together."""
    random = np.random.default_rng(0)
    x = np.vstack([random.uniform(0, 2, (12, 2)), random.normal([1.2, 0.8], 0.02, (14, 2))])
    y = 0.3 * np.sin(2 * x[:, 0]) + 0.1 * np.sin(9 * x[:, 1])
    fit = tgp.fit(x=x, y=y, model=lambda x: 0 * x[:, 0], **PINNED | {"noise_sd": 0.005})
    assert "outliers" not in codes(fit)


def test_an_outlier_of_one_subject_is_measured_from_that_subjects_line():
    data = LINES.draw(12, False, np.random.default_rng(0))
    data.loc[43, "y"] += 3  # which is well within the spread of the subjects
    fit = LINES.fit(data, False)
    assert fit.residuals.query("outlier").index.tolist() == [43]
    assert fit.residuals.standardized.idxmax() == 43


@pytest.mark.parametrize(
    "misfit",
    [
        lambda x: 0 * x,
        lambda x: 8 * np.exp(-(((x - 5) / 0.4) ** 2)),
        lambda x: 20 * np.exp(-x),
        lambda x: 5.0 * (x > 4),
    ],
    ids=["none", "a narrow peak", "a steep start", "a step"],
)
def test_clean_rows_seldom_get_either_note_whatever_the_misfit(misfit):
    x = np.linspace(0, 10, 60)
    fits = [
        quick(x, np.random.default_rng(s).normal(misfit(x), 0.3), noise_sd=0.3) for s in range(15)
    ]
    assert sum(bool(codes(fit) & {"outliers", "uneven_scatter"}) for fit in fits) <= 2


def test_a_scatter_that_grows_is_noted_and_fails_the_check():
    x = np.linspace(0, 10, 160)
    y = np.random.default_rng(0).normal(np.sin(x), 0.1 * 1.25**x)
    fit = tgp.fit(x=x[::2], y=y[::2], model=tgp.models.linear)
    assert "uneven_scatter" in codes(fit)
    assert "outliers" not in codes(fit)
    assert "goes by spread" in fit.validate(x=x[1::2], y=y[1::2]).verdict.statistics
    mended = fit.replace(noise_sd="varying")
    assert "uneven_scatter" not in codes(mended)
    assert mended.validate(x=x[1::2], y=y[1::2]).status == "ok"


def test_a_varying_noise_weighs_the_curve():
    x = np.linspace(0, 10, 200)
    sd = 0.03 * 1.6**x
    y = np.random.default_rng(0).normal(1 + x / 2, sd)
    (slope, _), covariance = np.polyfit(x, y, 1, w=1 / sd, cov="unscaled")
    curve = tgp.fit(x=x, y=y, model=tgp.models.linear, noise_sd="varying").model
    assert curve.params["slope"] == pytest.approx(slope, abs=0.5 * covariance[0, 0] ** 0.5)
    assert curve.standard_errors["slope"] == pytest.approx(covariance[0, 0] ** 0.5, rel=0.25)


@pytest.mark.slow
@pytest.mark.parametrize("feature", ["groups", "censored"])
def test_a_varying_noise_is_recovered_with(feature):
    random = np.random.default_rng(0)
    x, subject = np.tile(np.linspace(0, 10, 15), 16), np.arange(240) // 15
    sd = 0.1 * 1.25**x
    y = random.normal(x / 2 + np.sin(x), sd)
    given = {"y": y + random.normal(0, 2, 16)[subject], "groups": subject}
    if feature == "censored":
        given = {"y": y.clip(max=5), "censored": np.where(y > 5, "right", "none")}
    fit = tgp.fit(x=x, model=tgp.models.linear, noise_sd="varying", **given)
    assert fit.noise_sd == pytest.approx(sd, rel=0.4)


def test_the_residuals_are_those_of_a_dense_calculation():
    random = np.random.default_rng(0)
    x = np.sort(random.uniform(0, 10, 25))
    data = pd.DataFrame(
        {"dose": x, "y": random.normal(line(x) + np.sin(x), 0.2)}, 100 + np.arange(25)
    )
    table = tgp.fit(data, x="dose", y="y", model=line, **PINNED).residuals
    errors, prior = (data.y - line(x)).to_numpy(), rbf(x, x, 1.5, 0.5)
    inverse = np.linalg.inv(prior + 0.04 * np.eye(25))
    left_out = inverse @ errors / inverse.diagonal()
    moved = left_out - 0.04 * inverse @ errors
    assert table.columns.tolist()[:4] == ["dose", "y", "model", "residual"]
    assert table.index.equals(data.index)
    assert table.residual.tolist() == pytest.approx(errors)
    assert table.standardized.tolist() == pytest.approx(left_out * inverse.diagonal() ** 0.5)
    sd = np.diag(prior - prior @ inverse @ prior) ** 0.5
    assert table.influence.tolist() == pytest.approx(np.abs(moved) / sd, rel=1e-4)


def test_the_residuals_of_counts_and_of_several_outputs():
    random = np.random.default_rng(0)
    x = np.linspace(0, 10, 80)
    counts = random.poisson(20 + 5 * np.sin(x))
    counts[30] = 70
    data = pd.DataFrame({"x": x, "n": counts, "z": random.normal(size=80)})
    options = {"likelihood": {"n": "poisson"}, "coupling": "independent", "lengthscale": 1.5}
    table = tgp.fit(
        data, x="x", y=["n", "z"], model=lambda x: (20, 0), **options, **PLUG_IN
    ).residuals
    assert table.query("outlier")["output"].to_dict() == {30: "n"}
    assert stats.kstest(table.query("not outlier").standardized, "norm").pvalue > 0.01
