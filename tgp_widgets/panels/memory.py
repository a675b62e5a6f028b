"""Layers that outlive a frame, and are forgotten with the fit or the problem that they show."""

from collections.abc import Callable, Hashable
from weakref import WeakKeyDictionary

from tgp_widgets.panels.description import Layer

_LAST: WeakKeyDictionary[object, dict[str, tuple[Hashable, Layer]]] = WeakKeyDictionary()


def kept(owner: object, name: str, make: Callable[[], Layer], key: Hashable = None) -> Layer:
    """The owner's last layer of this name, unless its key has changed."""
    last = _LAST.setdefault(owner, {})
    found = last.get(name)
    if found is None or found[0] != key:
        found = last[name] = key, make()
    return found[1]
