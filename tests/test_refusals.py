"""Every feature, with every other and through each entry point, works or is refused."""

import contextlib
import functools
import itertools
import re
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from gpytorch.kernels import MaternKernel, RBFKernel, ScaleKernel

import tgp_widgets as tgp
from tests.widgets.support import compared_column, run_job
from tgp_widgets._refusals import FEATURES, REASONS, refusal

SIZE = 16


def table(seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(1, 10, SIZE)
    y, z = (3 + x / 2 + np.sin(x) / 2 + random.normal(0, 0.2, SIZE) for _ in range(2))
    extras = {"batch": np.arange(SIZE) % 4, "half": np.arange(SIZE) // 8, "other": x[::-1]}
    extras["arm"] = np.arange(SIZE) % 2
    return pd.DataFrame({"x": x, "y": y, "z": z, "stopped": np.arange(SIZE) % 8 == 3, **extras})


def line(x):
    return 3 + x / 2


def lines(x, a, b, other):
    return a + b * x + other / 100


ARGUMENTS = {
    "outputs": {"y": ["y", "z"], "model": lambda x: np.column_stack([line(x)] * 2)},
    "groups": {"groups": "batch"},
    "noise_cov": {"noise_cov": 0.04 * np.eye(SIZE) + 0.01},
    "component": {"x": tgp.Component(["x", "other"], lambda f, _: f.mean(-1))},
    "model_columns": {"model": tgp.Curve(lines, by={"a": "arm"}, covariates="other")},
    "x_errors": {"x_sd": 0.1},
    "censored": {"censored": "stopped"},
    "varying": {"noise_sd": "varying"},
    "other_noise": {"likelihood": tgp.likelihoods.StudentT(5)},
    "no_noise_sd": {"likelihood": tgp.likelihoods.Gamma(300)},
    "transform": {"transform": "exp"},
    "log_x": {"x_scale": "log"},
    "inner_scale": {"kernel": ScaleKernel(MaternKernel()) * RBFKernel()},
    "mcmc": {"inference": "mcmc"},
    "average": {"hyperparameters": "average"},
    "taylor": {"correction": "taylor"},
}
IMPLIED = {"no_noise_sd": ["other_noise", "transform"]}


def arguments(*features):
    given = {"x": "x", "y": "y", "model": line, "lengthscale": 1.5, "amplitude": 0.2}
    given["hyperparameters"] = "optimize"
    for feature in features:
        given |= ARGUMENTS[feature]
    if {"outputs", "model_columns"} <= set(features):
        both = given["model"].replace(function=lambda x, a, b, other: (lines(x, a, b, other),) * 2)
        given["model"] = both
    return given


def expected_refusal(*features):
    return refusal([*features, *(more for each in features for more in IMPLIED.get(each, ()))])


def test_the_cases_are_the_features():
    assert list(ARGUMENTS) == list(FEATURES)


PAIRS = [
    pair
    for pair in itertools.combinations(FEATURES, 2)
    # A likelihood is one argument; and sampling takes seconds, so the sampler has tests of its own.
    if pair != ("other_noise", "no_noise_sd") and ("mcmc" not in pair or expected_refusal(*pair))
]


@pytest.mark.slow
@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_two_features_work_together_or_are_refused_in_the_tables_words(pair):
    if reason := expected_refusal(*pair):
        with pytest.raises(ValueError, match=re.escape(reason)):
            tgp.fit(table(), **arguments(*pair))
    elif set(pair) != {"no_noise_sd", "taylor"}:  # the expansion can leave a likelihood's range
        assert 0 < np.min(tgp.fit(table(), **arguments(*pair)).u_delta) < 10


@contextlib.contextmanager
def opened(data, **given):
    explorer = tgp.explore(data, **given, held_out=0.25)
    try:
        explorer.wait()
        yield explorer
    finally:
        explorer.close()


def explored(data, **given):
    with opened(data, **given) as explorer:
        return explorer.calibration.chi2


def compared_in_the_explorer(data, **given):
    with opened(data, **given) as explorer:
        return compared_column(explorer, "log score")[0]


def repaired(data, **given):
    with opened(data, **given) as explorer:
        error = run_job(explorer, type="repair")
        assert not error or "mends the check" in error
        return explorer.calibration.chi2


def on_a_dashboard(data, **given):
    with opened(data, **given) as explorer:
        figures = [explorer.figure(name) for name in ("fit", "discrepancy", "chi2")]
        explorer.controls()["amplitude"].auto.value = True
        explorer.wait()
        assert explorer.amplitude != given["amplitude"]
        assert all(figure.marks for figure in figures)
        return explorer.calibration.chi2


def through_code(data, **given):
    with opened(data, **given) as explorer, mock.patch.dict(vars(sys.modules["__main__"]), given):
        code = explorer.to_code().replace("kernel=...", "kernel=kernel")  # a gap to fill in
        exec(code, names := dict(given))
        assert names["check"].chi2 == pytest.approx(explorer.calibration.chi2)
        return names["check"].chi2


def compared(data, **given):
    both = tgp.compare(data, **given | {"model": [given["model"]] * 2}, folds=2, progress=False)
    assert both["error"].tolist() == ["", ""]
    return both["model_log_score"].sum()


def by_half(data, **given):
    cohort = tgp.fit_groups(data, by="half", **given, progress=False)
    if errors := "".join(cohort.table["error"]):  # what only a group's rows show is in its row
        raise ValueError(errors)
    return cohort.table["log_evidence"].sum()


def monitored(data, **given):
    later = {"noise_cov": given["noise_cov"]} if "noise_cov" in given else {}
    return tgp.Monitor(data, **given, repair=False).add(table(1), **later).chi2


ENTRY_POINTS = {
    "explore": explored,
    "Compare tab": compared_in_the_explorer,
    "Repair": repaired,
    "dashboard": on_a_dashboard,
    "to_code": through_code,
    "compare": compared,
    "fit_groups": by_half,
    "Monitor": monitored,
    "cross_validate": lambda data, **given: tgp.fit(data, **given).cross_validate().log_score,
}


@pytest.mark.slow
@pytest.mark.parametrize("feature", [name for name in FEATURES if name != "mcmc"])
@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_every_entry_point_takes_every_feature(entry_point, feature):
    assert np.isfinite(ENTRY_POINTS[entry_point](table(), **arguments(feature)))


@functools.cache
def emulator(*outputs):
    x, a = np.random.default_rng(0).uniform([0.5, 2], [10.5, 4], (14, 2)).T
    runs = {"x": x, "a": a} | dict.fromkeys(outputs, a + x / 2 + np.cos(a * x / 3) / 2)
    return tgp.Emulator(runs, x="x", parameters="a", y=list(outputs))


@functools.cache
def earlier_fit():
    return tgp.fit(table(5), **arguments())


@pytest.mark.slow
@pytest.mark.parametrize("model", ["emulator", "of two outputs", "fit"])
@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_every_entry_point_takes_a_model_with_an_error_of_its_own(entry_point, model):
    if model == "of two outputs":
        given = arguments("outputs") | {"model": emulator("y", "z")}
    else:
        given = arguments() | {"model": emulator("y") if model == "emulator" else earlier_fit()}
    assert np.isfinite(ENTRY_POINTS[entry_point](table(), **given))


@pytest.mark.slow
@pytest.mark.parametrize(
    "feature", sorted(FEATURES.keys() - {"outputs", "model_columns", "component", "mcmc"})
)
def test_an_emulator_goes_with_every_feature(feature):
    fit = tgp.fit(table(), **arguments(feature) | {"model": emulator("y")})
    assert 0 < fit.u_delta < 10
    assert 2 <= fit.parameters["lower"].item() < fit.parameters["upper"].item() <= 4
    assert (fit.predict([2.0, 9.0])["model_sd"] > 0).all()
    assert 0 < fit.test_discrepancy().p_value <= 1


WITH_OUTPUTS = {name: ARGUMENTS[name] for name in ("groups", "censored", "varying")}
WITH_OUTPUTS["own_kernel"] = {"kernel": MaternKernel()}


@pytest.mark.slow
@pytest.mark.parametrize("more", WITH_OUTPUTS)
@pytest.mark.parametrize("entry_point", ["Compare tab", "Repair", "dashboard", "to_code"])
def test_the_explorers_tools_take_several_outputs_with_other_features(entry_point, more):
    given = arguments("outputs") | WITH_OUTPUTS[more]
    assert np.isfinite(ENTRY_POINTS[entry_point](table(), **given))


@pytest.mark.parametrize("pair", REASONS, ids="-".join)
@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_every_entry_point_refuses_in_the_tables_words(entry_point, pair):
    with pytest.raises(ValueError, match=re.escape(expected_refusal(*pair))):
        ENTRY_POINTS[entry_point](table(), **arguments(*pair))
