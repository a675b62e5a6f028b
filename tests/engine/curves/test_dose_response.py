import numpy as np
import pytest
from scipy.optimize import curve_fit

import tgp_widgets as tgp

CURVE = tgp.models.four_parameter_logistic


def hill_curve(x, start, end, ec50, hill):
    return start + (end - start) * x**hill / (ec50**hill + x**hill)


def test_the_dnase_assay_agrees_with_curve_fit():
    run = tgp.datasets.dnase().query("Run == 1")
    expected, _ = curve_fit(hill_curve, run.conc, run.density, [0, 2, 4, 1])
    found = CURVE.fit(run, x="conc", y="density").params
    assert list(found.values()) == pytest.approx(expected, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e4])
def test_a_falling_curve_with_a_control_is_found_in_any_unit(unit):
    dose = np.repeat(np.append(0, np.geomspace(0.01, 1000, 11)), 3)
    y = hill_curve(dose, 100, 5, 3, 1.5) + np.random.default_rng(0).normal(0, 2, len(dose))
    expected, _ = curve_fit(hill_curve, dose, y, [100, 5, 3, 1.5])
    found = CURVE.fit(x=dose * unit, y=y).params
    assert list(found.values()) == pytest.approx(expected * [1, 1, unit, 1], rel=1e-3)


def test_a_log_dose_is_refused():
    with pytest.raises(ValueError, match="not its logarithm"):
        CURVE.fit(x=np.arange(-5.0, 3), y=np.arange(8.0))
