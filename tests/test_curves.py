import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import tgp_widgets as tgp
from tests.support import fit_wavy, has_note, table, wavy


def decay(t, height, rate):
    return height * np.exp(-rate * t)


@pytest.mark.parametrize(
    ("curve", "data", "x", "y", "published"),
    [
        (tgp.models.linear, "growth.csv", "age", "height", [67.445658, 6.476997]),
        (tgp.models.logistic, "growth.csv", "age", "height", [184.524416, 0.214822, 3.949287]),
        (tgp.models.michaelis_menten, "puromycin.csv", "conc", "rate", [212.68, 0.06412]),
    ],
)
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e-6, 1e6), (1e6, 1e-6)])
def test_built_in_curves_start_themselves(curve, data, x, y, published, x_unit, y_unit):
    rows = table(data)
    rows = rows[rows.state == "treated"] if "state" in rows else rows
    plain = curve.fit(rows, x=x, y=y)
    np.testing.assert_allclose(list(plain.params.values()), published, rtol=5e-5)
    scaled = curve.fit(x=rows[x] * x_unit, y=rows[y] * y_unit)
    np.testing.assert_allclose(scaled(rows[x] * x_unit) / y_unit, plain(rows[x]), rtol=1e-6)


def test_jpps_recovers_a_growth_curve():
    age = np.linspace(0, 21, 60)
    terms = sum(((age + 0.75) / b) ** c for b, c in ((2.9, 0.61), (9.9, 3.4), (13.6, 19)))
    height = 177 * (1 - 1 / (1 + terms))
    np.testing.assert_allclose(tgp.models.jpps.fit(x=age, y=height)(age), height, atol=1e-4)


def test_a_falling_logistic_and_dates():
    days = np.arange(0, 300, 5)
    dates, y = (
        pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
        7 / (1 + np.exp(0.05 * (days - 200))),
    )
    fitted = tgp.models.logistic.fit(x=dates, y=y)
    assert fitted.params["k"] == pytest.approx(-0.05)
    np.testing.assert_allclose(fitted(dates), y, atol=1e-7)


def test_a_weighted_curve_matches_curve_fit():
    random = np.random.default_rng(0)
    t, bars = np.repeat(np.arange(10.0), 3), random.uniform(0.05, 0.5, 30)
    y = decay(t, 5, 0.4) + random.normal(0, bars)
    expected, _ = optimize.curve_fit(decay, t, y, [1, 1], sigma=bars)
    fit = fit_wavy(
        {"x": t, "y": y}, model=tgp.Curve(decay, {"rate": 1, "height": 1}), noise_sd=bars
    )
    assert fit.model.params == pytest.approx({"height": expected[0], "rate": expected[1]}, 1e-5)


def test_a_curve_on_its_bound_says_so():
    curve = tgp.Curve(lambda x, a, b: a + b * x, [0, 0], bounds=(-np.inf, [np.inf, 0.1]))
    fit = fit_wavy(model=curve)
    assert fit.model.params == pytest.approx({"a": (wavy().y - 0.1 * wavy().x).mean(), "b": 0.1})
    assert has_note(fit, "b (0.100) reached a bound")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tgp.Curve(decay, [1]), "does not suit"),
        (lambda: tgp.Curve(decay, {"height": 1, "rat": 1}), "takes"),
        (lambda: tgp.Curve(decay, [1, 1], bounds=(2, 3)), "within bounds"),
        (lambda: tgp.Curve(decay, [1, 1], bounds=([0, 0, 0], 3)), "bounds must be"),
        (lambda: fit_wavy(model=tgp.Curve(lambda x, a: np.log(a - x), [1])), "starting values"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(ValueError, match=message):
        build()
