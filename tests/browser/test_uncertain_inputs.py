"""Errors in x and an emulator on the page, against tgp.fit in this process."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

import tgp_widgets as tgp
from tests.browser.test_subjects import names_of


def test_errors_in_x_are_drawn_and_allowed_for(lab):
    setup = """
options = dict(data=tgp.datasets.pearson_york(), x="x", y="y", x_sd="x_sd", noise_sd="y_sd",
               model="a + b*x")
"""
    fit = tgp.fit(**names_of(setup)["options"])
    view = lab.explore(f"{setup}explorer = tgp.explore(**options)\nexplorer").shows(fit)
    view.screenshot("errors-in-x")
    marks = view.panel("fit").locator("svg path.tgp-role-training").first.get_attribute("d")
    widths = [
        float(end) - float(start) for start, end in re.findall(r"M([\d.]+),[\d.]+H([\d.]+)", marks)
    ]
    errors = tgp.datasets.pearson_york()["x_sd"]
    assert np.divide(widths, max(widths)) == pytest.approx(errors / errors.max(), abs=1e-3)


def test_an_emulators_uncertainty_and_its_check_are_shown(lab):
    setup = """
random = np.random.default_rng(0)
t, rate = random.uniform([0, 0.1], [5, 1.2], (12, 2)).T
runs = {"t": t, "rate": rate, "left": np.exp(-rate * t)}
t = np.linspace(0.3, 4.7, 30)
rows = {"t": t, "left": random.normal(np.exp(-t / 2) + 0.08 * np.sin(3 * t), 0.015)}
options = dict(data=rows, x="t", y="left",
               model=tgp.Emulator(runs, x="t", parameters="rate", y="left"))
"""
    fit = tgp.fit(**names_of(setup)["options"])
    view = lab.explore(f"{setup}explorer = tgp.explore(**options)\nexplorer").shows(fit)
    expect(view.panel("discrepancy").locator("svg .tgp-role-own-error").first).to_be_visible()
    view.screenshot("emulator")
    view.press("Show which")
    expect(view.panel("emulator").locator("svg path.tgp-role-training").first).to_be_visible()
    view.screenshot("emulator-check")
