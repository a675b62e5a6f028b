"""The held-out set as an immutable value, and the edits that make a new one."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tgp_widgets._text import count
from tgp_widgets._types import Indices, Mask
from tgp_widgets.data.observations import Observations, check_trainable
from tgp_widgets.export.code import columns_of
from tgp_widgets.panels.description import Layer
from tgp_widgets.panels.observations import point_layer

ORIGINS = {"added": "held-out", "simulated": "simulated", "hand": "hand"}  # and their roles


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Some of the user's rows, and points added to them; `added.positions` identifies those."""

    rows: Observations
    mask: Mask
    added: Observations
    origins: NDArray[Any]
    next_id: int = 0

    @classmethod
    def empty(cls, rows: Observations) -> Self:
        none = np.zeros(len(rows), dtype=bool)
        return cls(rows, none, replace(rows.take(none), notes=()), np.array([], dtype=object))

    def __len__(self) -> int:
        return int(self.mask.sum()) + len(self.added)

    def check(self) -> Self:
        try:
            check_trainable(self.rows.take(~self.mask))
        except ValueError as error:
            prefix = "That would leave too little to train on. " if self.mask.any() else ""
            raise ValueError(f"{prefix}{error}") from None
        return self

    def with_mask(self, mask: Mask) -> Self:
        return replace(self, mask=mask)

    def toggle(self, chosen: Mask) -> Self:
        """Hold the chosen rows out, or give them back if they all are already."""
        return self.with_mask(
            self.mask & ~chosen if self.mask[chosen].all() else self.mask | chosen
        )

    def add(self, points: Observations, origin: str) -> Self:
        ids = self.next_id + np.arange(len(points))
        return replace(
            self,
            added=self.added.joined(replace(points, positions=ids)),
            origins=np.append(self.origins, [origin] * len(points)),
            next_id=self.next_id + len(points),
        )

    def move(self, point_id: int, x: float, y: float) -> Self:
        """A point that has been moved is no longer a measurement."""
        moved = self.added.positions == point_id
        added = replace(
            self.added, x=np.where(moved, x, self.added.x), y=np.where(moved, y, self.added.y)
        )
        return replace(self, added=added, origins=np.where(moved, "hand", self.origins))

    def remove(self, point_ids: Indices) -> Self:
        kept = ~np.isin(self.added.positions, point_ids)
        return replace(self, added=self.added.take(kept), origins=self.origins[kept])

    def cleared(self) -> Self:
        return replace(self.empty(self.rows), next_id=self.next_id)

    def observations(self) -> Observations:
        by_hand = int(np.sum(self.origins == "hand"))
        notes = [
            f"The held-out set has {count(by_hand, 'point')} placed by hand, so the check is a "
            "what-if and not evidence."
        ]
        points = self.rows.take(self.mask).joined(self.added)
        return replace(points, notes=(*self.added.notes, *(notes if by_hand else ())))

    def table(self, names: dict[str, Any]) -> pd.DataFrame:
        points = self.observations()
        table = pd.DataFrame(columns_of(points, names))
        origins = ["data"] * int(self.mask.sum()) + list(self.origins)
        table["origin_" if "origin" in table else "origin"] = pd.array(origins, dtype="string")
        return table

    def row_layers(self) -> list[Layer]:
        """A component's rows have no one x to be drawn at; the rates panel shows them."""
        if self.rows.component:
            return []
        return [
            point_layer(self.rows.take(rows), role, np.flatnonzero(rows).astype(np.float64))
            for role, rows in (("training", ~self.mask), ("held-out", self.mask))
        ]

    def added_layers(self) -> list[Layer]:
        if self.rows.component:
            return []
        groups = {role: self.added.take(self.origins == origin) for origin, role in ORIGINS.items()}
        return [point_layer(p, role, p.positions.astype(np.float64)) for role, p in groups.items()]


class History:
    """Undo and redo."""

    DEPTH = 200

    def __init__(self, present: HeldOut) -> None:
        self.present = present
        self.past: list[HeldOut] = []
        self.future: list[HeldOut] = []

    def commit(self, edited: HeldOut) -> None:
        """An edit that fails its check changes nothing."""
        edited.check()
        self.past = [*self.past, self.present][-self.DEPTH :]
        self.present, self.future = edited, []

    def undo(self) -> None:
        if self.past:
            self.future.append(self.present)
            self.present = self.past.pop()

    def redo(self) -> None:
        if self.future:
            self.past.append(self.present)
            self.present = self.future.pop()
