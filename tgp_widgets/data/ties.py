"""What makes rows depend on each other, beyond the discrepancy that they share."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

from tgp_widgets._types import Indices, Mask


class Ties(ABC):
    argument: ClassVar[str]  # of `fit`

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def codes(self) -> Indices:
        """Rows at the same x with the same code are repeats of each other."""

    @abstractmethod
    def take(self, rows: Indices | Mask) -> Self: ...

    @abstractmethod
    def joined(self, other: Self) -> Self: ...

    @abstractmethod
    def untied(self, size: int) -> Self:
        """For that many further rows, which depend neither on these nor on each other."""

    def __deepcopy__(self, _: object) -> Self:
        """They never change, and may be large."""
        return self
