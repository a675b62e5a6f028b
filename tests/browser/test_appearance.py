import re

import pytest
from playwright.sync_api import expect

GROWTH = """
models = {"logistic": tgp.models.logistic, "linear": tgp.models.linear, "JPPS": tgp.models.jpps}
explorer = tgp.explore(tgp.datasets.growth(), x="age", y="height", model=models, held_out=0.2)
explorer
"""


def luminance(colour):
    channels = [float(value) / 255 for value in re.findall(r"[\d.]+", colour)[:3]]
    linear = [c / 12.92 if c < 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def style(locator, name):
    return locator.evaluate("(element, name) => getComputedStyle(element)[name]", name)


def test_both_themes_are_legible(lab):
    view = lab.explore(GROWTH)
    for theme in ("Dark", "Light"):
        lab.theme(theme)
        paper = luminance(style(view.root, "backgroundColor"))
        assert (paper < 0.1) == (theme == "Dark")
        for part in (
            ".tgp-where",
            ".tgp-legend",
            ".tgp-notes",
            ".tgp-role-model",
            ".tgp-role-mean",
        ):
            ink = luminance(style(view.root.locator(part).first, "color"))
            assert (max(ink, paper) + 0.05) / (min(ink, paper) + 0.05) > 4.5, part
        view.screenshot(theme.lower())


@pytest.mark.parametrize("width", [600, 900, 1600])
def test_nothing_overflows(lab, width):
    view = lab.explore(GROWTH)
    view.press("More")
    view.control("Kernel").select_option("rbf + periodic")
    expect(view.control("periodic.period")).to_be_visible()
    margins = 1400 - view.root.bounding_box()["width"]
    lab.page.set_viewport_size({"width": round(width + margins), "height": 1500})
    view.settle().paint()
    frame = view.root.bounding_box()
    assert frame["width"] == pytest.approx(width, abs=100)
    for part in view.root.locator(
        ":is(button, select, input, output, .tgp-surface > svg):visible"
    ).all():
        box = part.bounding_box()
        assert frame["x"] <= box["x"] < box["x"] + box["width"] <= frame["x"] + frame["width"]
    view.screenshot(f"width-{width}")


def test_titles_legends_hover_and_help(lab):
    view = lab.explore(GROWTH)
    expect(view.root.locator(".tgp-panel")).to_have_count(5)
    assert view.panel("fit").locator(".tgp-axis-title").all_text_contents() == ["age", "height"]
    expect(view.panel("fit").locator(".tgp-legend")).to_contain_text("model M")

    lab.page.mouse.move(*view.pixel(7.5, 70))
    age, mean, model = map(float, view.panel("fit").locator(".tgp-hover b").all_text_contents()[:3])
    assert age == pytest.approx(7.5, abs=0.1)
    expected = lab.python(value=f"explorer.fit.predict([{age}]).iloc[0].to_dict()")
    assert (mean, model) == pytest.approx((expected["mean"], expected["model"]), abs=0.6)

    names = ["Model", "Transform", "Kernel", "Lengthscale", "Amplitude", "Noise", "δ", "u_δ", "χ²"]
    seen = set()
    for name in names:
        lab.page.mouse.move(0, 0)
        view.control(name).hover()
        expect(view.root.get_by_role("tooltip")).to_be_visible()
        seen.add(view.root.get_by_role("tooltip").text_content())
    assert len(seen) == len(names)


def test_zoom_is_linked(lab):
    view = lab.explore(GROWTH)
    whole = view.ticks("fit", "x")
    lab.page.mouse.move(*view.pixel(5, 100))
    lab.page.keyboard.down("Control")
    for _ in range(4):
        lab.page.mouse.wheel(0, -100)
    lab.page.keyboard.up("Control")
    view.paint()
    zoomed = view.ticks("fit", "x")
    assert float(zoomed[-1]) - float(zoomed[0]) < 7
    assert view.ticks("discrepancy", "x") == zoomed

    view.drag((7, 120), (4, 120)).paint()
    assert float(view.ticks("discrepancy", "x")[0]) > float(zoomed[0]) + 2
    view.holds_out(120).press("Reset zoom").paint()
    assert view.ticks("fit", "x") == view.ticks("discrepancy", "x") == whole


def test_a_column_name_stays_text(lab):
    name = "<img src=x onerror=alert(1)> $x_{1$"
    view = lab.explore(
        f"data = tgp.datasets.growth().rename(columns={{'age': {name!r}}})\n"
        f"tgp.explore(data, x={name!r}, y='height', model=tgp.models.linear)"
    )
    expect(view.panel("fit").locator(".tgp-axis-title").first).to_have_text(name)
    expect(view.root.locator(".tgp-where")).to_contain_text(name)
    expect(view.root.locator("img")).to_have_count(0)
