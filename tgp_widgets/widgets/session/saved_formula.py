"""A formula as plain data in a saved file, from which a load can build its `Curve` again.

That covers text, an emulator, and one of `tgp.models`, perhaps with other roles from `replace`. A
function of the user's own is only recognised (see fingerprint.py), and an edit of one names it.
"""

import json
from collections.abc import Mapping
from operator import eq
from typing import Any

import msgspec
import numpy as np
import scipy

from tgp_widgets import models
from tgp_widgets.data.columns import unit_of
from tgp_widgets.engine.curves.curve import Curve, arguments_of, function_of
from tgp_widgets.engine.curves.simulator import Simulator
from tgp_widgets.engine.emulator import Emulator
from tgp_widgets.export.source import library_name
from tgp_widgets.formulas.declaration import Declaration, declaration_of
from tgp_widgets.studies.improvement.edited import Edited
from tgp_widgets.widgets.session.file_format import (
    EditedRecord,
    EmulatorRecord,
    FormulaRecord,
    PriorRecord,
    malformed,
)


def _end(value: Any) -> Any:
    """Return one side of some bounds as JSON can hold it, with None for no limit."""
    if np.ndim(value):
        return list(map(_end, value))
    return None if value is None or np.isinf(value) else float(value)


def _prior_record(prior: Any) -> PriorRecord | None:
    """Return a frozen distribution by its name, or None if scipy.stats has none like it."""
    family = prior.dist.name
    if type(vars(scipy.stats).get(family)) is not type(prior.dist):
        return None
    values = np.array([*prior.args, *prior.kwds.values()], dtype=float)
    # JSON has no infinity, which is how a truncated distribution says that it has one end.
    plain = values.clip(-1e300, 1e300).tolist()
    by_name = dict(zip(prior.kwds, plain[len(prior.args) :], strict=True))
    return PriorRecord(family, plain[: len(prior.args)], by_name)


def _is_copy(model: Any, other: Any) -> bool:
    """Return whether two curves have one function or system of equations, and call it alike."""
    first, second = declaration_of(model), declaration_of(other)
    if first is None or second is None or function_of(model) is not function_of(other):
        return False
    equations = [
        {name: value for name, value in arguments_of(curve).items() if name not in own.keywords}
        for curve, own in ((model, first), (other, second))
    ]
    is_called_alike = first.roles.covariates == second.roles.covariates
    return is_called_alike and [*first.defaults] == [*second.defaults] and eq(*equations)


def _origin(model: Any, menu: Mapping[str, Any]) -> str | None:
    """Return the name of the first model in the menu that is this one, or of which it is a copy."""
    return next((n for n, other in menu.items() if other is model or _is_copy(model, other)), None)


def _edited_record(function: Edited, menu: Mapping[str, Any]) -> EditedRecord | None:
    """Return the record of an `Edited` whose models are all in the menu, or else None."""
    names = {title: _origin(model, menu) for title, model in function.calls.items()}
    calls = {title: name for title, name in names.items() if name is not None}
    if len(calls) < len(names):
        return None
    return EditedRecord(calls, [*function.inputs], [*function.covariates], [*function.outputs])


def _emulator_record(arguments: Mapping[str, Any]) -> EmulatorRecord | None:
    """Return the record of an emulator, or None if its runs have units or dates, or the like."""
    runs = arguments["runs"]
    if any(unit_of(values) or values.dtype.kind in "mM" for _, values in runs.items()):
        return None
    columns = runs.astype(object).where(runs.notna(), None).to_dict("list")
    try:
        text = json.dumps({**arguments, "runs": columns}, default=np.ndarray.tolist)
        return msgspec.json.decode(text, type=EmulatorRecord)
    except (TypeError, msgspec.DecodeError):
        return None


def _source(model: Any, declaration: Declaration, menu: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the fields of a record that say what the curve's function is, or None if none can."""
    function = declaration.function
    if function is None:
        return {"text": declaration.text}
    if library := library_name(declaration):
        return {"library": library}
    if isinstance(function, Simulator):
        emulator = _emulator_record(function.arguments)
        return {"emulator": emulator} if emulator else None
    if isinstance(function, Edited):
        edited = _edited_record(function, menu)
        return {"text": declaration.title, "edited": edited} if edited else None
    origin = _origin(model, menu)
    return None if origin is None or menu[origin] is model else {"copy_of": origin}


def formula_record(model: Any, menu: Mapping[str, Any]) -> FormulaRecord | None:
    """Return the file's entry `model.formula`, or None for a model that is not plain data.

    `menu` has the models by name. An edit of the user's own function names it there.
    """
    declaration = declaration_of(model)
    if declaration is None or (source := _source(model, declaration, menu)) is None:
        return None
    priors = {n: _prior_record(p) for n, p in declaration.priors.items() if p is not None}
    named_priors = {name: record for name, record in priors.items() if record is not None}
    if len(named_priors) < len(priors):
        return None
    p0, bounds, roles = declaration.p0, declaration.bounds, declaration.roles
    return FormulaRecord(
        **source,
        p0={n: float(v) for n, v in p0.items()} if isinstance(p0, dict) else _end(p0),
        bounds=(
            {name: list(map(_end, pair)) for name, pair in bounds.items()}
            if isinstance(bounds, dict)
            else list(map(_end, bounds))
        ),
        priors=named_priors,
        by=dict(roles.by),
        covariates=list(roles.covariates),
        fixed=dict(roles.fixed),
        random=dict(roles.random),
    )


def _prior(record: PriorRecord) -> Any:
    family = vars(scipy.stats).get(record.family)
    if not isinstance(family, scipy.stats.rv_continuous):
        raise malformed("model.formula.priors")
    return family(*record.arguments, **record.keywords)


def can_rebuild(record: FormulaRecord, menu: Mapping[str, Any]) -> bool:
    """Return whether the menu has every model of the user's that the record names."""
    if record.copy_of is not None:
        return isinstance(menu.get(record.copy_of), Curve)
    return record.edited is None or all(name in menu for name in record.edited.calls.values())


def saved_curve(record: FormulaRecord, menu: Mapping[str, Any]) -> Curve:
    """Return the curve that `formula_record` described."""
    keywords: dict[str, Any] = {
        "p0": record.p0 or None,
        "bounds": record.bounds,
        "priors": {name: _prior(prior) for name, prior in record.priors.items()},
        "by": record.by,
        "covariates": record.covariates,
        "fixed": record.fixed,
        "random": record.random,
    }
    if record.emulator is not None:
        arguments = msgspec.structs.asdict(record.emulator)
        return Emulator(**arguments, priors=keywords["priors"], fixed=record.fixed)
    if record.copy_of is not None:
        return menu[record.copy_of].replace(**keywords)
    if record.text is not None and (edited := record.edited):
        calls = {title: menu[name] for title, name in edited.calls.items()}
        function = Edited(record.text, calls, edited.inputs, edited.covariates, edited.outputs)
        return Curve(function, **keywords)
    if record.text is not None:
        return Curve(record.text, **keywords)
    original = getattr(models, record.library) if record.library in models.__all__ else None
    if not isinstance(original, Curve):
        raise malformed("model.formula")
    return original if formula_record(original, menu) == record else original.replace(**keywords)
