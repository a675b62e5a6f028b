"""The explorer: one anywidget, joining the controls, the held-out set and the background work."""

import threading
from collections.abc import Callable
from typing import Any

import anywidget
import pandas as pd
import traitlets

from tgp_widgets._keywords import suggests_keywords
from tgp_widgets._text import count, error_text, suggestion
from tgp_widgets.calibration.check import Calibration
from tgp_widgets.calibration.whitening import BASES
from tgp_widgets.engine.arguments import Arguments
from tgp_widgets.engine.corrections import CORRECTIONS
from tgp_widgets.engine.likelihoods import LIKELIHOODS
from tgp_widgets.engine.result import Fit
from tgp_widgets.export.files import PathLike, write_atomically
from tgp_widgets.export.page import STATIC
from tgp_widgets.widgets import saving, takeaway
from tgp_widgets.widgets.controls import HELP
from tgp_widgets.widgets.editor import Editor
from tgp_widgets.widgets.frame import encode
from tgp_widgets.widgets.runner import Runner
from tgp_widgets.widgets.settings import MAX_DRAWS, Settings
from tgp_widgets.widgets.workbench import Outcome, Request

_PATIENCE_SECONDS = 4.0  # for a result that a picture or a download is waiting for


def _output(name: str) -> traitlets.Any:
    """Sent with send_state and never assigned: traitlets' notifications are not thread-safe."""
    return traitlets.Any(read_only=True).tag(
        sync=True, to_json=lambda _, explorer: explorer._outputs.get(name)
    )


class Explorer(Settings, anywidget.AnyWidget):
    """The live dashboard that `tgp.explore` returns. docs/api.md lists its traits."""

    _esm = STATIC / "explorer.js"
    _css = STATIC / "explorer.css"

    # Traits, because the browser drops stale values of a trait but queues every message.
    _dragging = traitlets.Bool(False).tag(sync=True, control=True)
    _moving = traitlets.Any(None).tag(sync=True, control=True)

    _options = _output("_options")
    _rows = _output("_rows")
    _added = _output("_added")
    _frame = _output("_frame")
    _status = _output("_status")

    def __init__(
        self, arguments: Arguments, held_out: Any, split_by: Any, truth: Callable[..., Any] | None
    ) -> None:
        self._outputs: dict[str, Any] = {}
        self._watchers: list[Callable[[str], None]] = []
        self._parts: dict[str, Any] = {}  # of a dashboard
        # Messages from the browser may arrive on another thread than the user's cells.
        self._lock = threading.RLock()
        self._editor = Editor(arguments, held_out, split_by, truth)
        self._adopt(arguments, self._editor.rows)
        self._runner = Runner(self._request(), self._publish)
        self._sent_mask: Any = None
        self._edits = 0
        self._publish_options()
        super().__init__()
        self.observe(self._control_changed, self.trait_names(control=True))
        self.on_msg(lambda _, action, __: self._receive(action))
        self._held_out_changed()

    @property
    def fit(self) -> Fit:
        """The last finished result, as `tgp.fit` gives it. After a change, `wait()` first."""
        return self._outcome().fit

    @property
    def calibration(self) -> Calibration | None:
        """The check of `fit` on the held-out points, or None if there are none."""
        return self._outcome().calibration

    @property
    def error(self) -> str | None:
        """Why the last update failed, if it did. `fit` is then out of date."""
        return None if self._runner.error is None else error_text(self._runner.error)

    @property
    def held_out(self) -> pd.DataFrame:
        """The held-out points. Assign a fraction, a mask, a table or None to replace them."""
        return self._editor.table()

    @held_out.setter
    def held_out(self, held_out: Any) -> None:
        self._edit(lambda: self._editor.replace_all(held_out))

    @suggests_keywords
    def add_held_out(
        self,
        data: Any = None,
        *,
        x: Any = None,
        y: Any = None,
        noise_sd: Any = None,
        trials: Any = None,
        exposure: Any = None,
    ) -> None:
        """Add points to check against: a table with the training columns, or x= and y=."""
        per_row = {"noise_sd": noise_sd, "trials": trials, "exposure": exposure}
        self._edit(lambda: self._editor.add(data, x=x, y=y, **per_row))

    def undo(self) -> None:
        """Take back the last change to the held-out points."""
        self._edit(self._editor.history.undo)

    def redo(self) -> None:
        self._edit(self._editor.history.redo)

    def wait(self, timeout: float | None = None) -> None:
        """Return once the results match the controls, or raise the error that prevented it."""
        # A page that was closed in the middle of a drag never sent the release.
        self._dragging, self._moving = False, None
        if not self._runner.wait(timeout):
            raise TimeoutError(f"The explorer was still working after {timeout} s.")
        if self._runner.error is not None:
            raise self._runner.error

    def figure(self, name: str) -> Any:
        """A panel as a live bqplot Figure: "fit", "discrepancy", "chi2", "residuals", "beta"."""
        from tgp_widgets.widgets.dashboard.figure import LiveFigure, panel_name

        name = panel_name(self, name)
        if name not in self._parts:
            self._parts[name] = LiveFigure(self, name).figure
        return self._parts[name]

    def controls(self) -> Any:
        """A box of ipywidgets that are linked to the traits. `box["kernel"]` is one of them."""
        from tgp_widgets.widgets.dashboard.controls import Controls

        if "controls" not in self._parts:
            self._parts["controls"] = Controls(self)
        return self._parts["controls"]

    def on_result(self, callback: Callable[[Fit, Calibration | None], object]) -> None:
        """Call `callback(fit, calibration)` now, and in the background after every update."""

        def watch(changed: str) -> None:
            if changed == "_frame" and not (outcome := self._outcome()).fit._is_preview:
                callback(outcome.fit, outcome.calibration)

        self.wait()
        watch("_frame")
        self._watchers.append(watch)

    def to_code(self) -> str:
        """Python that gives the present result with `tgp.fit`."""
        self.wait()
        return takeaway.as_code(self._outcome())

    def to_html(self, path: PathLike) -> None:
        """Write the present result as one page, which needs no kernel and no network."""
        self.wait()
        write_atomically(path, takeaway.as_page(self._outcome()))

    def save(self, path: PathLike) -> None:
        """Write the settings and the held-out points as JSON, for `load`."""
        with self._lock:
            saving.write(path, self, self._editor.present)

    def load(self, path: PathLike) -> None:
        """Take the settings and held-out points that `save` wrote for the same data."""
        with self._lock:
            saved = saving.read(path, self, self._editor.present)
            self._restore(saved.settings, saved.amplitudes)
            self._editor.history.commit(saved.held_out)
            self._control_changed(None)
            self._held_out_changed()

    def close(self) -> None:
        """Stop the background thread and remove every view."""
        if hasattr(self, "_runner"):
            self._runner.close()
            for part in self._parts.values():
                part.close()
        super().close()

    def __repr__(self) -> str:
        rows, held_out = self._editor.rows, len(self._editor.present)
        return (
            f"Explorer of {rows.y_name} against {rows.axis.name}: {count(len(rows), 'row')}, "
            f"{count(held_out, 'held-out point')}"
        )

    def _repr_mimebundle_(self, **options: Any) -> Any:
        bundle = super()._repr_mimebundle_(**options)
        if bundle is not None and (outcome := self._at_rest()) is not None:
            bundle[0].update(takeaway.still(outcome))
        return bundle

    def _at_rest(self) -> Outcome | None:
        """The result for the present controls, unless it failed or takes long."""
        is_current = self._runner.wait(_PATIENCE_SECONDS) and self._runner.error is None
        outcome = self._runner.outcome
        return outcome if is_current and outcome and not outcome.fit._is_preview else None

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and not hasattr(type(self), name):
            controls = [n for n in self.trait_names(control=True) if not n.startswith("_")]
            raise AttributeError(f"The explorer has no {name!r}. {suggestion(name, controls)}")
        super().__setattr__(name, value)

    def _outcome(self) -> Outcome:
        if self._runner.outcome is None:
            self.wait()
        if self._runner.outcome is None:
            raise ValueError("The explorer was closed before its first result.")
        return self._runner.outcome

    def _request(self) -> Request:
        held_out = self._editor.present
        if self._moving is not None:
            held_out = self._editor.moved(*self._moving)
        return Request(
            arguments=self._arguments(),
            training=self._editor.training_rows(held_out),
            held_out=held_out,
            extent=self._editor.extent(),
            limits=self.limits,
            basis=self.basis,
            draws=self.draws,
            dragging=self._dragging,
        )

    def _publish(self, name: str, message: Any) -> None:
        self._outputs[name] = message
        if self.comm is not None:
            self.send_state(name)
        for watcher in self._watchers:
            watcher(name)

    def _publish_options(self) -> None:
        for name, menu in self._menus.items():
            menu.name_of(getattr(self, name))
        menus = {name: list(menu.options) for name, menu in self._menus.items()}
        fixed = {"correction": CORRECTIONS, "basis": BASES, "likelihood": LIKELIHOODS}
        options = {
            "menus": menus | {name: list(names) for name, names in fixed.items()},
            "unsuited": self._unsuited,
            "help": HELP,
            "max_draws": MAX_DRAWS,
            **self._editor.options(),
        }
        if options != self._outputs.get("_options"):
            self._publish("_options", options)

    def _control_changed(self, _: Any) -> None:
        with self._lock:
            if self._restoring:
                return
            if not self._unsuited.get(self.likelihood):
                self._editor.likelihood = LIKELIHOODS[self.likelihood]
            self._publish_options()
            self._runner.submit(self._request())

    def _edit(self, edit: Callable[[], None]) -> None:
        with self._lock:
            edit()
            self._held_out_changed()

    def _held_out_changed(self) -> None:
        present = self._editor.present
        if present.mask is not self._sent_mask:
            self._sent_mask = present.mask
            self._publish("_rows", encode(present.row_layers()))
        self._publish_added()
        self._runner.submit(self._request())

    def _publish_added(self, refusal: str = "") -> None:
        history = self._editor.history
        self._edits += 1
        added = {
            "layers": history.present.added_layers(),
            "size": len(history.present),
            "can_undo": bool(history.past),
            "can_redo": bool(history.future),
            "refusal": refusal,
            "edits": self._edits,  # so that a repeated refusal is still an answer
        }
        self._publish("_added", encode(added))

    def _export(self, form: str, ticket: str) -> None:
        """The ticket tells the view that asked from the others."""
        try:
            if (outcome := self._at_rest()) is None:
                raise ValueError("There is no result for these settings yet.")
            self.send({"ticket": ticket, "error": ""}, [takeaway.DOWNLOADS[form](outcome)])
        except Exception as error:  # no cell would show it
            self.send({"ticket": ticket, "error": error_text(error)})

    def _receive(self, action: Any) -> None:
        try:
            if action.get("type") == "export":
                self._export(action["form"], action["ticket"])
            elif action.get("type") == "kernel":
                self.kernel = action["expression"]
                self._publish_added()
            else:
                self._edit(lambda: self._editor.apply(action))
        except (ValueError, TypeError) as error:
            self._publish_added(error_text(error))
