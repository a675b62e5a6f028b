"""The file of `TargetedDesign.save`. Its format, in docs/reference/formats.md, is a promise.

It has dates and durations as days, with an entry on their kind.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tgp_widgets._files import PathLike, write_atomically
from tgp_widgets._notes import Note, Notes
from tgp_widgets._text import listing
from tgp_widgets._types import Mask
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.censoring import BackwardFlags, as_signs, read_flags
from tgp_widgets.data.dates import zone_name
from tgp_widgets.data.headers import FlagPhrase
from tgp_widgets.studies.design.brief import Allowed, Brief, domain_by_input
from tgp_widgets.studies.design.stage import Batch, Stage

FORMAT = "tgp-widgets design"
VERSION = 2
_MAX_BYTES = 20_000_000
_COMPARED = 16  # runs, at which the model's values are kept
_KINDS: dict[object, tuple[type, ...]] = {
    int: (int,),
    float: (int, float),
    str: (str,),
    bool: (bool,),
}
_OTHER_MODEL = Note(
    "other_model",
    "The model is not the one that this design was saved with, so what it asks for may differ. "
    "The history is that of the earlier one.",
)
_BACKWARDS = (
    "This design was saved with its censoring flags read backwards. They are now read as "
    "censored={!r}, so what it asks for may differ. The history is that of the earlier reading."
)
_STILL_BACKWARDS = (
    "This design's censoring flags seem to be backwards, going by where its results pile up. They "
    "are kept as they were saved, so do not trust its verdict until you have checked them. To "
    "correct them, start a new design from design.runs."
)


def _plain(value: Any) -> Any:
    """Return the value in JSON's types, with None for what is missing.

    Raise TypeError if it could not be read back.
    """
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple) or type(value) is np.ndarray:
        return [_plain(part) for part in value] if np.iterable(value) else _plain(value[()])
    value = value.item() if isinstance(value, np.bool | np.integer | np.floating) else value
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise TypeError(f"A design cannot be saved with {value!r} in it. Use numbers or text.")


def _model_values(stage: Stage) -> list[list[float]]:
    """Return each output's model at the first few runs, by which `read` notices a changed model."""
    surrogate = stage.target_search.surrogate
    space = stage.target_search.space
    x = surrogate.own(space.tried[~space.has_failed][:_COMPARED])
    return [output.problem.model.where_defined(x).tolist() for output in surrogate.outputs]


def _allowed_record(values: Allowed) -> Any:
    if isinstance(values, range):
        return {"start": values.start, "stop": values.stop, "step": values.step}
    return values


def write(path: PathLike, stage: Stage, repair: bool) -> None:
    """Write the design's file. Arguments that JSON cannot hold are listed by name alone."""
    brief = stage.brief
    options = {}
    objects = []
    for name, value in options_in_days(brief).items():
        try:
            options[name] = _plain(value)
        except TypeError:
            objects.append(name)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "x": list(brief.columns.inputs),
        "y": list(brief.columns.outputs),
        "target": brief.target,
        "tolerance": brief.tolerance,
        "arguments": options,
        "objects": objects,
        "allowed": {name: _allowed_record(values) for name, values in brief.allowed.items()},
        "assumed_whole": brief.assumed_whole,
        "kernel": stage.kernel,
        "repair": repair,
        "model": _model_values(stage),
        "runs": {name: values.tolist() for name, values in runs_in_days(brief, stage.runs).items()},
        "times": times_record(brief),
        "simulated": np.flatnonzero(stage.is_simulated),
        "categories": {
            name: {"labels": levels.dtype.categories.tolist(), "ordered": levels.dtype.ordered}
            for name, levels in brief.columns.inputs.items()
            if levels and levels.dtype
        },
        "batches": list(map(asdict, stage.batches)),
    }
    write_atomically(path, json.dumps(_plain(document), indent=1, ensure_ascii=False).encode())


def _document(path: Path) -> dict[str, Any]:
    """Return the file's JSON. Refuse a file that is not a design, or is of an unknown version."""
    try:
        is_small = path.stat().st_size <= _MAX_BYTES
        document = json.loads(path.read_text(encoding="utf-8-sig")) if is_small else None
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path.name} is not a design that save wrote, or it was cut short.")
    if document.get("version") not in range(1, VERSION + 1):
        raise ValueError(
            f"{path.name} has version {document.get('version')!r} of the format, and this "
            f"tgp_widgets reads up to version {VERSION}. Upgrade it."
        )
    return document


def _upgraded(document: dict[str, Any]) -> dict[str, Any]:
    """Return the document in the present version of the format.

    Version 1 marked no run as simulated, and listed no allowed values.
    """
    if document["version"] == VERSION:
        return document
    batches = [{"furthest": "", "repeated": 0, **b} for b in _part(document, "batches", list)]
    return document | {"allowed": {}, "assumed_whole": [], "simulated": [], "batches": batches}


def _part(document: Mapping[str, Any], name: str, *kinds: type) -> Any:
    """Return an entry of the document. Refuse one that is missing or of another type."""
    value = document.get(name)
    if type(value) not in kinds:
        raise ValueError(f"{name!r} is missing or malformed")
    return value


def _batch(record: Mapping[str, Any]) -> Batch:
    filled = {name: math.nan if value is None else value for name, value in record.items()}
    return Batch(**{f.name: _part(filled, f.name, *_KINDS[f.type]) for f in fields(Batch)})


def _runs(document: Mapping[str, Any]) -> pd.DataFrame:
    runs = pd.DataFrame(_part(document, "runs", dict))
    for name, kind in _part(document, "categories", dict).items():
        runs[name] = runs[name].astype(pd.CategoricalDtype(kind["labels"], kind["ordered"]))
    return runs


def _is_simulated(document: Mapping[str, Any], runs: int) -> Mask:
    rows = _part(document, "simulated", list)
    if not set(rows) <= set(range(runs)):
        raise ValueError("'simulated' does not match its runs")
    return np.isin(np.arange(runs), rows)


def _allowed(document: Mapping[str, Any]) -> dict[str, range | set[float]]:
    """Return the values as `domain` takes them: in a set, since a list of two would be its ends."""
    return {
        name: range(entry["start"], entry["stop"], entry["step"])
        if isinstance(entry, dict)
        else set(entry)
        for name, entry in _part(document, "allowed", dict).items()
    }


def _with_phrase(censored: Any, phrase: FlagPhrase) -> Any:
    """Return the argument censored with the phrase in place of its column."""
    if isinstance(censored, Mapping):
        return {output: _with_phrase(flags, phrase) for output, flags in censored.items()}
    return str(phrase) if censored == phrase.column else censored


def _with_signs(runs: pd.DataFrame, censored: Any) -> pd.DataFrame:
    """Return the runs with their flags written as signs, which are taken at their word."""
    names = censored.values() if isinstance(censored, Mapping) else [censored]
    columns = [str(name) for name in runs if name in names]
    return runs.assign(**{n: as_signs(np.nan_to_num(read_flags(runs[n]))) for n in columns})


def read(path: PathLike, model: Any, objects: Mapping[str, Any]) -> tuple[Stage, bool, Notes]:
    """Return the stage, whether it repairs, and a note on what differs from when it was saved."""
    path = Path(path).expanduser()
    document = _document(path)
    try:
        document = _upgraded(document)
        runs = _runs(document)
        batches = list(map(_batch, _part(document, "batches", list)))
        if any(batch.runs < 1 for batch in batches) or sum(b.runs for b in batches) >= len(runs):
            raise ValueError("its batches do not match its runs")
        names = ("x", "y", "target", "tolerance", "objects")
        x, y, target, tolerance, needed = (_part(document, name, list) for name in names)
        options = _part(document, "arguments", dict)
        then = np.array(document["model"], dtype=float)
        kernel = _part(document, "kernel", str)
        repair = _part(document, "repair", bool)
        is_simulated = _is_simulated(document, len(runs))
        allowed = _allowed(document)
        assumed_whole = _part(document, "assumed_whole", list)
        if not set(assumed_whole) <= set(allowed):
            raise ValueError("'assumed_whole' does not match 'allowed'")
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise ValueError(f"{path.name} is damaged: {error}.") from None
    if missing := [f"{name}=" for name in needed if name not in objects]:
        raise TypeError(f"{path.name} could not hold your {listing(missing)}. Give that to load.")
    if extra := [name for name in objects if name not in needed]:
        raise TypeError(
            f"load takes {listing(extra)} from the file. To change anything, start a new "
            "TargetedDesign from this one's runs."
        )
    options = {**options, **objects}
    domain = domain_by_input(options.get("domain"), x) | allowed
    try:
        runs, options["domain"] = with_times(document.get("times", {}), runs, domain)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise ValueError(f"{path.name} is damaged: {error}.") from None

    def stage_with(options: Mapping[str, Any], runs: pd.DataFrame) -> Stage:
        brief = Brief.of(runs, x, y, model, target, tolerance, options)
        brief = replace(brief, assumed_whole=assumed_whole)
        return Stage.of(brief, brief.columns.read(runs), is_simulated, kernel, batches)

    notes = []
    try:
        stage = stage_with(options, runs)
    except BackwardFlags as error:  # the first release took flags as they came
        if phrase := FlagPhrase.parse(error.fitting):
            flags = _with_phrase(options["censored"], phrase)
            stage = stage_with(options | {"censored": flags}, runs)
            notes.append(Note("backward_flags", _BACKWARDS.format(str(phrase))))
        else:
            stage = stage_with(options, _with_signs(runs, options["censored"]))
            notes.append(Note("backward_flags", _STILL_BACKWARDS))
    now = np.array(_model_values(stage))
    margin = 1e-4 * stage.brief.tolerance[:, None]
    is_same = now.shape == then.shape and np.isclose(now, then, 1e-6, margin, equal_nan=True).all()
    if not is_same:
        notes.append(_OTHER_MODEL)
    return stage, repair, tuple(notes)


def _zone_text(part: Axis) -> str | None:
    """Return what pandas reads as the zone: its name, or else its offset."""
    if part.zone is None:
        return None
    offset = pd.Timestamp(part.to_user(np.array([part.first_day]))[0]).strftime("%z")
    return zone_name(part.zone) or f"{offset[:3]}:{offset[3:5]}"


def times_record(brief: Brief) -> dict[str, Any]:
    """Return the file's entry `times`."""
    timed = brief.columns.timed
    return {name: {"kind": part.kind, "zone": _zone_text(part)} for name, part in timed.items()}


def runs_in_days(brief: Brief, runs: pd.DataFrame) -> pd.DataFrame:
    """Return the runs with days in place of dates and durations."""
    return runs.assign(
        **{name: part.read(runs[name]) for name, part in brief.columns.timed.items()}
    )


def options_in_days(brief: Brief) -> Mapping[str, Any]:
    """Return the design's options with days in place of the dates and durations in its domain."""
    if not (timed := brief.columns.timed):
        return brief.options
    domain = domain_by_input(brief.options["domain"], list(brief.columns.inputs))
    for name in timed.keys() & domain.keys():
        domain[name] = [timed[name].read_complete(end, "domain")[0] for end in domain[name]]
    return {**brief.options, "domain": domain}


def _axis(name: str, record: Mapping[str, Any]) -> Axis:
    if record["kind"] not in ("dates", "durations"):
        raise ValueError("'times' is malformed")
    zone = pd.Timestamp(0, tz=record["zone"]).tz
    return Axis(name, record["kind"] == "dates", zone, is_duration=record["kind"] == "durations")


def with_times(
    times: Mapping[str, Any], runs: pd.DataFrame, domain: Mapping[str, Any]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the saved runs and domain with their dates and durations again."""
    runs = runs.copy()
    domain = dict(domain)
    for name, record in times.items():
        axis = _axis(name, record)
        runs[name] = axis.to_user(np.asarray_chkfinite(runs[name], dtype=np.float64))
        if (days := domain.get(name)) is not None:
            values = axis.to_user(np.asarray_chkfinite(list(days), dtype=np.float64))
            domain[name] = set(values) if isinstance(days, set) else tuple(values)
    return runs, domain
