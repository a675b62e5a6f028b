"""Runs requests in the background, and reports results, progress and errors as they come."""

import threading
import time
from collections.abc import Callable
from typing import Any

from tgp_widgets._text import error_text
from tgp_widgets.engine.ranges import NeedsLimits
from tgp_widgets.engine.search import Progress
from tgp_widgets.widgets.frame import frame
from tgp_widgets.widgets.workbench import Outcome, Request, Workbench
from tgp_widgets.widgets.worker import Worker

_PROGRESS_SECONDS = 0.25


class _Superseded(BaseException):
    """Not an Exception, so that nothing on the way up mistakes it for a failure."""


class Runner:
    def __init__(self, first: Request, publish: Callable[[str, Any], None]) -> None:
        self._publish = publish
        self._bench = Workbench()
        # Bad arguments raise in the cell that gave them.
        self._bench.entry(first).problem.read_pins(first.arguments)
        self._worker: Worker[Request] = Worker(self._handle)
        self._lock = threading.Lock()
        self._latest = first
        self._status: dict[str, Any] = {}
        self.outcome: Outcome | None = None
        self.error: BaseException | None = None

    def submit(self, request: Request) -> None:
        with self._lock:
            self._latest = request
            self._report(task="Updating")
            self._worker.submit(request)

    def wait(self, timeout: float | None = None) -> bool:
        return self._worker.wait(timeout)

    def close(self) -> None:
        self._worker.close()

    def _report(self, task: str = "", progress: float | None = None) -> None:
        status = {
            "task": task,
            "progress": progress,
            "error": "" if self.error is None else error_text(self.error),
            "needs_limits": isinstance(self.error, NeedsLimits),
        }
        if status != self._status:
            self._status = status
            self._publish("_status", status)

    def _progress(self, request: Request, task: str) -> Progress:
        reported = time.monotonic()

        def progress(fraction: float) -> None:
            nonlocal reported
            newer = self._worker.waiting
            # A drag needs one finished search to start from, so it does not cancel the first.
            needed = (
                newer is not None
                and newer.dragging
                and newer.family == request.family
                and not self._bench.can_follow_a_drag(newer)
            )
            if self._worker.stopping or (newer is not None and not needed):
                raise _Superseded
            if time.monotonic() - reported > _PROGRESS_SECONDS:
                reported = time.monotonic()
                with self._lock:
                    self._report(task, fraction)

        return progress

    def _handle(self, request: Request) -> None:
        try:
            for outcome in self._bench.outcomes(
                request, lambda task: self._progress(request, task)
            ):
                message = frame(outcome)
                self.outcome, self.error = outcome, None
                self._publish("_frame", message)
        except _Superseded:
            return
        except BaseException as error:  # nothing above this thread would show it
            self.error = error
        with self._lock:
            self._report(task="" if request is self._latest else "Updating")
