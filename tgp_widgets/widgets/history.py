"""Undo and redo for the held-out set."""

from dataclasses import replace

from tgp_widgets.widgets.held_out import HeldOut

_DEPTH = 200
_KEPT_ROWS = 100_000_000  # each step keeps a byte for every row


def _without_caches(held_out: HeldOut) -> HeldOut:
    return replace(held_out, split=replace(held_out.split))


class History:
    def __init__(self, present: HeldOut) -> None:
        self.present = present
        self.past: list[HeldOut] = []
        self.future: list[HeldOut] = []
        self._depth = min(_DEPTH, _KEPT_ROWS // len(present.rows))

    def commit(self, edited: HeldOut) -> None:
        """An edit that fails its check changes nothing."""
        if edited.split is not self.present.split:
            edited.check()
        self.past = [*self.past, _without_caches(self.present)][-self._depth :]
        self.present, self.future = edited, []

    def undo(self) -> None:
        if self.past:
            self.future.append(_without_caches(self.present))
            self.present = self.past.pop()

    def redo(self) -> None:
        if self.future:
            self.past.append(_without_caches(self.present))
            self.present = self.future.pop()
