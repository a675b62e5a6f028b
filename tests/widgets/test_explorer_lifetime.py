"""Threads, models that hang, callbacks that fail, and what a closed explorer leaves behind."""

import contextvars
import gc
import subprocess
import sys
import time
import weakref

import ipywidgets
import numpy as np
import pytest

import tgp_widgets as tgp
from tests.support import PINNED, fit_wavy, line, wavy
from tests.widgets.support import Gate, assert_same, page_state
from tgp_widgets.engine.result import solution_of


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_background_thread_has_the_callers_context(explore):
    cell, seen = contextvars.ContextVar("cell"), []
    cell.set("first")
    explorer = explore()
    explorer.on_result(lambda *_: seen.append(cell.get()))
    cell.set("second")
    explorer.lengthscale = 2
    explorer.wait(60)
    assert (seen[0], seen[-1], explorer.error) == ("first", "second", None)


def test_work_ends_and_resumes_when_the_page_cannot_be_reached(explore, monkeypatch):
    explorer, gate = explore(), Gate()
    explorer.wait(60)
    gate.open.clear()
    explorer.model = gate
    with monkeypatch.context() as patch:
        patch.setattr(explorer.comm, "send", lambda **_: 1 / 0)
        gate.open.set()
        with pytest.raises(ZeroDivisionError):
            explorer.wait(60)
    explorer.lengthscale = 2
    assert_same(explorer, fit_wavy(lengthscale=2))


@pytest.mark.slow
def test_a_model_that_hangs_is_named_and_can_be_left(explore):
    explorer, gate = explore(), Gate()
    explorer.wait(60)
    gate.open.clear()
    explorer.model = gate
    until(lambda: page_state(explorer, "_status")["task"].startswith("Waiting for your"))
    explorer.model, explorer.lengthscale = line, 2
    assert_same(explorer, fit_wavy(lengthscale=2))
    gate.fails = True
    gate.open.set()
    time.sleep(0.3)
    assert (explorer.error, explorer.fit.model) == (None, line)


@pytest.mark.slow
def test_python_exits_while_a_model_hangs():
    script = """
import threading, tgp_widgets as tgp
explorer, stuck = tgp.explore(x=[1, 2, 3], y=[1, 3, 2], model=lambda x: x), threading.Event()
explorer.model = lambda x: stuck.set() or threading.Event().wait()
stuck.wait()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


@pytest.mark.slow
def test_a_closed_explorer_gives_no_stale_result(explore):
    finished, interrupted, gate = explore(), explore(), Gate()
    code = finished.to_code()
    interrupted.wait()
    gate.open.clear()
    interrupted.model = gate
    for explorer in (finished, interrupted):
        explorer.close()
        with pytest.raises(ValueError, match="closed"):
            explorer.wait()
    gate.open.set()
    assert finished.to_code() == code
    with pytest.raises(ValueError, match="closed"):
        interrupted.to_code()


def test_a_failing_callback_is_named_and_blocks_nothing(explore, tmp_path):
    explorer, seen = explore(), []

    def record(fit, _):
        seen.append(1 / (fit.lengthscale - 2))

    explorer.on_result(record)
    explorer.lengthscale = 2
    explorer.to_html(tmp_path / "page.html")
    assert "callback record raised ZeroDivisionError" in explorer.error

    def record(fit, _):
        seen.append(fit.lengthscale)

    explorer.on_result(record)
    seen.clear()
    explorer.lengthscale = 3
    explorer.wait()
    assert (set(seen), explorer.error) == ({3}, None)
    explorer.on_result(record, remove=True)
    explorer.lengthscale = 4
    explorer.wait()
    assert set(seen) == {3}
    with pytest.raises(ValueError, match="not given"):
        explorer.on_result(record, remove=True)


def _explorer():
    explorer = tgp.explore(wavy(), x="x", y="y", model=line, held_out=0.2, **PINNED)
    return explorer, explorer


def _cohort_explorer():
    data = wavy().assign(g=np.arange(30) % 2)
    view = tgp.explore(tgp.fit_groups(data, by="g", x="x", y="y", model=line, progress=False))
    view.selected = 0
    return view, view.explorer


@pytest.mark.parametrize("opened", [_explorer, _cohort_explorer])
def test_closing_frees_the_rows_without_a_collection(opened):
    known = len(ipywidgets.widgets.widget._instances)
    gc.disable()
    try:
        view, explorer = opened()
        explorer.wait()
        held = [
            weakref.ref(each) for each in (explorer, explorer._session.editor.rows, explorer.fit)
        ]
        held.append(weakref.ref(solution_of(explorer.fit).rows))
        view.close()
        del view, explorer
        assert [each() is None for each in held] == [True] * 4
    finally:
        gc.enable()
    assert len(ipywidgets.widgets.widget._instances) == known
