"""A blend in the browser, against the exact result that replaces it on release.

`benchmarks.latency` measures this while it has the frames, which can take minutes to make.
"""

import re
from typing import Any

import numpy as np

COLUMNS = ("Of the slider", "Curves, of the axis", "δ", "u_δ", "χ²")

_VALUES = {"growth": 24, "1,000,000 rows": 16, "choices": 12}  # else 8, since each is a slow fit
_NUMBERS = ("delta", "u_delta", "chi2")
_CURVES = """(root) => [...root.querySelectorAll(".tgp-curves .tgp-marks")].flatMap((marks) => {
    const ticks = [...marks.parentNode.querySelectorAll(".tgp-axis-y .tick")];
    const axis = ticks.map((tick) => [tick.transform.baseVal[0].matrix.f - 0.5, tick.__data__]);
    const { x, y, width, height } = marks.viewBox.baseVal;
    return [...marks.querySelectorAll(".tgp-role-mean, .tgp-role-band")].map((path) =>
        ({ path: path.getAttribute("d"), axis, box: [x, y, width, height] }));
})"""


def _edges(curve: dict[str, Any]) -> list[tuple[Any, Any, Any]]:
    """A line, or both sides of a band: shares of the width, values, and the axis's range."""
    x, y = np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", curve["path"]), dtype=float).T
    left, top, width, height = curve["box"]
    pixels, ticks = np.array(curve["axis"]).T
    value = np.polynomial.Polynomial.fit(pixels, ticks, 1)
    half = len(x) // 2
    sides = [slice(half), slice(None, half - 1, -1)] if "Z" in curve["path"] else [slice(None)]
    ends = value(np.array([top + height, top]))
    return [((x[side] - left) / width, value(y[side]), ends) for side in sides]


def _read(view: Any) -> tuple[Any, list[tuple[Any, Any, Any]]]:
    view.paint()
    numbers = [float(view.reading(name).text_content().split()[0]) for name in _NUMBERS]
    curves = view.root.evaluate(_CURVES)
    return np.array(numbers), [edge for curve in curves for edge in _edges(curve)]


def _errors_at(view: Any, slider: Any, share: float) -> list[float]:
    slider.dispatch_event("pointerdown")
    slider.evaluate("(range, share) => move(range, share)", share)
    numbers, curves = _read(view)
    assert view.root.locator(".tgp-blended").count()
    slider.dispatch_event("pointerup")
    exact_numbers, exact_curves = _read(view.settle())
    of_axis = [
        np.abs(np.interp(at, x, y) - exact).max() / np.ptp(ends)
        for (x, y, _), (at, exact, ends) in zip(curves, exact_curves, strict=True)
    ]
    return [max(of_axis), *np.abs(numbers / exact_numbers - 1)]


def errors(lab: Any, view: Any, slider: Any, name: str) -> list[str]:
    """Return the cells under `COLUMNS`, for an explorer that has all its frames."""
    held = "next(iter(explorer._controller.ahead._live.values()))"
    stretch = max(lab.python(value=f"{held}.track.grid.stretches()"), key=lambda s: s[1] / s[0])
    ends = [float(slider.get_attribute(end)) for end in ("min", "max")]
    low, high = (np.log10(stretch) - ends[0]) / np.ptp(ends)
    size = _VALUES.get(name, 8)
    shares = (np.arange(size) + np.random.default_rng(0).uniform(0.1, 0.9, size)) / size
    by_value = np.array([_errors_at(view, slider, low + (high - low) * share) for share in shares])
    cells = [f"{100 * np.median(column):.1f}, {100 * max(column):.1f}" for column in by_value.T]
    return [f"{high - low:.0%}", *cells]
