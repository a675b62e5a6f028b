"""Undo and redo for the held-out set, and for a repair of the kernel."""

from dataclasses import dataclass, replace

from tgp_widgets.widgets.session.held_out import HeldOut
from tgp_widgets.widgets.session.settings import Traits

_DEPTH = 200
_KEPT_ROWS = 100_000_000  # each step keeps a byte for every row


@dataclass(frozen=True, eq=False)
class _Step:
    held_out: HeldOut
    there: Traits  # to assign on going there
    back: Traits  # and on coming back


def _without_caches(held_out: HeldOut) -> HeldOut:
    return replace(held_out, split=replace(held_out.split))


class History:
    def __init__(self, present: HeldOut) -> None:
        self.present = present
        self.past: list[_Step] = []
        self.future: list[_Step] = []
        self._depth = min(_DEPTH, _KEPT_ROWS // len(present.rows))

    def commit(self, edited: HeldOut, traits: tuple[Traits, Traits] = ({}, {})) -> None:
        """An edit that fails its check, or changes nothing, is not recorded.

        `traits` changed along with it: before, and after.
        """
        if edited.is_same_as(self.present):
            return
        if edited.split is not self.present.split:
            edited.check()
        self.past = [*self.past, _Step(_without_caches(self.present), *traits)][-self._depth :]
        self.present, self.future = edited, []

    def _go(self, source: list[_Step], other: list[_Step]) -> Traits:
        if not source:
            return {}
        step = source.pop()
        other.append(_Step(_without_caches(self.present), step.back, step.there))
        self.present = step.held_out
        return step.there

    def undo(self) -> Traits:
        return self._go(self.past, self.future)

    def redo(self) -> Traits:
        return self._go(self.future, self.past)
