"""The file of `Explorer.save`. docs/sharing.md describes the format, which is a promise."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tgp_widgets._types import Floats, Indices
from tgp_widgets.data.censoring import WORDS
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.per_row import CENSORED
from tgp_widgets.export.files import PathLike, write_atomically
from tgp_widgets.widgets.session.fingerprint import difference, fingerprint
from tgp_widgets.widgets.session.held_out import ORIGINS, HeldOut, Repaired
from tgp_widgets.widgets.session.inputs import read_view, with_values
from tgp_widgets.widgets.session.settings import Settings

FORMAT = "tgp-widgets explorer"
VERSION = 2
_MAX_BYTES = 100_000_000  # what a small laptop can parse


@dataclass(frozen=True)
class Saved:
    settings: Settings
    held_out: HeldOut
    view: Any
    by_group: bool | None
    note: str  # if the model is not the one that was saved


def _columns(rows: Observations) -> dict[str, Floats]:
    covariates = {"covariates": rows.covariates} if rows.covariates.shape[1] else {}
    return {
        "x": rows.axis.to_numbers(rows.x),
        "y": rows.y,
        **covariates,
        **dict(sorted(rows.per_row.items())),
    }


def _identity(rows: Observations) -> dict[str, Any]:
    digest = hashlib.sha256()
    for column in _columns(rows).values():
        digest.update((column + 0.0).astype("<f8").tobytes())  # adding zero turns -0 into 0
    return {"rows": len(rows), "sha256": digest.hexdigest()}


def _repair_record(held_out: HeldOut) -> dict[str, Any] | None:
    if (used := held_out.repaired) is None:
        return None
    return {
        "kernel": used.kernel,
        "sentence": used.sentence,
        "rows": used.rows.tolist(),
        "added": np.flatnonzero(np.isin(held_out.added.positions, used.added)).tolist(),
    }


def write(path: PathLike, settings: Settings, held_out: HeldOut, view: Any, by_group: bool) -> None:
    added, absorbed = (
        {name: column.tolist() for name, column in _columns(points).items()}
        for points in (held_out.added, held_out.split.absorbed)
    )
    document = {
        "format": FORMAT,
        "version": VERSION,
        "data": _identity(held_out.rows),
        "settings": settings.as_json(),
        "model": fingerprint(settings.arguments().model, held_out.rows),
        "amplitudes": settings.amplitudes,
        "slice": with_values(view, held_out.rows.axis.to_numbers),
        "held_out": {
            "rows": np.flatnonzero(held_out.mask).tolist(),
            "added": added | {"origin": held_out.origins.tolist()},
            "by_group": by_group,
            "chosen_by_y": held_out.split.is_chosen_by_y,
            "repair": _repair_record(held_out),
        },
        "absorbed": absorbed,
    }
    content = f"{json.dumps(document, indent=1, allow_nan=False)}\n".encode()
    if len(content) > _MAX_BYTES:
        raise ValueError(
            f"The file would take {len(content) / 1e6:.0f} MB; the limit is "
            f"{_MAX_BYTES / 1e6:.0f}. Save with fewer added points."
        )
    write_atomically(path, content)


def _document(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError("It is too large to be a file of explorer.save.")
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"It is damaged, or is not JSON ({error}).") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError("It was not written by explorer.save.")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"It is damaged: its version is {version!r}.")
    if version > VERSION:
        raise ValueError(
            f"It has version {version} of the format, and this tgp_widgets reads up to "
            f"{VERSION}. Install a newer tgp_widgets."
        )
    return document


def _part(parent: dict[str, Any], name: str, kind: type) -> Any:
    if not isinstance(parent.get(name), kind):
        raise ValueError(f"It is damaged: {name!r} is missing or malformed.")
    return parent[name]


def _added(saved: dict[str, Any], empty: Observations, size: int) -> Observations:
    # Added points may be censored whether or not the user's rows are.
    flags = {CENSORED: np.empty(0)} if CENSORED in saved else {}
    empty, columns = replace(empty, per_row={**empty.per_row, **flags}), {}
    for name, pattern in _columns(empty).items():
        values, shape = np.array(_part(saved, name, list), dtype=object), pattern.shape[1:]
        is_numeric = all(
            type(value) in (int, float) and abs(value) < 1e300 for value in values.flat
        )
        if not is_numeric or values.shape != ((size, *shape) if size else (0,)):
            raise ValueError(f"It is damaged: {name!r} needs a finite number for each added point.")
        columns[name] = values.astype(np.float64).reshape(size, *shape)
    per_row = {name: columns[name] for name in empty.per_row}
    for name, values in per_row.items():
        if name == CENSORED and not np.isin(values, list(WORDS)).all():
            raise ValueError(f"It is damaged: {name} must be a whole number from -2 to 2.")
        if name != CENSORED and (values <= 0).any():
            raise ValueError(f"It is damaged: {name} must be positive.")
    covariates = columns.get("covariates", np.empty((size, 0)))
    x = empty.axis.from_numbers(columns["x"], "An added point")
    if not empty.axis.has_codes(x):
        raise ValueError("It is damaged: an added point has a level that the data do not.")
    return replace(empty, x=x, y=columns["y"], covariates=covariates, per_row=per_row)


def _with_absorbed(document: dict[str, Any], cleared: HeldOut) -> HeldOut:
    absorbed = cleared.added
    if "absorbed" in document:
        saved = _part(document, "absorbed", dict)
        size = len(_part(saved, "y", list))
        absorbed = replace(_added(saved, absorbed, size), positions=np.arange(size), labels=None)
    return replace(cleared, split=replace(cleared.split, absorbed=absorbed))


def _optional(parent: dict[str, Any], name: str, kind: type) -> Any:
    """Of what version 1 did not have."""
    return None if parent.get(name) is None else _part(parent, name, kind)


def _positions(parent: dict[str, Any], name: str, size: int) -> Indices:
    chosen = _part(parent, name, list)
    if not all(type(row) is int and 0 <= row < size for row in chosen):
        raise ValueError(f"It is damaged: held-out {name} must be numbered from 0 to {size - 1}.")
    return np.array(chosen, dtype=np.intp)


def _repaired(saved: dict[str, Any] | None, held_out: HeldOut) -> Repaired | None:
    if saved is None:
        return None
    return Repaired(
        _part(saved, "kernel", str),
        _part(saved, "sentence", str),
        _positions(saved, "rows", len(held_out.rows)),
        held_out.added.positions[_positions(saved, "added", len(held_out.added))],
    )


def _with_model(
    document: dict[str, Any], settings: Settings, rows: Observations
) -> tuple[Any, str]:
    """The settings, naming the model that has the saved values; and a note if none has."""
    saved, prints = _part(document, "settings", dict), _optional(document, "model", dict)
    menu, name = settings.menus["model"].options, saved.get("model")
    if prints is None or not isinstance(name, str):
        return saved, ""
    if name in menu and not (unlike := difference(prints, menu[name], rows)):
        return saved, ""
    for other, model in menu.items():
        if not difference(prints, model, rows) and any(prints["values"]):
            return saved | {"model": other}, ""
    if name not in menu:
        return saved, ""  # and is refused with the other settings
    return saved, (
        f"The loaded file was saved with another model of this name: {unlike}. So these are not "
        "the numbers that were on the screen then."
    )


def _held_out(saved: dict[str, Any], cleared: HeldOut) -> HeldOut:
    size = len(cleared.rows)
    chosen = _positions(saved, "rows", size)
    added = _part(saved, "added", dict)
    origins = _part(added, "origin", list)
    if not all(origin in list(ORIGINS) for origin in origins):
        raise ValueError(f"It is damaged: an origin must be one of {list(ORIGINS)}.")
    held_out = cleared.with_mask(
        np.isin(np.arange(size), chosen), bool(_optional(saved, "chosen_by_y", bool))
    )
    held_out = held_out.add(_added(added, cleared.added, len(origins)), "added")
    repaired = _repaired(_optional(saved, "repair", dict), held_out)
    return replace(held_out, origins=np.array(origins, dtype=object), repaired=repaired).check()


def read(path: PathLike, settings: Settings, present: HeldOut) -> Saved:
    """Checks everything, so that applying the result cannot fail halfway."""
    try:
        document = _document(Path(path).expanduser())
        data, rows = _part(document, "data", dict), present.rows
        if {name: data.get(name) for name in ("rows", "sha256")} != _identity(rows):
            how = (
                "their values or their order differ"
                if data.get("rows") == len(rows)
                else f"it had {data.get('rows')!r} complete rows, and this explorer has {len(rows)}"
            )
            raise ValueError(f"It was saved for other data: {how}.")
        (chosen, note), held = (
            _with_model(document, settings, rows),
            _part(document, "held_out", dict),
        )
        read_view(document.get("slice"), len(rows.axis.inputs))
        saved = Saved(
            settings.restored(chosen, _part(document, "amplitudes", dict)),
            _held_out(held, _with_absorbed(document, present.cleared())),
            with_values(document.get("slice"), rows.axis.from_numbers),
            _optional(held, "by_group", bool),
            note,
        )
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{str(path)!r} cannot be loaded. {error} Nothing was changed.") from None
    return saved
