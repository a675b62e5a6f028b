"""A small, quick problem for the tests of a targeted design."""

import numpy as np
import pandas as pd

import tgp_widgets as tgp

X, Y = ["a", "b"], ["sum", "gap"]
PINS = {"lengthscale": [0.8, 0.8], "amplitude": 0.3, "noise_sd": 0.005, "coupling": "independent"}
AIM = {"domain": {"a": (0, 2), "b": (0, 2)}, "target": [2.2, 0.4], "tolerance": [0.02, 0.02]}


def theory(x):
    return np.column_stack([x[:, 0] + x[:, 1], x[:, 0] - x[:, 1]])


def truth(x):
    return theory(x) + 0.3 * np.sin(2 * x[:, ::-1] + [0, 1])


def measure(settings, function=truth):
    return settings.assign(**dict(zip(Y, function(settings[X].to_numpy()).T, strict=True)))


def first_runs(size=6):
    return measure(pd.DataFrame(np.random.default_rng(0).uniform(0, 2, (size, 2)), columns=X))


def started(runs=None, **changes):
    given = {"x": X, "y": Y, "model": theory, **AIM, **PINS, **changes}
    return tgp.TargetedDesign(first_runs() if runs is None else runs, **given)


def finished(design, how=measure, size=4, most=12):
    while design.status == "searching" and len(design.history) < most:
        design.tell(how(design.ask(size)))
    return design
