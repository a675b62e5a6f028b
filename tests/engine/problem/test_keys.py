"""A change spares the work that it may, and no other."""

import numpy as np
import pytest

import tgp_widgets as tgp
from tests.support import PINNED, fit_wavy, line, wavy
from tgp_widgets.engine.result import solution_of

ROBUST = {"model": tgp.models.linear, "likelihood": "student_t"}


@pytest.mark.parametrize(
    ("given", "change", "is_spared"),
    [
        ({}, {"lengthscale": 2, "amplitude": None}, True),
        ({}, {"noise_sd": 0.5}, True),
        ({}, {"hyperparameters": "average"}, True),
        ({"likelihood": "student_t"}, {"likelihood": tgp.likelihoods.StudentT(3)}, True),
        (ROBUST, {"likelihood": tgp.likelihoods.StudentT(3)}, False),
        (ROBUST, {"noise_sd": 0.5}, False),
        ({}, {"noise_sd": np.full(30, 0.3)}, False),
        ({"noise_sd": np.full(30, 0.3)}, {"noise_sd": np.full(30, 0.6)}, False),
        ({}, {"noise_sd": "varying"}, False),
        ({}, {"inference": " Exact"}, False),
        ({}, {"kernel": "matern32"}, False),
        ({}, {"domain": (1, 2)}, False),
        ({}, {"seed": 1}, False),
        ({}, {"data": wavy(seed=3)}, False),
        ({}, {"model": line}, False),  # it may have been changed in place
    ],
)
def test_replace_gives_what_a_new_fit_does(given, change, is_spared):
    first = fit_wavy(**given)
    second = first.replace(**change)
    assert (solution_of(second).problem is solution_of(first).problem) == is_spared
    afresh = {"data": wavy(), "x": "x", "y": "y", "model": line, **PINNED, **given, **change}
    assert repr(second) == repr(tgp.fit(**afresh))
