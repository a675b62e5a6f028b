"""Undo and redo for the held-out set, and for settings that a repair or an offer chose."""

from dataclasses import dataclass, replace

from tgp_widgets.widgets.session.held_out import HeldOut
from tgp_widgets.widgets.session.settings import Traits

_DEPTH = 200
_KEPT_ROWS = 100_000_000  # each step keeps a byte for every row


@dataclass(frozen=True, eq=False)
class Step:
    held_out: HeldOut  # of the rows as they were read then
    there: Traits  # to assign on going there
    back: Traits  # and on coming back


def _without_caches(held_out: HeldOut) -> HeldOut:
    return replace(held_out, split=replace(held_out.split))


class History:
    def __init__(self, present: HeldOut) -> None:
        self.present = present
        self.past: list[Step] = []
        self.future: list[Step] = []
        self._depth = min(_DEPTH, _KEPT_ROWS // len(present.rows))

    def commit(self, edited: HeldOut, traits: tuple[Traits, Traits] = ({}, {})) -> None:
        """An edit that fails its check, or changes nothing, is not recorded.

        `traits` changed along with it: before, and after.
        """
        if not any(traits) and edited.is_same_as(self.present):
            return
        if edited.split is not self.present.split:
            edited.check()
        self.past = [*self.past, Step(_without_caches(self.present), *traits)][-self._depth :]
        self.present, self.future = edited, []

    def next_step(self, is_undo: bool) -> Step | None:
        steps = self.past if is_undo else self.future
        return steps[-1] if steps else None

    def go(self, is_undo: bool, held_out: HeldOut) -> None:
        """Takes the next step. `held_out` is that step's, for the rows as they are read then."""
        source, other = (self.past, self.future) if is_undo else (self.future, self.past)
        step = source.pop()
        other.append(Step(_without_caches(self.present), step.back, step.there))
        self.present = held_out
