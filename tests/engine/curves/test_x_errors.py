"""Errors in x: against published values, odrpack, and rows whose truth is known."""

import pickle
import re

import numpy as np
import pandas as pd
import pint
import pytest

import tgp_widgets as tgp
from testbed.x_errors import CASES, COLUMNS, beside_odrpack, wrong_curve_outcomes
from tests.support import note_of, table

LINE = tgp.Curve("a + b*x")
BOTH = COLUMNS | {"noise_sd": "y_sd"}


def test_pearsons_line_has_yorks_solution_and_is_not_rejected():
    rows = tgp.datasets.pearson_york()
    fit = tgp.fit(rows, **BOTH, model=LINE)
    assert fit.model.params == pytest.approx({"a": 5.4799, "b": -0.4805}, abs=1e-4)
    assert fit.model.standard_errors == pytest.approx({"a": 0.295, "b": 0.058}, abs=5e-4)
    variances = rows.y_sd**2 + (fit.model.params["b"] * rows.x_sd) ** 2
    assert sum((rows.y - fit.model(rows.x)) ** 2 / variances) == pytest.approx(11.87, abs=0.005)
    assert fit.test_discrepancy().p_value > 0.1
    assert fit.regions().empty

    blind = fit.replace(x_sd=None)
    assert blind.model.params["b"] == pytest.approx(-0.611, abs=1e-3)
    assert blind.test_discrepancy().p_value < 0.001


def test_the_arsenate_assays_agree():
    columns = {"x": "aas", "y": "aes", "x_sd": "se.aas", "noise_sd": "se.aes"}
    fit = tgp.fit(table("arsenate.csv"), **columns, model=LINE)
    assert fit.model.params == pytest.approx({"a": 0.1064, "b": 0.9730}, abs=1e-4)
    assert fit.parameters.loc["b", "lower"] < 1 < fit.parameters.loc["b", "upper"]


@pytest.mark.parametrize("name", CASES)
def test_estimates_and_their_errors_are_odrpacks(name):
    gap, share = beside_odrpack(CASES[name], CASES[name].rows(40, 0))
    assert gap < 0.01
    assert share < 0.02


def test_each_input_has_its_own_error():
    random = np.random.default_rng(0)
    true = random.uniform(0, 5, (60, 2))
    rows = pd.DataFrame(true + random.normal(0, [0.5, 0.2], (60, 2)), columns=["u", "v"])
    rows["y"] = random.normal(1 + true @ [2, -1], 0.1)
    options = {"x": ["u", "v"], "y": "y", "noise_sd": 0.1, "x_sd": {"u": 0.5, "v": 0.2}}
    fit = tgp.fit(rows, **options, model="a + b*u + c*v")
    # With equal errors in all rows, the plane is the least axis of the standardised points.
    scaled = (rows - rows.mean()) / [0.5, 0.2, 0.1]
    normal = np.linalg.svd(scaled)[2][-1] / [0.5, 0.2, 0.1]
    slopes = [fit.model.params[name] for name in "bc"]
    assert slopes == pytest.approx(-normal[:2] / normal[2], rel=1e-4)
    assert fit.test_discrepancy().p_value > 0.05


def test_an_error_is_in_the_unit_of_x_however_x_is_given_or_shown():
    rows = CASES["A decay"].rows(25, 1).eval("x = x + 1")
    curve = CASES["A decay"].curve
    plain = curve.fit(rows, **BOTH)
    on_log = tgp.fit(rows, **BOTH, model=curve, x_scale="log")
    assert on_log.model.params == pytest.approx(plain.params, rel=1e-5)

    units = pint.UnitRegistry()
    given = {"x": rows.x.to_numpy() * units.m, "x_sd": 100 * rows.x_sd.to_numpy() * units.cm}
    with_units = curve.fit(**given, y=rows.y, noise_sd=rows.y_sd)
    assert with_units.params == pytest.approx(plain.params, rel=1e-5)

    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(rows.x, "D")
    errors = pd.to_timedelta(rows.x_sd, "D")
    dated = tgp.fit(x=dates, x_sd=errors, y=rows.y, noise_sd=rows.y_sd, model=tgp.models.linear)
    in_days = tgp.fit(rows, **BOTH, model=tgp.models.linear)
    assert dated.delta == pytest.approx(in_days.delta, rel=0.01)


def test_held_out_rows_bring_their_own_errors():
    case = CASES["A line"]
    fit, later = tgp.fit(case.rows(60, 0), **BOTH, model=case.curve), case.rows(80, 1)
    assert fit.validate(later).status == "ok"
    assert fit.validate(later.assign(x_sd=0.0)).status == "too_narrow"


def test_a_wrong_curve_is_still_caught_and_corrected():
    found = pd.DataFrame(wrong_curve_outcomes(CASES["A decay"], 100, s, True) for s in range(3))
    assert found["Rejected"].all()
    assert found["Band covers"].mean() > 0.9


@pytest.mark.parametrize(("x_sd", "is_told"), [(0.05, False), (0.9, True)])
def test_a_curve_that_bends_within_the_error_gets_a_note(x_sd, is_told):
    random = np.random.default_rng(0)
    x = np.linspace(0, 10, 60)
    rows = {"x": random.normal(x, x_sd), "y": random.normal(np.sin(2 * x), 0.05)}
    fit = tgp.fit(**rows, x_sd=x_sd, noise_sd=0.05, model=lambda x: np.sin(2 * x))
    assert bool(note_of(fit, "x_errors_too_large")) == is_told


def test_errors_of_zero_change_nothing():
    rows = CASES["A decay"].rows(25, 2)
    exact = tgp.fit(rows.assign(x_sd=0.0), **BOTH, model=LINE)
    assert exact.delta == pytest.approx(exact.replace(x_sd=None).delta, rel=1e-3)


def test_the_verdict_speaks_of_the_values_of_x_that_were_given():
    rows = tgp.datasets.puromycin().query("state == 'treated'")
    fit = tgp.fit(
        rows, x="conc", y="rate", x_sd=0.05 * rows.conc, model="a + b*conc", x_scale="log"
    )
    assert re.search(r"The model is too high by [\d.]+ at conc 0\.02\.", repr(fit))


def test_a_fit_with_errors_in_x_can_be_pickled():
    rows, later = CASES["A decay"].rows(40, 0), CASES["A decay"].rows(9, 1)
    fit = tgp.fit(rows, **BOTH, model=LINE)
    assert pickle.loads(pickle.dumps(fit)).validate(later).chi2 == fit.validate(later).chi2


@pytest.mark.parametrize(
    ("x_sd", "words"), [(-1.0, "x_sd"), ("x_sdd", "x_sd"), ([0.1, 0.2], "x_sd"), ({"t": 1}, "'t'")]
)
def test_a_bad_error_is_named(x_sd, words):
    with pytest.raises((ValueError, KeyError), match=words):
        tgp.fit(tgp.datasets.pearson_york(), x="x", y="y", model=LINE, x_sd=x_sd)
