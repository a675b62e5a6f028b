"""Editing the held-out points by hand."""

import io

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import tgp_widgets as tgp

X = np.arange(21.0)
DATA = pd.DataFrame({"x": X, "y": X + 2 * np.sin(X / 2) + 0.4 * np.cos(7 * X**2)})
SETUP = f"""
data = pd.DataFrame({DATA.to_dict("list")})
def truth(x):
    return x + 2 * np.sin(x / 2)
"""
OPEN = SETUP + "explorer = tgp.explore(data, x='x', y='y', model=lambda x: x%s)\nexplorer"


def points(lab, view, size):
    """The held-out table, once the screen shows the numbers that it leads to."""
    view.holds_out(size)
    held = pd.read_csv(io.StringIO(lab.python(value="explorer.held_out.to_csv(index=False)")))
    training = DATA[~DATA.x.isin(held.x[held.origin == "data"])]
    fit = tgp.fit(training, x="x", y="y", model=lambda x: x)
    view.shows(fit, fit.validate(held) if size else None)
    return held


def test_add_move_delete_undo_redo(lab):
    view = lab.explore(OPEN % "")
    expect(view.root.locator(".tgp-empty:visible")).to_have_count(3)
    expect(view.panel("chi2")).to_contain_text("click in the data to add some")
    view.screenshot("empty")

    held = points(lab, view.click(4.5, 12), 1)
    assert held.iloc[0].tolist() == [
        pytest.approx(4.5, abs=0.1),
        pytest.approx(12, abs=0.2),
        "hand",
    ]
    expect(view.root.locator(".tgp-verdict")).to_contain_text("Too few")
    expect(view.panel("fit").locator(".tgp-legend")).to_contain_text("placed by hand")

    chi2 = view.reading("chi2").text_content()
    view.drag((4.5, 12), (10.5, 9), release=False)
    expect(view.reading("chi2")).not_to_have_text(chi2)
    lab.page.mouse.up()
    moved = points(lab, view, 1)
    assert (moved.x[0], moved.y[0]) == pytest.approx((10.5, 9), abs=0.2)

    view.press("Delete").click(10.5, 9).holds_out(0)
    expect(view.reading("chi2")).to_have_count(0)
    assert points(lab, view.press("Undo"), 1).equals(moved)
    assert points(lab, view.press("Undo"), 1).equals(held)
    assert points(lab, view.press("Redo"), 1).equals(moved)


def test_click_and_brush_observations_in_and_out(lab):
    view = lab.explore(OPEN % "").press("Select")
    assert points(lab, view.click(3, DATA.y[3]), 1).x.tolist() == [3]
    box = (9.5, 3), (14.5, 19)
    assert points(lab, view.drag(*box), 6).x.tolist() == [3, 10, 11, 12, 13, 14]
    assert points(lab, view.click(3, DATA.y[3]), 5).x.tolist() == [10, 11, 12, 13, 14]
    points(lab, view.drag(*box), 0)

    view.drag((-0.3, 0), (20.3, 22))
    expect(view.root.get_by_role("alert")).to_contain_text("too little to train on")
    view.holds_out(0)


def test_a_random_share_points_from_python_and_clear(lab):
    view = lab.explore(OPEN % "")
    view.control("Percent to hold out").fill("33")
    points(lab, view.press("Hold out"), 7)
    lab.python("explorer.add_held_out(x=[2.5, 30], y=[4.0, 29.0])")
    assert points(lab, view, 9).origin.tolist() == ["data"] * 7 + ["added"] * 2
    assert float(view.ticks("fit", "x")[-1]) == 30
    points(lab, view.press("Clear"), 0)


def test_truth_draws_fresh_observations(lab):
    view = lab.explore(OPEN % ", truth=truth")
    first = points(lab, view.click(24, 5), 1).iloc[0]
    assert (first.x, first.origin) == (pytest.approx(24, abs=0.2), "simulated")
    points(lab, view.press("Draw 20"), 21)
    held = points(lab, view.press("Draw beyond"), 41)
    np.testing.assert_allclose(held.y, held.x + 2 * np.sin(held.x / 2))
    assert held.x[1:21].between(0, 20).all()
    assert (held.x[21:] > 20).all()
    points(lab, view.press("Add").click(5, 15), 42)
    view.screenshot("truth")


def test_points_by_keyboard(lab):
    view = lab.explore(OPEN % "").press("More")
    view.type("New point x", "6.5").type("New point y", "7")
    assert points(lab, view, 1).iloc[0].tolist() == [6.5, 7, "hand"]
    view.panel("fit").get_by_role("img").focus()
    for key in ("PageDown", "ArrowUp", "ArrowUp"):
        lab.page.keyboard.press(key)
    assert 7.4 < points(lab, view, 1).y[0] < 8.2
    lab.page.keyboard.press("Delete")
    view.holds_out(0)
    lab.page.keyboard.press("Control+z")
    view.holds_out(1)
