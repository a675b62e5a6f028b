"""When a slow call shows its bar. tests/browser has the bar itself."""

import threading
from types import SimpleNamespace

import pytest

import tgp_widgets as tgp
from tests.support import line, wavy
from tgp_widgets.engine import cell_progress


@pytest.fixture
def shown(monkeypatch):
    """The texts that a notebook would get, if every call counted as slow."""
    texts = []

    class Output:
        def update(self, bundle, raw):
            texts.append(bundle["text/plain"])

        display = update

    monkeypatch.setattr(cell_progress, "DisplayHandle", Output)
    monkeypatch.setattr(cell_progress, "get_ipython", lambda: SimpleNamespace(kernel=None))
    monkeypatch.setattr(cell_progress, "_QUIET_SECONDS", 0)
    return texts


def fit():
    return tgp.fit(wavy(), x="x", y="y", model=tgp.models.linear)


@pytest.mark.parametrize(
    "call",
    [
        lambda _: fit(),
        lambda made: made.replace(kernel="matern32"),
        lambda made: made.validate(wavy(seed=1)),
        lambda made: made.parameters,
        lambda made: made.cross_validate(3),
        lambda made: made.suggest(2),
        lambda _: tgp.Monitor(wavy(), x="x", y="y", model=line),
    ],
)
def test_one_bar_appears_and_is_cleared_once(call, shown):
    made = fit()
    shown.clear()
    call(made)
    assert shown[0].endswith("Interrupt the kernel to cancel.")
    assert (shown[-1], shown.count("")) == ("", 1)


def test_a_quick_call_a_thread_and_a_script_show_nothing(shown, monkeypatch):
    (thread := threading.Thread(target=fit)).start()
    thread.join()
    with monkeypatch.context() as patch:
        patch.setattr(cell_progress, "_QUIET_SECONDS", 1e6)
        fit()
    monkeypatch.setattr(cell_progress, "get_ipython", lambda: None)
    fit()
    assert shown == []
