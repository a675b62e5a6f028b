"""Errors in x and emulators in the explorer: on the screen, in saved files and in code."""

import contextlib

import numpy as np
import pytest
from matplotlib.text import Text

import tgp_widgets as tgp
from testbed.simulators import SIMULATORS
from tests.support import FIXTURES
from tests.widgets.support import assert_same

COOLING = SIMULATORS["Cooling"]
PINS = {"lengthscale": 2.0, "amplitude": 0.1}


def pearson():
    rows = tgp.datasets.pearson_york()
    columns = {"x": "x", "y": "y", "x_sd": "x_sd", "noise_sd": "y_sd"}
    return {"data": rows.drop([2, 7]), **columns, "model": "a + b*x", **PINS}, rows.loc[[2, 7]]


def cooling():
    pins = {"lengthscale": [3, 4, 1], "amplitude": 1.5, "noise_sd": 0.001}
    model = COOLING.emulator(COOLING.runs(15, 0).round(4), **pins)
    rows = COOLING.measured(16, 0, is_wrong=True).round(4)
    return {"data": rows[:12], "x": "t", "y": "y", "model": model, **PINS}, rows[12:]


CASES = {"x_errors": pearson, "emulator": cooling}


@contextlib.contextmanager
def opened(**arguments):
    explorer = tgp.explore(**arguments)
    try:
        explorer.wait()
        yield explorer
    finally:
        explorer.close()


def numbers(fit, check):
    return pytest.approx([fit.delta, fit.u_delta, fit.log_evidence, check.chi2], rel=1e-5)


def expected(case):
    arguments, later = CASES[case]()
    fit = tgp.fit(**arguments)
    return numbers(fit, fit.validate(later))


def shown(explorer):
    explorer.wait()
    return numbers(explorer.fit, explorer.calibration).expected


@pytest.mark.parametrize("case", CASES)
def test_the_explorer_its_file_and_its_code_have_the_numbers_of_fit(case, tmp_path):
    arguments, later = CASES[case]()
    with opened(**arguments) as explorer:
        assert_same(explorer, tgp.fit(**arguments))
        explorer.add_held_out(later)
        assert shown(explorer) == expected(case)
        explorer.save(tmp_path / "saved.json")
        exec(explorer.to_code(), names := {})
        assert numbers(names["fit"], names["check"]).expected == expected(case)

    with opened(**arguments | {"model": tgp.models.linear}) as other:
        other.load(tmp_path / "saved.json")
        assert shown(other) == expected(case)


@pytest.mark.parametrize("case", CASES)
def test_a_saved_file_keeps_opening(case):
    arguments, _ = CASES[case]()
    with opened(**arguments | {"model": tgp.models.linear}) as explorer:
        explorer.load(FIXTURES / f"{case}_v3.json")
        assert shown(explorer) == expected(case)


def test_errors_in_x_are_bars_in_matplotlib_and_in_bqplot():
    arguments, _ = pearson()
    rows = arguments["data"]
    with opened(**arguments) as explorer:
        (axes,) = explorer.fit.plot("fit").axes
        segments = np.vstack(
            [getattr(c, "get_segments", list)() or np.empty((0, 2, 2)) for c in axes.collections]
        )
        level = segments[segments[:, 0, 1] == segments[:, 1, 1]]
        assert sorted(np.ptp(level[:, :, 0], axis=1)) == pytest.approx(sorted(2 * rows.x_sd))

        ends = np.concatenate([np.ravel(mark.x) for mark in explorer.figure("fit").marks])
        assert all(np.isclose(ends, end).any() for end in rows.x + rows.x_sd)


def test_an_emulators_band_and_its_check_are_drawn():
    arguments, _ = cooling()
    with opened(**arguments) as explorer:
        legend = [text.get_text() for text in explorer.fit.plot("discrepancy").findobj(Text)]
        assert "emulator’s own 95%" in legend
        check = arguments["model"].leave_one_out
        drawn = [mark.x for mark in explorer.figure("emulator").marks if len(mark.x) == len(check)]
        assert any(np.allclose(x, check["predicted"]) for x in drawn if np.ndim(x) == 1)
