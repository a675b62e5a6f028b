"""An ipywidgets control for each kind of setting."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets
import numpy as np

from tgp_widgets.widgets.settings import MAX_DRAWS

# Takes a new value for the setting, and whether it comes from a drag.
Assign = Callable[..., None]
Shown = Mapping[str, Any]  # the setting's `value`, a menu's `options` and the `sliders` that apply

_WIDE = {"description_width": "110px"}


class Menu(ipywidgets.Dropdown):  # type: ignore[misc]
    options: Any

    def __init__(self, label: str, assign: Assign) -> None:
        super().__init__(description=label, style=_WIDE, layout={"width": "260px"})
        self.observe(lambda change: assign(change.new), "value")

    def show(self, shown: Shown) -> None:
        if list(self.options) != shown["options"]:
            self.options = shown["options"]
        self.value = shown["value"]
        self.layout.display = None if len(self.options) > 1 else "none"


class Count(ipywidgets.BoundedIntText):  # type: ignore[misc]
    def __init__(self, label: str, assign: Assign) -> None:
        super().__init__(description=label, max=MAX_DRAWS, style=_WIDE, layout={"width": "260px"})
        self.observe(lambda change: assign(change.new), "value")

    def show(self, shown: Shown) -> None:
        self.value = shown["value"]


class Pair(ipywidgets.Text):  # type: ignore[misc]
    """Two numbers, or nothing."""

    def __init__(self, label: str, assign: Assign) -> None:
        look = {"style": _WIDE, "layout": {"width": "260px"}, "placeholder": "0 to 1"}
        super().__init__(description=label, continuous_update=False, **look)
        self.observe(lambda change: assign(self._read(change.new)), "value")

    @staticmethod
    def _read(text: str) -> Any:
        """What is not two numbers goes on as it is, for the explorer to refuse."""
        try:
            return tuple(map(float, text.replace("to", " ").replace(", ", " ").split())) or None
        except ValueError:
            return text

    def show(self, shown: Shown) -> None:
        self.value = " to ".join(f"{end:.15g}" for end in shown["value"] or ())


class Pin(ipywidgets.HBox):  # type: ignore[misc]
    """A slider, and a box that is ticked while the value is estimated."""

    def __init__(self, label: str, assign: Assign, is_log: bool = True) -> None:
        kind = ipywidgets.FloatLogSlider if is_log else ipywidgets.FloatSlider
        self.slider = kind(step=None, readout_format=".3g", style=_WIDE, layout={"width": "350px"})
        self.auto = ipywidgets.Checkbox(description="auto", indent=False, layout={"width": "60px"})
        self._assign, self._sent = assign, deque[float](maxlen=20)
        self.slider.observe(self._moved, "value")
        self.auto.observe(lambda change: assign(None if change.new else self.slider.value), "value")
        super().__init__([self.slider, self.auto])

    def _moved(self, change: Any) -> None:
        """The browser sends back, a little rounded, what it was told to show. That is no pin."""
        if not np.isclose(change.new, [change.old, *self._sent], rtol=1e-5, atol=0).any():
            self._assign(change.new, is_drag=True)

    def show(self, shown: Shown) -> None:
        self.layout.display = None if shown["sliders"] else "none"
        self.auto.value = shown["value"] is None
        for spec in shown["sliders"]:
            value = spec["value"] if shown["value"] is None else shown["value"]
            ends = np.array([min(spec["range"][0], value), max(spec["range"][1], value)])
            # A hair wider, or rounding would move a value that lies on an end.
            low, high = np.log10(ends) + np.array([-1e-9, 1e-9]) if spec["log"] else ends
            slider = self.slider
            if value != slider.value:
                self._sent.append(value)
            with slider.hold_sync():
                slider.max = max(high, slider.max)
                slider.min, slider.max, slider.value = low, high, value
                slider.description, slider.tooltip = spec["label"], f"{spec['help']} {spec['unit']}"


class Pins(ipywidgets.Box):  # type: ignore[misc]
    """A `Pin` for each entry of a dict, as the kernel or the likelihood has them."""

    def __init__(self, label: str, assign: Assign) -> None:
        super().__init__(layout={"flex_flow": "row wrap"})
        self._assign = assign
        self._pins: dict[str, Pin] = {}
        self._values: dict[str, float] = {}

    def _pin(self, spec: Shown) -> Pin:
        def assign(value: float | None, is_drag: bool = False) -> None:
            self._assign(self._values | {spec["name"]: value}, is_drag=is_drag)

        if spec["name"] not in self._pins:
            self._pins[spec["name"]] = Pin("", assign, spec["log"])
        return self._pins[spec["name"]]

    def show(self, shown: Shown) -> None:
        self._values = shown["value"]
        for spec in shown["sliders"]:
            self._pin(spec).show({"value": self._values.get(spec["name"]), "sliders": [spec]})
        self.children = [self._pin(spec) for spec in shown["sliders"]]


INPUTS = {"menu": Menu, "count": Count, "pair": Pair, "pin": Pin, "pins": Pins}
