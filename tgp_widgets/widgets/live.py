"""The explorer's inside: it joins the controls, the held-out set, the threads and the page."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import anywidget
import numpy as np
import traitlets

from tgp_widgets._text import error_text
from tgp_widgets.engine.arguments import Arguments
from tgp_widgets.engine.likelihoods import LIKELIHOODS
from tgp_widgets.widgets.brushing import brushed
from tgp_widgets.widgets.controls import FIXED_MENUS, HELP, noise_can_vary
from tgp_widgets.widgets.editor import Editor
from tgp_widgets.widgets.inputs import read_view
from tgp_widgets.widgets.next_steps import NextSteps
from tgp_widgets.widgets.request import Request
from tgp_widgets.widgets.runner import Runner
from tgp_widgets.widgets.settings import MAX_DRAWS, Settings
from tgp_widgets.widgets.wire import encode

# These change in the course of the very action that may be refused.
_OF_A_GESTURE = ("_dragging", "_moving", "_zoom")


def _output(name: str) -> traitlets.Any:
    """Sent with send_state and never assigned: traitlets' notifications are not thread-safe."""
    return traitlets.Any(read_only=True).tag(
        sync=True, to_json=lambda _, explorer: explorer._outputs.get(name)
    )


class Live(Settings, anywidget.AnyWidget):
    # Traits, because the browser drops stale values of a trait but queues every message.
    _dragging = traitlets.Bool(False).tag(sync=True, control=True)
    _moving = traitlets.Any(None).tag(sync=True, control=True)
    _tab = traitlets.Unicode("checks").tag(sync=True, control=True)
    _slice = traitlets.Any(None).tag(sync=True, control=True)
    _zoom = traitlets.Any(None).tag(sync=True, control=True)
    _by_group = traitlets.Bool(False).tag(sync=True, control=True)

    _options = _output("_options")
    _rows = _output("_rows")
    _added = _output("_added")
    _points = _output("_points")
    _frame = _output("_frame")
    _status = _output("_status")
    _job = _output("_job")
    _fault = _output("_fault")  # of a callback
    _comparison = _output("_comparison")

    def __init__(
        self,
        arguments: Arguments,
        held_out: Any,
        split_by: Any,
        truth: Callable[..., Any] | None,
        by_group: bool | None = None,
    ) -> None:
        self._outputs: dict[str, Any] = {}
        self._watchers: list[Callable[[str], None]] = []
        # Messages from the browser may arrive on another thread than the user's cells.
        self._lock = threading.RLock()
        self._editor = Editor(arguments, held_out, split_by, truth, by_group)
        self._by_group = self._editor.by_group
        # A loaded model that is not the one that was saved, and a note on that.
        self._unlike_saved: tuple[Any, str] = None, ""
        self._refusal = ""
        self._adopt(arguments, self._editor.rows)
        self._steps = NextSteps(self)
        self._runner = Runner(first := self._request(), self._publish)
        self._sent_split: Any = None
        self._edits = 0
        self._publish_options(first)
        super().__init__()
        self.observe(self._control_changed, self.trait_names(control=True))
        self.on_msg(lambda _, action, __: self._receive(action))
        self._held_out_changed()

    def _request(self) -> Request:
        held_out = self._editor.present
        if self._moving is not None:
            held_out = self._editor.moved(*self._moving)
        arguments, (model, note) = self._arguments(), self._unlike_saved
        return Request(
            arguments=arguments,
            held_out=held_out,
            extent=self._editor.extent(),
            limits=self.limits,
            basis=self.basis,
            draws=self.draws,
            dragging=self._dragging or self._moving is not None,
            view=read_view(self._slice, len(held_out.rows.axis.inputs)),
            zoom=self._zoom and (float(self._zoom[0]), float(self._zoom[1])),
            tab=self._tab,
            overlay=self._steps.overlay,
            model_name=self._menus["model"].name_of(self.model),
            problem_names=self._editor.grouping.names,
            fit_caveats=self._editor.fit_caveats() + (note,) * (model is arguments.model),
            check_caveats=self._editor.check_caveats(self._menus["kernel"].name_of(self.kernel)),
        )

    def _publish(self, name: str, message: Any) -> None:
        self._outputs[name] = message
        if self.comm is not None:
            self.send_state(name)
        for watcher in self._watchers:
            watcher(name)

    def _publish_options(self, request: Request) -> None:
        for name, menu in self._menus.items():
            menu.name_of(getattr(self, name))
        menus = {name: menu.options for name, menu in self._menus.items()}
        options = {
            "menus": {name: list(names) for name, names in (menus | FIXED_MENUS).items()},
            "unsuited": self._unsuited,
            "noise_can_vary": noise_can_vary(self.likelihood, self._editor.rows),
            "help": HELP,
            "max_draws": MAX_DRAWS,
            **self._editor.options(),
            **self._steps.options(request),
        }
        if options != self._outputs.get("_options"):
            self._publish("_options", options)

    def _assign(self, values: Mapping[str, Any]) -> None:
        """Several traits, with one update for them all."""
        with self._lock:
            self._restoring = True
            try:
                for name, value in values.items():
                    setattr(self, name, value)
            finally:
                self._restoring = False
            self._control_changed(None)

    def _control_changed(self, change: Any) -> None:
        with self._lock:
            if self._restoring:
                return
            if not self._unsuited.get(self.likelihood):
                self._editor.likelihood = LIKELIHOODS[self.likelihood]
            self._editor.by_group = self._by_group
            self._publish_options(request := self._request())
            self._runner.submit(request)
            if self._refusal and change is not None and change.name not in _OF_A_GESTURE:
                self._publish_added()

    def _edit(self, edit: Callable[[], None]) -> None:
        with self._lock:
            edit()
            self._held_out_changed()

    def _step(self, go: Callable[[], Mapping[str, Any]]) -> None:
        """Through the history."""
        self._edit(lambda: self._assign(go()))

    def _held_out_changed(self) -> None:
        if (split := self._editor.present.split) is not self._sent_split:
            self._sent_split = split
            self._publish("_rows", encode(split.layers))
        self._control_changed(None)  # first, or the page would look idle for a moment
        self._publish_added()

    def _publish_added(self, refusal: str = "") -> None:
        history, present = self._editor.history, self._editor.present
        self._edits, self._refusal = self._edits + 1, refusal
        added = {
            "layers": present.added_layers(),
            "size": len(present),
            "measured": len(present) - int(np.sum(present.origins == "hand")),
            "is_sample": any(part.is_sample for part in (*present.split.drawn, *present.drawn)),
            "can_undo": bool(history.past),
            "can_redo": bool(history.future),
            "refusal": refusal,
            "remark": self._editor.remark(),
            "edits": self._edits,  # so that a repeated refusal is still an answer
        }
        self._publish("_added", encode(added))

    def _receive(self, action: Any) -> None:
        with self._lock:
            try:
                self._act(action)
            except (ValueError, TypeError) as error:
                self._publish_added(error_text(error))

    def _act(self, action: Any) -> None:
        if action.get("type") == "kernel":
            self.kernel = action["expression"]
        elif action.get("type") in ("undo", "redo"):
            self._step(getattr(self._editor.history, action["type"]))
            return
        elif action.get("type") != "dismiss" and not self._steps.take(action):
            if "box" in action and (shown := self._runner.outcome):
                action = action | brushed(action["box"], self._editor.present, shown)
            self._edit(lambda: self._editor.apply(action))
            return
        self._publish_added()
