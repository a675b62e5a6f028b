"""A drag in JupyterLab, beside an empty anywidget and an empty page, and the error of its blends.

Run `python -m benchmarks.latency`. The Dutch boys and the nuclei are included if
TGP_WIDGETS_TEST_DATA names their folder.
"""

import contextlib
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from playwright.sync_api import expect, sync_playwright

from benchmarks import blending
from benchmarks.explored import EXPLORED
from benchmarks.harness import Table
from testbed.browser.lab import CHROMIUM_FLAGS, SLOW_LINK, Lab
from testbed.browser.servers import ROOT, jupyter

_ROUNDS = 40
_ADDED_MS = 150

# As little as a widget can do: a slider's value goes to Python, and is shown when it returns.
EMPTY = '''
import anywidget, traitlets
class Empty(anywidget.AnyWidget):
    _esm = """export default { render({ model, el }) {
        el.innerHTML = '<input type=range step=any aria-label=Empty><output id=echo></output>';
        const [range, output] = el.children;
        range.oninput = () => { model.set("value", range.valueAsNumber); model.save_changes(); };
        model.on("change:echo", () => requestAnimationFrame(() => {
            output.setAttribute("d", output.textContent = model.get("echo"));
        }));
    } }"""
    value, echo = traitlets.Float().tag(sync=True), traitlets.Float().tag(sync=True)
empty = Empty()
empty.observe(lambda change: setattr(empty, "echo", change.new), "value")
empty
'''
_TOOLS = """() => {
    window.sleep = (ms) => new Promise((done) => setTimeout(done, ms));
    window.move = (range, share) => {
        const [low, high] = [Number(range.min || 0), Number(range.max || 100)];
        range.value = low + share * (high - low);
        range.dispatchEvent(new Event("input", { bubbles: true }));
    };
    // A task posted from an animation frame runs once that frame has been painted.
    window.afterPaint = (callback) => {
        const { port1, port2 } = new MessageChannel();
        port1.onmessage = () => callback(performance.now());
        port2.postMessage(0);
    };
    window.onPaint = (shape, callback) => {
        const observer = new MutationObserver(() => afterPaint(callback));
        observer.observe(shape, { attributeFilter: ["d"] });
        return () => observer.disconnect();
    };
}"""
_TRIP = """async ([range, shape, share]) => {
    await sleep(60 + 17 * Math.random());  // out of step with the screen
    const start = performance.now();
    return new Promise((done) => {
        const stop = onPaint(shape, (now) => { stop(); done(now - start); });
        move(range, share);
    });
}"""
_DRAG = """async ([range, shape, from, to]) => {
    let [painted, frames] = [0, 0];
    const stop = shape ? onPaint(shape, () => painted++) : () => {};
    const start = performance.now();
    for (let share = 0; share < 1; share = (performance.now() - start) / 3000) {
        await new Promise(requestAnimationFrame);
        frames++;
        // There and back, so that each move is to a new value.
        if (range) move(range, from + (to - from) * (1 - Math.abs(1 - 2 * (3 * share % 1))));
    }
    stop();
    return (shape ? painted : frames) / 3;
}"""
_FIRST_FRAMES = """async (slider) => {
    const root = slider.closest(".tgp-explorer"), own = slider.closest(".tgp-slider");
    const until = async (test) => { while (!test()) await new Promise(requestAnimationFrame); };
    const menu = root.querySelector("[aria-label=Kernel]");
    menu.value = menu.value === "rbf" ? "matern52" : "rbf";
    menu.dispatchEvent(new Event("change"));
    await until(() => own.dataset.frames === "0" && root.dataset.state === "busy");
    await until(() => root.dataset.state === "idle");
    const start = performance.now();
    await until(() => own.dataset.frames !== "0");
    return performance.now() - start;
}"""


def _open_explorer(lab: Any, name: str) -> tuple[Any, Any]:
    lab.reset()
    lab.run(EMPTY)
    view = lab.explore(f"explorer = tgp.explore(**EXPLORED[{name!r}]())\nexplorer.wait()\nexplorer")
    slider = view.root.locator("[type=range][aria-label^=Lengthscale]:visible").first
    slider.hover()
    return view, slider


def echo_ms(lab: Any, share: float) -> float:
    """Move the empty widget's slider to a share of its range, and return the time to its echo."""
    parts = lab.page.get_by_label("Empty", exact=True), lab.page.locator("#echo")
    return float(lab.page.evaluate(_TRIP, [*(part.element_handle() for part in parts), share]))


def _drag(lab: Any, view: Any, slider: Any, empty_rate: float) -> list[str]:
    """Return the frame rate and the time to paint, without a slow link and with one."""
    low, high, here = (float(slider.evaluate(f"e => e.{n}")) for n in ("min", "max", "value"))
    start = max((here - low) / (high - low) - 0.08, 0)
    curve = view.panel("discrepancy").locator(".tgp-marks .tgp-role-mean")
    ours = [slider.element_handle(), curve.element_handle()]
    slider.dispatch_event("pointerdown")
    cells = []
    for delay in (0, _ADDED_MS):
        lab.page.evaluate(f"window.delay = {delay}")
        echoes = []
        paints = []
        for index in range(_ROUNDS):
            share = start + 0.16 * index / _ROUNDS
            echoes.append(echo_ms(lab, share))
            paints.append(lab.page.evaluate(_TRIP, [*ours, share]))
        rate = lab.page.evaluate(_DRAG, [*ours, start, start + 0.16])
        floor, own = statistics.median(echoes), statistics.median(paints)
        cells += [f"{rate / empty_rate:.2f}", f"{own:.0f} / {floor:.0f} = {own / floor:.2f}"]
    lab.page.evaluate("window.delay = 0")
    return cells


def _first_frames(lab: Any) -> str:
    """After each of several changes of kernel, beside `tgp.fit` with the same two kernels."""
    _, slider = _open_explorer(lab, "growth")
    waits = [lab.page.evaluate(_FIRST_FRAMES, slider.element_handle()) for _ in range(10)]
    lab.python("explorer.close(); given = EXPLORED['growth'](); del given['held_out']")
    timed = "timeit.timeit(lambda: repr(tgp.fit(**given, kernel=kernel)), number=1)"
    fits = lab.python("import timeit", f"[{timed} for kernel in ['rbf', 'matern52'] * 5]")
    wait, fit = statistics.median(waits), 1000 * statistics.median(fits)
    return f"{wait:.0f} ms, against {fit:.0f} ms for a default fit"


@contextlib.contextmanager
def started_lab() -> Iterator[tuple[Any, float]]:
    """With the frames a second of an empty page."""
    expect.set_options(timeout=200_000)
    with (
        tempfile.TemporaryDirectory() as home,
        jupyter(Path(home)) as server,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
        )
        page = browser.new_page()
        page.evaluate(_TOOLS)
        empty_rate = page.evaluate(_DRAG, [None, None, 0, 0])
        page.add_init_script(SLOW_LINK)
        lab = Lab(page, server, "latency")
        page.evaluate(_TOOLS)
        lab.python(
            f"import sys; sys.path.insert(0, {str(ROOT)!r})\n"
            "from benchmarks.explored import EXPLORED"
        )
        yield lab, empty_rate
        lab.shut_down()


def main(words: list[str]) -> None:
    columns = ["Data", "Frames", "Rate", "To paint / echo, ms"]
    columns += ["Rate, slow link", "To paint / echo, slow link"]
    blends = []
    with started_lab() as (lab, empty_rate):
        note = (
            f"An empty page paints {empty_rate:.0f} frames a second. On growth, the first frames "
            f"follow a result by {_first_frames(lab)}."
        )
        with Table("latency", columns, note) as table:
            for name in EXPLORED:
                if words and not any(word in name for word in words):
                    continue
                view, slider = _open_explorer(lab, name)
                frames = view.frames_ahead(lab, slider)
                lab.keep_frames_away()  # or each release would earn more of them
                table.add(name, frames, *_drag(lab, view, slider, empty_rate))
                blends.append([name, frames, *blending.errors(lab, view, slider, name)])
                lab.python("explorer.close(); del busy")
    note = "Errors are in percent: the median, and the worst."
    with Table("blending", ["Data", "Frames", *blending.COLUMNS], note) as table:
        for row in blends:
            table.add(*row)


if __name__ == "__main__":
    main(sys.argv[1:])
