"""The file of `Explorer.save`. docs/sharing.md describes the format, which is a promise."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tgp_widgets._types import Floats
from tgp_widgets.data.observations import Observations
from tgp_widgets.export.files import PathLike, write_atomically
from tgp_widgets.widgets.held_out import ORIGINS, HeldOut
from tgp_widgets.widgets.settings import Settings

FORMAT = "tgp-widgets explorer"
VERSION = 1
_MAX_BYTES = 100_000_000  # what a small laptop can parse


@dataclass(frozen=True)
class Saved:
    settings: dict[str, Any]
    amplitudes: dict[str, Any]
    held_out: HeldOut


def _columns(rows: Observations) -> dict[str, Floats]:
    covariates = {"covariates": rows.covariates} if rows.covariates.shape[1] else {}
    return {"x": rows.x, "y": rows.y, **covariates, **dict(sorted(rows.per_row.items()))}


def _identity(rows: Observations) -> dict[str, Any]:
    digest = hashlib.sha256()
    for column in _columns(rows).values():
        digest.update((column + 0.0).astype("<f8").tobytes())  # adding zero turns -0 into 0
    return {"rows": len(rows), "sha256": digest.hexdigest()}


def write(path: PathLike, settings: Settings, held_out: HeldOut) -> None:
    added, absorbed = (
        {name: column.tolist() for name, column in _columns(points).items()}
        for points in (held_out.added, held_out.split.absorbed)
    )
    document = {
        "format": FORMAT,
        "version": VERSION,
        "data": _identity(held_out.rows),
        "settings": settings._as_json(),
        "amplitudes": settings._amplitudes,
        "held_out": {
            "rows": np.flatnonzero(held_out.mask).tolist(),
            "added": added | {"origin": held_out.origins.tolist()},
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
    columns = {}
    for name, pattern in _columns(empty).items():
        values, shape = np.array(_part(saved, name, list), dtype=object), pattern.shape[1:]
        is_numeric = all(
            type(value) in (int, float) and abs(value) < 1e300 for value in values.flat
        )
        if not is_numeric or values.shape != ((size, *shape) if size else (0,)):
            raise ValueError(f"It is damaged: {name!r} needs a finite number for each added point.")
        columns[name] = values.astype(np.float64).reshape(size, *shape)
    per_row = {name: columns[name] for name in empty.per_row}
    if any((values <= 0).any() for values in per_row.values()):
        raise ValueError(f"It is damaged: {', '.join(per_row)} must be positive.")
    covariates = columns.get("covariates", np.empty((size, 0)))
    return replace(empty, x=columns["x"], y=columns["y"], covariates=covariates, per_row=per_row)


def _with_absorbed(document: dict[str, Any], cleared: HeldOut) -> HeldOut:
    absorbed = cleared.added
    if "absorbed" in document:
        saved = _part(document, "absorbed", dict)
        size = len(_part(saved, "y", list))
        absorbed = replace(_added(saved, absorbed, size), positions=np.arange(size), labels=None)
    return replace(cleared, split=replace(cleared.split, absorbed=absorbed))


def _held_out(saved: dict[str, Any], cleared: HeldOut) -> HeldOut:
    size, chosen = len(cleared.rows), _part(saved, "rows", list)
    if not all(type(row) is int and 0 <= row < size for row in chosen):
        raise ValueError(f"It is damaged: held-out rows must be numbered from 0 to {size - 1}.")
    added = _part(saved, "added", dict)
    origins = _part(added, "origin", list)
    if not all(origin in list(ORIGINS) for origin in origins):
        raise ValueError(f"It is damaged: an origin must be one of {list(ORIGINS)}.")
    held_out = cleared.with_mask(np.isin(np.arange(size), chosen))
    held_out = held_out.add(_added(added, cleared.added, len(origins)), "added")
    return replace(held_out, origins=np.array(origins, dtype=object)).check()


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
        saved = Saved(
            _part(document, "settings", dict),
            _part(document, "amplitudes", dict),
            _held_out(
                _part(document, "held_out", dict), _with_absorbed(document, present.cleared())
            ),
        )
        settings._scratch()._restore(saved.settings, saved.amplitudes)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{str(path)!r} cannot be loaded. {error} Nothing was changed.") from None
    return saved
