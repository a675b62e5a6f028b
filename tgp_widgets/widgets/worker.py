"""One background thread, on which the latest request wins."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Request = TypeVar("Request")

_LINGER_SECONDS = 0.5


class Superseded(BaseException):
    """Ends stale work. Not an Exception, so that nothing on the way up takes it for a failure."""


class Worker(Generic[Request]):
    """The thread starts on demand and ends when idle, so a forgotten explorer keeps none."""

    def __init__(self, handle: Callable[[Request], None]) -> None:
        self._handle = handle
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._working = False
        self._closed = False
        self.waiting: Request | None = None

    @property
    def stopping(self) -> bool:
        return self._closed or not threading.main_thread().is_alive()

    def submit(self, request: Request) -> None:
        with self._changed:
            if self._closed:
                return
            self.waiting = request
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="tgp-explorer")
                self._thread.start()
            self._changed.notify_all()

    def _next(self) -> Request | None:
        with self._changed:
            self._working = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self.waiting or self._closed, _LINGER_SECONDS)
            request, self.waiting = self.waiting, None
            if request is None:
                self._thread = None
            self._working = request is not None
            return request

    def _run(self) -> None:
        while (request := self._next()) is not None:
            self._handle(request)

    def wait(self, timeout: float | None = None) -> bool:
        if threading.current_thread() is self._thread:
            return True  # a callback is asking, and would wait for itself
        with self._changed:
            return self._changed.wait_for(lambda: not (self._working or self.waiting), timeout)

    def close(self) -> None:
        with self._changed:
            self._closed, self.waiting, thread = True, None, self._thread
            self._changed.notify_all()
        if thread is not None and thread is not threading.current_thread():
            # A user's model cannot be interrupted; the thread ends when that call returns.
            thread.join(5)
