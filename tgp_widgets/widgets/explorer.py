"""The explorer's public members. widgets/live.py has its inside."""

from functools import cached_property
from typing import Any

import pandas as pd

from tgp_widgets._keywords import suggests_keywords
from tgp_widgets._text import count, error_text, suggestion
from tgp_widgets.calibration.check import Calibration
from tgp_widgets.engine.result import Fit
from tgp_widgets.export.files import PathLike, write_atomically
from tgp_widgets.export.page import bundled
from tgp_widgets.widgets import saving, takeaway
from tgp_widgets.widgets.callbacks import Callback, Callbacks
from tgp_widgets.widgets.heap import release_freed_memory
from tgp_widgets.widgets.live import Live
from tgp_widgets.widgets.request import Outcome
from tgp_widgets.widgets.wire import encode

_PATIENCE_SECONDS = 4.0  # for a result that a picture or a download is waiting for


class Explorer(Live):
    """The live dashboard that `tgp.explore` returns. docs/api.md lists its traits."""

    _esm = bundled("explorer.js")
    _css = bundled("explorer.css")

    @cached_property
    def _callbacks(self) -> Callbacks:
        return Callbacks()

    @cached_property
    def _parts(self) -> dict[str, Any]:
        """Of a dashboard."""
        return {}

    @property
    def fit(self) -> Fit:
        """The last finished result, as `tgp.fit` gives it. After a change, `wait()` first."""
        return self._outcome().noted_fit

    @property
    def calibration(self) -> Calibration | None:
        """The check of `fit` on the held-out points, or None if there are none."""
        return self._outcome().calibration

    @property
    def error(self) -> str | None:
        """Why the last update failed, which leaves `fit` out of date; or why a callback did."""
        failure = self._runner.error
        return (self._callbacks.fault or None) if failure is None else error_text(failure)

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

    def absorb(self) -> None:
        """Train on the held-out points too, except those placed by hand. `undo` takes it back."""
        self._edit(self._editor.absorb)

    def undo(self) -> None:
        """Take back the last change to the held-out points, or the last repair."""
        self._step(self._editor.history.undo)

    def redo(self) -> None:
        self._step(self._editor.history.redo)

    def wait(self, timeout: float | None = None) -> None:
        """Return once the results match the controls, or raise the error that prevented it."""
        if self.comm is None:
            raise ValueError("The explorer is closed, so no result will come. Open another.")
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

    def on_result(self, callback: Callback, *, remove: bool = False) -> None:
        """Call `callback(fit, calibration)` now, and in the background after every update.

        One that raises is named on the screen and in `error`, and gives way to the next of the
        same name. With `remove`, it is called no more.
        """
        if remove:
            self._callbacks.remove(callback)
        else:
            self.wait()
            callback(self.fit, self.calibration)
            self._callbacks.add(callback)
        self._publish_fault()

    def to_code(self) -> str:
        """Python that gives the present result with `tgp.fit`."""
        return takeaway.as_code(self._settled())

    def to_html(self, path: PathLike) -> None:
        """Write the present result as one page, which needs no kernel and no network."""
        write_atomically(path, takeaway.as_page(self._settled()))

    def save(self, path: PathLike) -> None:
        """Write the settings and the held-out points as JSON, for `load`."""
        with self._lock:
            shown = self._runner.outcome
            view = self._slice or (shown and encode(shown.request.view))
            saving.write(path, self, self._editor.present, view, self._by_group)

    def load(self, path: PathLike) -> None:
        """Take the settings and held-out points that `save` wrote for the same data."""
        with self._lock:
            saved = saving.read(path, self, self._editor.present)
            self._restore(saved.settings, saved.amplitudes)
            self._editor.history.commit(saved.held_out)
            self._unlike_saved = self._arguments().model if saved.note else None, saved.note
            by_group = self._editor.grouping.is_given if saved.by_group is None else saved.by_group
            self._assign({"_slice": saved.view, "_by_group": by_group})
            self._held_out_changed()

    def close(self) -> None:
        """Stop the background thread and remove every view."""
        if self.comm is not None:
            self._runner.close()
            for part in self._parts.values():
                part.close()
            # Without its cycles it is freed at once, and not at some rare full collection.
            self.unobserve(self._control_changed, self.trait_names(control=True))
            self._msg_callbacks.callbacks.clear()
            for held in (self._parts, self._watchers, self._outputs):
                held.clear()
            self._steps.close()
            self.layout.close()
            release_freed_memory()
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

    def _settled(self) -> Outcome:
        if self.comm is not None or not self._runner.is_current:
            self.wait()
        return self._outcome()

    def _publish(self, name: str, message: Any) -> None:
        super()._publish(name, message)
        if name == "_frame" and not (outcome := self._outcome()).is_preview:
            self._callbacks.call(outcome.noted_fit, outcome.calibration)
            self._publish_fault()

    def _publish_fault(self) -> None:
        if self._callbacks.fault != self._outputs.get("_fault", ""):
            self._publish("_fault", self._callbacks.fault)

    def _at_rest(self) -> Outcome | None:
        """The result for the present controls, unless it failed or takes long."""
        is_current = self._runner.wait(_PATIENCE_SECONDS) and self._runner.error is None
        outcome = self._runner.outcome
        return outcome if is_current and outcome and not outcome.is_preview else None

    def _export(self, form: str, ticket: str) -> None:
        """The ticket tells the view that asked from the others."""
        try:
            if (outcome := self._at_rest()) is None:
                raise ValueError("There is no result for these settings yet.")
            table = self._outputs.get("_comparison")
            self.send({"ticket": ticket, "error": ""}, [takeaway.download(form, outcome, table)])
        except Exception as error:  # no cell would show it
            self.send({"ticket": ticket, "error": error_text(error)})

    def _receive(self, action: Any) -> None:
        if action.get("type") == "export":
            self._export(action["form"], action["ticket"])
        else:
            super()._receive(action)
