"""From a click in JupyterLab to its verdict on the screen, beside an empty anywidget's echo.

Run `python -m benchmarks.clicks [words of the tables]`. It takes the small tables of
`benchmarks.live`, and times are on the browser's clock.
"""

import statistics
import sys
from typing import Any

import numpy as np

from benchmarks.harness import Table
from benchmarks.latency import EMPTY, echo_ms, started_lab

_TABLES = (
    *("quickstart", "Student-t", "groups", "lognormal groups", "censored rows"),
    *("counts with several outputs", "lynx and hare"),
)
_POINTS = 9
_KERNELS = ("matern52", "matern32", "rq")  # none twice, since the explorer keeps their problems

# `window.took` becomes the time from the next such event until the explorer is painted at rest.
_WATCH = """(root, event) => {
    window.took = undefined;
    let start, wasBusy;
    const options = { capture: true, once: true };
    window.addEventListener(event, () => { start = performance.now(); }, options);
    const observer = new MutationObserver(() => {
        wasBusy ||= root.dataset.state === "busy";
        if (!wasBusy || root.dataset.state !== "idle") return;
        observer.disconnect();
        afterPaint((now) => { window.took = now - start; });
    });
    observer.observe(root, { attributeFilter: ["data-state"] });
}"""


def _took(view: Any) -> float:
    milliseconds = view.page.wait_for_function("window.took", polling=200).json_value()
    view.settle()
    return float(milliseconds)


def _point_ms(view: Any, share: float) -> float:
    """Add a point at that share of the data's panel, and return the time to its verdict."""
    surface = view.panel("fit").locator("[data-tool]")
    box = surface.bounding_box()
    view.root.evaluate(_WATCH, "pointerup")
    surface.click(position={"x": share * box["width"], "y": box["height"] / 2})
    return _took(view)


def _kernel_ms(view: Any, kernel: str) -> float:
    view.root.evaluate(_WATCH, "change")
    view.control("Kernel").select_option(kernel)
    return _took(view)


def _row(lab: Any, name: str) -> list[str]:
    lab.reset()
    lab.run(EMPTY)
    view = lab.explore(
        f"explorer = tgp.explore(**EXPLORED_TABLES[{name!r}](), held_out=0.2)\nexplorer"
    )
    switch = statistics.median(_kernel_ms(view, kernel) for kernel in _KERNELS)
    _kernel_ms(view, "rbf")
    echoes = []
    points = []
    for share in np.linspace(0.2, 0.8, _POINTS).tolist():
        echoes.append(echo_ms(lab, share))
        points.append(_point_ms(view, share))
    lab.python("explorer.close()")
    echo, point = statistics.median(echoes), statistics.median(points)
    return [f"{switch:.0f}", f"{point:.0f}", f"{echo:.0f}", f"{point / echo:.1f}"]


def main(words: list[str]) -> None:
    columns = ["Data", "Another kernel, ms", "A new point, ms", "Echo, ms", "Point / echo"]
    note = f"Each time is the median over {len(_KERNELS)} kernels, or {_POINTS} points."
    with started_lab() as (lab, _), Table("clicks", columns, note) as table:
        lab.python("from benchmarks.live import EXPLORED_TABLES")
        for name in _TABLES:
            if not words or any(word in name for word in words):
                table.add(name, *_row(lab, name))


if __name__ == "__main__":
    main(sys.argv[1:])
