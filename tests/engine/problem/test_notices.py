"""The notes on overdispersion, piled values and additive noise, and what each suggests."""

import numpy as np
import pytest

import tgp_widgets as tgp
from tgp_widgets._notes import codes
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.fit import pose
from tgp_widgets.engine.problem.notices import additive_noise_notes, suggested_changes

X = np.linspace(0, 10, 60)


def decay(x):
    return 10 * np.exp(-0.6 * x)


def suggestions(**given):
    arguments = Arguments().updated("fit", **{"x": X} | given)
    return suggested_changes(pose(arguments), arguments)


def test_overdispersed_counts_are_noticed_though_the_kernel_soaks_them_up():
    y = np.random.default_rng(0).negative_binomial(4, 4 / 34, len(X))
    fit = tgp.fit(
        x=X, y=y, model=lambda x: 30, likelihood="poisson", lengthscale=0.01, amplitude=0.5
    )
    (note,) = (note for note in fit.notes if note.code == "overdispersed")
    assert "likelihood='negative_binomial'" in note
    assert not suggestions(y=y, model=lambda x: 30, likelihood="negative_binomial")


def test_overdispersed_successes_call_for_the_beta_binomial():
    random = np.random.default_rng(1)
    y = random.binomial(40, random.beta(3, 5, len(X)))
    found = suggestions(y=y, trials=40, model=lambda x: 0.4)
    assert found == {"overdispersed": {"likelihood": "beta_binomial"}}


@pytest.mark.parametrize("level", [0.5, 30, 1e5])
def test_a_smooth_discrepancy_is_not_overdispersion(level):
    random = np.random.default_rng(2)
    exposure = random.uniform(0.2, 3, len(X))
    y = random.poisson(exposure * level * np.exp(np.sin(2 * X)))
    assert not suggestions(y=y, exposure=exposure, model=lambda x: level)


def test_piles_are_flagged_in_all_the_rows_even_those_not_trained_on():
    y = np.random.default_rng(3).normal(decay(X), 0.3).clip(0.5, 5)
    y[20] = np.nan
    arguments = Arguments().updated("fit", x=X, y=y, model=decay)
    problem = pose(arguments.take(np.arange(50)))
    (note,) = (note for note in problem.notes if note.code == "piled_at_limit")
    assert "exactly 0.5, its least" in note
    assert "censored=" in note
    fixed = pose(arguments.updated("fit", **suggested_changes(problem, arguments)[note.code]))
    assert fixed.rows.censored.tolist() == np.delete(1 * (y == 5) - (y == 0.5), 20).tolist()
    assert note.code not in codes(fixed.notes)


@pytest.mark.parametrize("step", [0.1, 0.3, 1])
def test_rounding_is_no_limit(step):
    y = np.round(np.random.default_rng(4).normal(decay(X), 0.2) / step) * step
    assert not suggestions(y=y, model=decay)


def test_additive_noise_is_only_offered_where_a_lognormal_would_do():
    y = decay(X) * np.random.default_rng(5).lognormal(0, 0.2, len(X))
    given = Arguments().updated("fit", x=X, y=y, model=decay, transform="exp", noise_sd=0.1)
    problem = pose(given)
    assert not problem.notes
    assert "'lognormal'" in additive_noise_notes(problem)[0]
    changes = suggested_changes(problem, given)["additive_noise"]
    assert pose(given.updated("fit", **changes)).likelihood.name == "lognormal"
    for other in (changes, {"transform": None}, {"y": y - 0.1}, {"noise_sd": 0.1 * y}):
        assert not additive_noise_notes(pose(given.updated("fit", **other)))
