"""Small caches, for use by one thread."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Last(Generic[Value]):
    """Keeps one value, for as long as its key stays equal."""

    def __init__(self) -> None:
        self._kept: tuple[object, Value] | None = None

    def has(self, key: object) -> bool:
        return self._kept is not None and self._kept[0] == key

    def peek(self, key: object) -> Value | None:
        return self._kept[1] if self._kept is not None and self._kept[0] == key else None

    def get(self, key: object, make: Callable[[], Value]) -> Value:
        if self._kept is None or self._kept[0] != key:
            self._kept = key, make()
        return self._kept[1]


def put(oldest_first: dict[Any, Value], key: object, value: Value, size: int) -> Value:
    """As the newest entry, of at most `size`."""
    oldest_first.pop(key, None)
    oldest_first[key] = value
    while len(oldest_first) > size:
        del oldest_first[next(iter(oldest_first))]
    return value
