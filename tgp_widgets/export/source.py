"""Python source for a value. Text only ever goes through repr, so it cannot become code."""

import ast
import datetime
import inspect
import itertools
import keyword
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy
from torch import Tensor

from tgp_widgets import models
from tgp_widgets._syntax import syntax_tree
from tgp_widgets.data.columns import unit_of
from tgp_widgets.data.components import Lotteries, lottery_columns
from tgp_widgets.data.units import Unit, filled, unwrap
from tgp_widgets.engine.arguments.likelihood_choice import PinnedLikelihood
from tgp_widgets.engine.curves.curve import Curve, arguments_of
from tgp_widgets.engine.curves.ode import ODE
from tgp_widgets.engine.emulator import DEFAULT_KERNEL, Emulator
from tgp_widgets.formulas.declaration import Declaration, declaration_of
from tgp_widgets.studies.improvement.edited import Edited, arguments_of_edited

WIDTH = 88
_ALIASES = {
    "astropy.units": "u",
    "numpy": "np",
    "pandas": "pd",
    "scipy.stats": "stats",
    "tgp_widgets": "tgp",
    "xarray": "xr",
}


def bracketed(opening: str, items: list[str], closing: str, fill: bool = False) -> str:
    """Return the items between brackets, on one line if that fits.

    Otherwise each line has one item or, with `fill`, as many as fit.
    """
    flat = f"{opening}{', '.join(items)}{closing}"
    if len(flat) <= WIDTH - 12 and "\n" not in flat:
        return flat
    lines: list[str] = []
    for item in items:
        if fill and lines and len(lines[-1]) + len(item) < WIDTH - 14:
            lines[-1] += f" {item},"
        else:
            lines.append(f"{item},")
    return "\n    ".join([opening, *"\n".join(lines).split("\n")]) + f"\n{closing}"


def _is_wrapped(value: Any) -> bool:
    """Return whether it is numbers in a quantity, a tensor, or an array without dimensions."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "fiu" and (value.ndim == 0 or type(value) is not np.ndarray)
    return isinstance(value, Tensor) or any(
        hasattr(type(value), n) for n in ("magnitude", "coords")
    )


def library_name(declaration: Declaration) -> str | None:
    """Return the name in `tgp.models` of the function that a curve has, or None."""
    for name in models.__all__ if declaration.function else ():
        original = declaration_of(getattr(models, name))
        if original is not None and original.function is declaration.function:
            return name
    return None


def _lambda_source(function: Any) -> str | None:
    """Return the text of a lambda, or None if its source cannot be found."""
    code = function.__code__
    try:
        tree = syntax_tree("".join(inspect.findsource(function)[0]))
    except (OSError, SyntaxError):  # typed at a prompt, or made by exec
        return None
    spans = set(code.co_positions())
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            body = node.body
            if (body.lineno, body.end_lineno, body.col_offset, body.end_col_offset) in spans:
                return ast.unparse(node)
    return None


class Source:
    """A writer of source code, which calls the user's objects by their names in the notebook.

    It also finds the names in a script, and collects the imports that the code needs.
    """

    def __init__(self, *used: Any) -> None:
        """Note the names in use, including the globals that the functions in `used` read.

        Those are the user's functions, whose global names must stay as they are.
        """
        self._main = vars(sys.modules["__main__"])
        self._taken = dict(self._main)
        for function in filter(inspect.isfunction, used):
            scope = function.__globals__
            self._taken |= {n: scope[n] for n in function.__code__.co_names if n in scope}
        self.imports: set[str] = set()
        self.gaps: set[str] = set()  # lines that the user must complete

    def fresh(self, name: str, unless: Any = None) -> str:
        """Return the name, numbered if the user already has it for anything but `unless`."""
        names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        return next(
            n for n in names if n not in self._taken or (unless and self._taken[n] is unless)
        )

    def module(self, name: str) -> str:
        """Record the import of a module, and return the name by which the code calls it."""
        alias = self.fresh(_ALIASES.get(name, name), unless=sys.modules.get(name))
        self.imports.add(f"import {name}" if alias == name else f"import {name} as {alias}")
        return alias

    def gap(self, what: str) -> str:
        """Return a name for what cannot be written out. The code opens by asking for its value."""
        name = self.fresh(f"your_{what.replace(' ', '_')}")
        self.gaps.add(
            f"{name} = ...  # your {what}, which has no name in the notebook: put it here"
        )
        return name

    def with_unit(self, numbers: str, unit: Unit) -> str:
        """Return the source of numbers as a quantity of the library that the unit came from."""
        if unit.quantity is None:
            return f"{self.module('xarray')}.DataArray({numbers}, attrs={{'units': {unit.own!r}}})"
        if hasattr(unit.own, "physical_type"):
            return f"({numbers} * {self._astropy_unit(unit)})"
        return f"{self._pint_quantity(unit)}({numbers}, {f'{unit.own:D}'!r})"

    def _astropy_unit(self, unit: Unit) -> str:
        if sys.modules["astropy.units"].Unit(unit.label, parse_strict="silent") == unit.own:
            return f"{self.module('astropy.units')}.Unit({unit.label!r})"
        # The user defined it, so astropy does not know it by name.
        return self.name_where(lambda other: other is unit.own) or self.gap("unit")

    def _pint_quantity(self, unit: Unit) -> str:
        """Return the class of the unit's own registry, since pint does not mix two of them."""
        kind = unit.quantity
        registries = (sys.modules["pint"].UnitRegistry, sys.modules["pint"].ApplicationRegistry)
        if name := self.name_where(lambda it: isinstance(it, registries) and it.Quantity is kind):
            return f"{name}.Quantity"
        if name := self.name_where(lambda other: type(other) is kind):
            return f"type({name})"
        return f"{self.module('pint')}.Quantity"

    def name_where(self, matches: Callable[[Any], bool]) -> str | None:
        """Return the name of a user's variable whose value matches, or None.

        Failing a variable, it looks for an entry of a dict, a list or a tuple that is one.
        """
        known = [(n, v) for n, v in list(self._main.items()) if n.isidentifier() and n[0] != "_"]
        for name, value in known:
            if matches(value):
                return name
        for name, value in known:
            if isinstance(value, dict | list | tuple) and len(value) <= 100 and name != "Out":
                for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                    if type(key) in (str, int) and matches(item):
                        return f"{name}[{key!r}]"
        return None

    def of(self, value: Any) -> str | None:
        """Return the source of a value, or None if it has no name and cannot be written out."""
        if _is_wrapped(value):
            numbers, unit = unwrap(value, "A setting")
            text = self.of(filled(numbers).tolist())
            return self.with_unit(text, unit) if text and unit else text
        match value:
            case np.datetime64() | datetime.date():
                stamp = pd.Timestamp(value)
                return f"{self.module('pandas')}.Timestamp({stamp.isoformat()!r})"
            case np.timedelta64() | datetime.timedelta():
                return f"{self.module('pandas')}.Timedelta({str(pd.Timedelta(value))!r})"
            case pd.Interval():
                ends = f"{self.of(value.left)}, {self.of(value.right)}"
                return f"{self.module('pandas')}.Interval({ends}, {value.closed!r})"
            case np.generic():
                return self.of(value.item())
            case float() if not np.isfinite(value):
                return f"float({str(value)!r})"
            case None | bool() | int() | float() | str():
                return repr(value)
            case list() | tuple() | range() | np.ndarray() | pd.Series() | pd.Index():
                items = self._all(list(value))
                return None if items is None else bracketed("[", items, "]", fill=True)
            case Mapping():
                keys, items = self._all(list(value)), self._all(list(value.values()))
                if keys is None or items is None:
                    return None
                return bracketed("{", [f"{k}: {v}" for k, v in zip(keys, items, strict=True)], "}")
            case PinnedLikelihood():
                return self._call(f"likelihoods.{type(value).__name__}", **vars(value))
        return self._named(value) or self._rebuilt(value)

    def _all(self, values: list[Any]) -> list[str] | None:
        """Return the source of each value, or None if any of them has none."""
        texts = [text for value in values if (text := self.of(value)) is not None]
        return texts if len(texts) == len(values) else None

    def _call(self, callee: str, /, *leading: str, **arguments: Any) -> str | None:
        """Return the source of a call of `tgp.<callee>`, or None if an argument has no source."""
        values = self._all(list(arguments.values()))
        if values is None:
            return None
        pairs = [f"{name}={value}" for name, value in zip(arguments, values, strict=True)]
        return bracketed(f"{self.module('tgp_widgets')}.{callee}(", [*leading, *pairs], ")")

    def _named(self, value: Any) -> str | None:
        """Return the value's name in `tgp.models`, the notebook or a module, or None."""
        for name in models.__all__:
            if getattr(models, name) is value:
                return f"{self.module('tgp_widgets')}.models.{name}"
        if variable := self.name_where(lambda other: other is value):
            return variable
        name = getattr(value, "__name__", "")
        module = getattr(value, "__module__", None)
        if not name.isidentifier() or keyword.iskeyword(name):
            return None
        if module != "__main__" and getattr(sys.modules.get(module or ""), name, None) is value:
            top = str(module).partition(".")[0]
            if self.fresh(top, unless=sys.modules[top]) == top:
                self.imports.add(f"import {module}")
                return f"{module}.{name}"
            alias = self.fresh(name)
            self.imports.add(f"from {module} import {name} as {alias}")
            return alias
        return name if getattr(value, "__globals__", {}).get(name) is value else None

    def _distribution(self, frozen: Any) -> str | None:
        """Return the source of a frozen `scipy.stats` distribution, or None."""
        name = frozen.dist.name
        values = self._all([*frozen.args, *frozen.kwds.values()])
        if values is None or type(getattr(scipy.stats, name, None)) is not type(frozen.dist):
            return None
        keys = [""] * len(frozen.args) + [f"{key}=" for key in frozen.kwds]
        arguments = [key + value for key, value in zip(keys, values, strict=True)]
        return bracketed(f"{self.module('scipy.stats')}.{name}(", arguments, ")")

    def _emulator(self, arguments: dict[str, Any]) -> str | None:
        """Return the source of an `Emulator`, with its runs by their name or else written out."""
        runs = arguments.pop("runs")

        def holds_them(other: Any) -> bool:
            has_all = isinstance(other, pd.DataFrame) and set(runs) <= set(other)
            return has_all and np.array_equal(other[list(runs)], runs)

        entries = []
        for name, values in runs.items():
            text, unit = str(self.of(values)), unit_of(values)
            if unit and unit.quantity:
                text = self.with_unit(text, unit)
            entries.append(f"{name!r}: {text}")
        table = self.name_where(holds_them) or bracketed("{", entries, "}")
        if arguments["kernel"] == DEFAULT_KERNEL:
            del arguments["kernel"]
        return self._call("Emulator", table, **arguments)

    def _curve(self, curve: Curve, declaration: Declaration) -> str | None:
        """Return the source of a `Curve` or an `ODE`, or None."""
        arguments = arguments_of(curve)
        if isinstance(curve, Emulator):
            return self._emulator(arguments)
        original = library_name(declaration)
        if original is None:
            return self._call("ODE" if isinstance(curve, ODE) else "Curve", **arguments)
        usual = arguments_of(getattr(models, original))
        del arguments["function"]
        bounds = arguments.pop("bounds")
        if changed := {n: pair for n, pair in bounds.items() if pair != usual["bounds"].get(n)}:
            arguments["bounds"] = changed
        return self._call(f"models.{original}.replace", **arguments)

    def _rebuilt(self, value: Any) -> str | None:
        """Return an expression that builds an unnamed object again, such as a `Curve`, or None."""
        if declaration := declaration_of(value):
            return self._curve(value, declaration)
        if isinstance(value, Edited):
            return self._call("Edited", **arguments_of_edited(value))
        if hasattr(value, "dist") and isinstance(value.dist, scipy.stats.rv_continuous):
            return self._distribution(value)
        if type(value) is np.poly1d:
            return f"{self.module('numpy')}.poly1d({self.of(value.coeffs)})"
        if isinstance(value, Lotteries):
            return self._call("Lotteries", **lottery_columns(value))
        if inspect.isfunction(value) and value.__name__ == "<lambda>":
            # Its text means the same only where its other names do.
            is_closed = not (value.__closure__ or value.__defaults__ or value.__kwdefaults__)
            if is_closed and (value.__globals__ is self._main or not value.__code__.co_names):
                return _lambda_source(value)
        return None
