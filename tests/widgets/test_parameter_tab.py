"""What the Parameters tab is sent."""

import numpy as np
from scipy import integrate

import tgp_widgets as tgp
from tests.support import PINNED, line, wavy
from tgp_widgets.panels.parameters import interval_text
from tgp_widgets.widgets.messages.takeaway import as_picture

PARABOLA = tgp.Curve(lambda x, a, b, c: a + b * x + c * x**2)


def opened(explorer, **traits):
    for name, value in ({"_tab": "parameters"} | traits).items():
        setattr(explorer, name, value)
    explorer.wait(60)
    return explorer._controller.outputs["_frame"]


def honest(fit):
    return [interval_text(*row) for row in fit.parameters[["estimate", "lower", "upper"]].values]


def shown(frame):
    return [row[1] for row in frame["parameters"]["table"][1:]]


def test_it_is_the_fit_and_outlives_a_change_of_the_model(explore):
    models = {"three": PARABOLA, "one": tgp.Curve(lambda x, b: 3 + b * x), "fixed": line}
    explorer = explore(model=models, amplitude=None)
    frame = opened(explorer, _parameters={"pair": ["c", "b"], "solves": False})
    fit = tgp.fit(wavy(), x="x", y="y", model=PARABOLA, **PINNED | {"amplitude": None})
    assert shown(frame) == honest(fit)
    assert frame["parameters"]["pair"] == ["c", "b"]
    assert shown(frame)[0] in as_picture(explorer._controller.outcome(), "svg").decode()
    assert opened(explorer, model="one")["parameters"]["pair"] == ["b"]
    frame = opened(explorer, model="fixed")
    assert (frame["parameters"], frame["has_parameters"]) == (None, False)
    assert "no parameters" in frame["tab"]["says"]


def test_an_ode_solves_for_it_only_when_asked(explore, monkeypatch):
    model = tgp.ODE(lambda t, y, rate: rate * y, ["start"], {"rate": 0.1, "start": 3})
    explorer, started, start = explore(model=model), [], integrate.LSODA.__init__
    explorer.wait(60)
    monkeypatch.setattr(integrate.LSODA, "__init__", lambda *a, **k: started.append(start(*a, **k)))
    first, moved = opened(explorer), opened(explorer, amplitude=1.0)
    assert shown(first) != shown(moved)
    assert "linearised" in moved["tab"]["says"]
    assert not started
    exact = opened(explorer, _parameters={"pair": [], "solves": True})
    assert started
    assert shown(exact) == honest(explorer.fit)
    assert "linearised at their best fit" not in exact["tab"]["says"]


def test_a_failure_stays_within_the_tab(explore, monkeypatch):
    def fail(*_, **__):
        raise np.linalg.LinAlgError("Singular.")

    monkeypatch.setattr("tgp_widgets.engine.solution.parameters_of", fail)
    explorer = explore(model=PARABOLA)
    assert opened(explorer)["tab"]["says"].endswith("could not be weighed. Singular.")
    assert explorer.error is None
