"""From a slider's move to the painted frame in JupyterLab, beside an empty anywidget.

Run `python -m benchmarks.latency`. The Dutch boys and the nuclei are included if
TGP_WIDGETS_TEST_DATA names their folder.
"""

import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from playwright.sync_api import sync_playwright

from tests.browser.lab import CHROMIUM_FLAGS, Lab
from tests.browser.servers import ROOT, jupyter

TARGET = 1.5
_ROUNDS = 40

# As little as a widget can do: a slider's value goes to Python, and is shown when it returns.
_EMPTY = '''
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
    window.onPaint = (shape, callback) => {
        const observer = new MutationObserver(() => {
            const { port1, port2 } = new MessageChannel();
            port1.onmessage = () => callback(performance.now());
            port2.postMessage(0);
        });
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
_DRAG = """async ([range, shape]) => {
    const frames = [], stop = onPaint(shape, (now) => frames.push(now));
    const start = performance.now();
    let last = start;
    while (last - start < 3000) {
        await new Promise(requestAnimationFrame);
        last = performance.now();
        move(range, 0.5 + 0.15 * (last - start) / 3000);
    }
    do await sleep(1000); while (performance.now() - frames.at(-1) < 2000);
    stop();
    return [frames.filter((time) => time < last).length / 3, Math.max(frames.at(-1) - last, 0)];
}"""

_BOYS = "pd.read_csv(DATA + '/dutch_boys.csv'), x='age', y='height', model=tgp.models.jpps"
_LARGE = "workloads.rows(1_000_000), x='x', y='y', model=workloads.model"
SHIPPED = {
    "growth": "tgp.datasets.growth(), x='age', y='height', model=tgp.models.logistic, held_out=0.2",
    "1,000,000 rows, 80 held out": f"{_LARGE}, held_out=workloads.rows(80, 1)",
    "1,000,000 rows, 200,000 held out": f"{_LARGE}, held_out=0.2",
}
EXTERNAL = {
    "Dutch boys, identity": f"{_BOYS}, held_out=0.2",
    "Dutch boys, exp": f"{_BOYS}, held_out=0.2, transform='exp'",
    "nuclei, with the map": "pd.read_csv(DATA + '/nuclei.csv'), x=['N', 'Z'], y='binding_MeV', "
    "model=MASS_FORMULA, held_out=0.1",
}


def measure(lab: Any, arguments: str) -> str:
    lab.reset()
    lab.run(_EMPTY)
    view = lab.explore(f"explorer = tgp.explore({arguments})\nexplorer.wait()\nexplorer")
    slider = view.root.locator("[type=range][aria-label^=Lengthscale]:visible").first
    curve = view.panel("discrepancy").locator(".tgp-marks .tgp-role-mean")
    ours = [slider.element_handle(), curve.element_handle()]
    empty = [lab.page.get_by_label("Empty", exact=True), lab.page.locator("#echo")]
    empty = [each.element_handle() for each in empty]
    slider.dispatch_event("pointerdown")
    times: list[list[float]] = [[], []]
    for index in range(_ROUNDS):
        for found, parts in zip(times, (empty, ours), strict=True):
            found.append(lab.page.evaluate(_TRIP, [*parts, 0.45 + 0.2 * index / _ROUNDS]))
    rate, lag = lab.page.evaluate(_DRAG, ours)
    lab.python("explorer.close()")
    floor, own = map(statistics.median, times)
    return f"{floor:.0f} | {own:.0f} | {own / floor:.2f} | {rate:.0f} | {lag:.0f}"


def main(wanted: list[str]) -> None:
    folder = os.environ.get("TGP_WIDGETS_TEST_DATA")
    cases = SHIPPED | (EXTERNAL if folder else {})
    with (
        tempfile.TemporaryDirectory() as home,
        jupyter(Path(home)) as server,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
        )
        lab = Lab(browser.new_page(), server, "latency")
        lab.page.evaluate(_TOOLS)
        lab.python(
            f"import sys; sys.path.insert(0, {str(ROOT)!r}); DATA = {folder!r}\n"
            "from benchmarks import workloads; from tests.nuclei import MASS_FORMULA"
        )
        print(f"Medians of {_ROUNDS} moves. The target is a ratio of {TARGET}.\n")
        print("| Data | Empty, ms | Explorer, ms | Ratio | Frames a second | Lag after 3 s, ms |")
        print("|---|---|---|---|---|---|")
        for name, arguments in cases.items():
            if not wanted or any(word in name for word in wanted):
                print(f"| {name} | {measure(lab, arguments)} |", flush=True)
        lab.shut_down()


if __name__ == "__main__":
    main(sys.argv[1:])
