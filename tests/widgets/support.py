"""What the tests of the explorer share."""

import threading

from tests.support import line


def assert_same(explorer, fit):
    explorer.wait(60)
    for name in ("delta", "u_delta", "log_evidence", "lengthscale", "amplitude"):
        assert getattr(explorer.fit, name) == getattr(fit, name), name
    # Only the explorer goes on to find the best fit, and to say how far the pins fall short.
    assert tuple(n for n in explorer.fit.notes if "below the best evidence" not in n) == fit.notes


class Gate:
    """A model that can be held up, or made to fail, off the main thread."""

    def __init__(self):
        self.open, self.reached, self.fails = threading.Event(), threading.Event(), False
        self.open.set()

    def __call__(self, x):
        if threading.current_thread() is not threading.main_thread():
            self.reached.set()
            assert self.open.wait(60)
        if self.fails:
            raise OSError("the simulator is down")
        return line(x)
