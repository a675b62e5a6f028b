"""Keeps results and messages in step with a session, and carries out what a page asks for."""

from collections.abc import Callable, Mapping
from typing import Any

from tgp_widgets._text import error_text
from tgp_widgets.widgets.background.outcome import Outcome
from tgp_widgets.widgets.background.runner import Runner
from tgp_widgets.widgets.control.callbacks import Callbacks
from tgp_widgets.widgets.control.next_steps import NextSteps
from tgp_widgets.widgets.messages.brushing import brushed
from tgp_widgets.widgets.messages.frame import result_messages
from tgp_widgets.widgets.messages.toolbar import added_message, options_message
from tgp_widgets.widgets.messages.wire import encode
from tgp_widgets.widgets.session.request import Request
from tgp_widgets.widgets.session.session import HELD_OUT, Session
from tgp_widgets.widgets.session.split import Split

# These change in the course of the very action that may be refused.
_OF_A_GESTURE = {"dragging", "moving", "zoom"}


class Controller:
    """`outputs` has the last message of each name, and `watchers` are told of every new one."""

    def __init__(self, session: Session) -> None:
        self.session, self.callbacks = session, Callbacks()
        self.outputs: dict[str, Any] = {}
        self.watchers: list[Callable[[str], None]] = []
        self.runner = Runner(session.request(), self._publish, result_messages)
        self.steps = NextSteps(session, self.runner, self._publish, self._publish_options)
        self.is_closed = False
        self._sent_split: Split | None = None
        self._edits, self._refusal = 0, ""
        self._publish_options()

    def start(self) -> None:
        """Once the watchers are ready."""
        self.session.listeners.insert(0, self._follow)
        self._follow({HELD_OUT})

    def close(self) -> None:
        """Without its cycles it is freed at once, and not at some rare full collection."""
        self.is_closed = True
        self.runner.close()
        self.steps.close()
        for held in (self.session.listeners, self.watchers, self.outputs):
            held.clear()
        self.session.look(overlay=None)

    def _publish(self, name: str, message: Any) -> None:
        self.outputs[name] = message
        for watcher in self.watchers:
            watcher(name)
        if name == "_frame" and not (outcome := self.outcome()).is_preview:
            self.callbacks.call(outcome.fit, outcome.calibration)
            self.publish_fault()

    def publish_fault(self) -> None:
        if self.callbacks.fault != self.outputs.get("_fault", ""):
            self._publish("_fault", self.callbacks.fault)

    def _publish_options(self, request: Request | None = None) -> None:
        options = options_message(self.session) | self.steps.options(
            request or self.session.request()
        )
        if options != self.outputs.get("_options"):
            self._publish("_options", options)

    def _publish_added(self, refusal: str = "") -> None:
        self._edits, self._refusal = self._edits + 1, refusal
        self._publish("_added", added_message(self.session.editor, refusal, self._edits))

    def _follow(self, changed: set[str]) -> None:
        if (split := self.session.held_out.split) is not self._sent_split:
            self._sent_split = split
            self._publish("_rows", encode(split.layers))
        self._publish_options(request := self.session.request())
        self.runner.submit(request)  # first, or the page would look idle for a moment
        if HELD_OUT in changed or (self._refusal and changed - _OF_A_GESTURE):
            self._publish_added()

    def receive(self, action: Mapping[str, Any]) -> None:
        """js/src/protocol.ts lists the actions. One that is refused gets its reason in reply."""
        with self.session.lock:
            try:
                self._act(action)
            except (ValueError, TypeError) as error:
                self._publish_added(error_text(error))

    def _act(self, action: Mapping[str, Any]) -> None:
        session, kind = self.session, action.get("type")
        if kind in ("undo", "redo"):
            (session.undo if kind == "undo" else session.redo)()
        elif kind == "kernel":
            session.assign(kernel=action["expression"])
            self._publish_added()
        elif kind == "dismiss" or self.steps.take(action):
            self._publish_added()
        else:
            if "box" in action and (shown := self.runner.outcome):
                action = {**action, **brushed(action["box"], session.held_out, shown)}
            session.edit(lambda editor: editor.apply(action))

    def wait(self, timeout: float | None = None) -> None:
        if self.is_closed:
            raise ValueError("The explorer is closed, so no result will come. Open another.")
        # A page that was closed in the middle of a drag never sent the release.
        if self.session.view.dragging or self.session.view.moving is not None:
            self.session.look(dragging=False, moving=None)
        if not self.runner.wait(timeout):
            raise TimeoutError(f"The explorer was still working after {timeout} s.")
        if self.runner.error is not None:
            raise self.runner.error

    def outcome(self) -> Outcome:
        """The last one, which may be out of date."""
        if self.runner.outcome is None:
            self.wait()
        if self.runner.outcome is None:
            raise ValueError("The explorer was closed before its first result.")
        return self.runner.outcome

    def settled(self) -> Outcome:
        """The one for the present settings, however long it takes."""
        if not (self.is_closed and self.runner.is_current):
            self.wait()
        return self.outcome()

    def at_rest(self, patience: float) -> Outcome | None:
        """The same, unless it failed or takes longer than these seconds."""
        is_current = self.runner.wait(patience) and self.runner.error is None
        outcome = self.runner.outcome
        return outcome if is_current and outcome and not outcome.is_preview else None
