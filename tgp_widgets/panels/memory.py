"""What outlives a frame, and is forgotten with the fit or the problem that it came from."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

Value = TypeVar("Value")

_LAST: WeakKeyDictionary[object, dict[str, tuple[Hashable, Any]]] = WeakKeyDictionary()


def kept(owner: object, name: str, make: Callable[[], Value], key: Hashable = None) -> Value:
    """The last value of this name, unless its key has changed. It must not hold the owner."""
    last = _LAST.setdefault(owner, {})
    found = last.get(name)
    if found is None or found[0] != key:
        found = last[name] = key, make()
    return found[1]
