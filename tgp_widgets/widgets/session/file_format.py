"""The file of `Explorer.save`: its typed records, and how rows and points go into and out of them.

The format, in docs/reference/formats.md, is a promise. A field with a default is one that
earlier versions lack, or that only some data call for.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import pandas as pd
from msgspec import UNSET, Meta, Struct, UnsetType

from tgp_widgets._files import PathLike, write_atomically
from tgp_widgets._types import Floats, Indices
from tgp_widgets.data.alignment import unlabelled
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.censoring import WORDS, as_words
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.per_row import CENSORED, is_x_error
from tgp_widgets.data.ties import Correlation, Membership, check_correlation
from tgp_widgets.data.x_errors import as_keywords, with_each_input
from tgp_widgets.widgets.session.held_out import ORIGINS
from tgp_widgets.widgets.session.own_settings import gathered, spread
from tgp_widgets.widgets.session.rows import READ, Reading, Rows
from tgp_widgets.widgets.session.settings import Settings

FORMAT = "tgp-widgets explorer"
VERSION = 3
LABELLED = 3  # the first version with levels by label, and with groups and correlations
_MAX_BYTES = 100_000_000  # what a small laptop can parse
_BLOCK = 250  # rows of a correlation that are hashed at a time

Label = str | int | float | bool
Position = Annotated[int, Meta(ge=0)]


class Data(Struct):
    """What identifies the user's complete rows."""

    rows: int
    sha256: str


class PriorRecord(Struct):
    """A frozen distribution, by its name in scipy.stats."""

    family: str
    arguments: list[float]
    keywords: dict[str, float]


class EditedRecord(Struct, omit_defaults=True):
    """The arguments of an `Edited`, with each model that it calls by its name in the menu."""

    calls: dict[str, str]
    inputs: list[str]
    covariates: list[str] = []
    outputs: list[str] = []


class EmulatorRecord(Struct, omit_defaults=True):
    """The arguments of an `Emulator`. In its runs, null is a missing value."""

    runs: dict[str, list[Label | None]]
    x: str | list[str]
    parameters: str | list[str]
    y: str | list[str]
    kernel: str
    lengthscale: Any = None
    amplitude: Any = None
    noise_sd: Any = None


class FormulaRecord(Struct, omit_defaults=True):
    """The arguments of a formula in text, of one of `tgp.models`, or of an emulator."""

    text: str | None = None
    library: str | None = None
    edited: EditedRecord | None = None  # if the text calls a function of the user's
    emulator: EmulatorRecord | None = None
    copy_of: str | None = None  # the model of the menu whose function it has, if there is no text
    p0: dict[str, float] | list[float] = {}
    bounds: dict[str, list[float | None]] | list[Any] = {}
    priors: dict[str, PriorRecord] = {}
    by: dict[str, str] = {}
    covariates: list[str] = []
    fixed: dict[str, float] = {}
    random: dict[str, str] = {}


class ModelPrint(Struct, omit_defaults=True):
    """What a model is recognised by: its values at a few x, at these parameters."""

    parameters: list[float]
    values: list[float | None]
    p0: list[float] | None = None
    bounds: list[list[float | None]] | None = None
    priors: dict[str, tuple[float, float, float]] = {}  # quartiles, by a parameter's position
    formula: FormulaRecord | None = None  # from which it can be built, if it is plain data


class Points(Struct, omit_defaults=True):
    """Added points, as lists with an entry for each. Each of PER_ROW has a field."""

    x: list[Any]
    y: list[float]
    covariates: list[list[float]] | None = None
    censored: list[float] | None = None
    exposure: list[float] | None = None
    noise_sd: list[float] | None = None
    trials: list[float] | None = None
    x_sd: list[float] | dict[str, list[float]] | None = None  # a dict by input, if several
    groups: list[list[Label] | None] | None = None
    output: list[str] | None = None


class AddedPoints(Points, kw_only=True):
    origin: list[Any]

    def __post_init__(self) -> None:
        if not all(origin in list(ORIGINS) for origin in self.origin):
            raise ValueError(f"An origin must be one of {list(ORIGINS)}")


class Repair(Struct):
    """A kernel that held-out points chose, and the positions of those points."""

    kernel: str
    sentence: str
    rows: list[Position]
    added: list[Position]


class HeldOutRecord(Struct):
    rows: list[Position]
    added: AddedPoints
    by_group: bool | None = None
    chosen_by_y: bool | None = None
    repair: Repair | None = None


class CorrelationBlock(Struct):
    """The correlations of the errors of some added points, of which the absorbed count first."""

    points: list[Position]
    matrix: list[list[float]]


class ByRow(Struct, omit_defaults=True):
    """The setting groups or censored, where it has a value for each row of the table."""

    by_row: list[list[Label] | str | None]
    columns: list[Label] | None = None  # of groups


ByRowSetting = ByRow | str | int | list[Label] | None  # or else the names of columns


class Document(Struct, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    data: Data
    settings: dict[str, Any]  # which `Settings` checks
    model: ModelPrint | None = None
    arguments: dict[str, Any] | None = None
    amplitudes: dict[str, Any]
    slice: dict[str, Any] | None = None
    held_out: HeldOutRecord
    absorbed: Points | None = None
    correlations: list[CorrelationBlock] | None = None
    outputs: list[str] | UnsetType = UNSET
    envelope: list[float] | UnsetType = UNSET
    formulas: dict[str, FormulaRecord] | UnsetType = UNSET  # the others in the menu of models

    def __post_init__(self) -> None:
        self.settings.setdefault("hyperparameters", "optimize")  # once there was no other choice

    @property
    def is_early(self) -> bool:
        """Whether it is from before the reading of tables was corrected: see `upgrade.py`."""
        return self.arguments is None


def malformed(name: str) -> ValueError:
    return ValueError(f"It is damaged: {name!r} is missing or malformed.")


def as_record(value: Any, kind: Any, name: str = "") -> Any:
    """Return the part of a file that has this name as a record of this kind, or raise an error."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        reason, _, place = str(error).partition(" - at `$")
        if missing := re.fullmatch(r"Object missing required field `(.+)`", reason):
            place = f"{place.rstrip('`')}.{missing[1]}"
        where = f"{name}{place}".strip(".`")
        raise ValueError(f"{malformed(where)} {reason}.") from None


def read_document(path: Path) -> Document:
    """Return what a file of any version holds, with every part of the right type."""
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError("It is too large to be a file of explorer.save.")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"It is damaged, or is not JSON ({error}).") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError("It was not written by explorer.save.")
    version = content.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"It is damaged: its version is {version!r}.")
    if version > VERSION:
        raise ValueError(
            f"It has version {version} of the format, and this tgp_widgets reads up to "
            f"{VERSION}. Install a newer tgp_widgets."
        )
    document: Document = as_record(content, Document)
    return document


def write_document(path: PathLike, document: Document) -> None:
    text = json.dumps(msgspec.to_builtins(document), indent=1, allow_nan=False)
    content = f"{text}\n".encode()
    if len(content) > _MAX_BYTES:
        raise ValueError(
            f"The file would take {len(content) / 1e6:.0f} MB; the limit is "
            f"{_MAX_BYTES / 1e6:.0f}. Save with fewer added points."
        )
    write_atomically(path, content)


def positions(saved: list[int], name: str, size: int) -> Indices:
    """Return the file's positions of some of `size` points, or raise if one is beyond those."""
    if any(position >= size for position in saved):
        raise ValueError(f"It is damaged: held-out {name} must be numbered from 0 to {size - 1}.")
    return np.array(saved, dtype=np.intp)


def _columns(rows: Observations) -> dict[str, Floats]:
    """Return the rows' numbers by the file's names for them, in the order of the hash."""
    covariates = {"covariates": rows.covariates} if rows.covariates.shape[1] else {}
    return {
        "x": rows.axis.to_numbers(rows.x),
        "y": rows.y,
        **covariates,
        **dict(sorted(rows.per_row.items())),
    }


def _level_labels(x: Floats, axis: Axis) -> dict[int, list[str]]:
    return {i: list(map(str, axis.parts[i].to_user(x[:, i]))) for i in axis.categorical}


def identity(cells: Rows, version: int) -> Data:
    """Return the number of rows and their SHA-256, as that version of the format computes it."""
    digest = hashlib.sha256()
    rows = cells.long
    if cells.names and not cells.component:
        rows = replace(rows, covariates=cells.output[:, None].astype(float))
    columns = _columns(rows)
    texts = _level_labels(rows.x, rows.axis) if version >= LABELLED else {}
    if texts:
        columns["x"] = np.delete(columns["x"], list(texts), axis=1)
    for column in columns.values():
        digest.update((column + 0.0).astype("<f8").tobytes())  # adding zero turns -0 into 0
    for labels in texts.values():
        digest.update(json.dumps(labels).encode())
    if version >= LABELLED and rows.groups is not None:
        digest.update(json.dumps(rows.groups.keys.tolist()).encode())
    if version >= LABELLED and (ties := rows.correlation) is not None:
        for block in np.array_split(np.arange(len(ties)), 1 + len(ties) // _BLOCK):
            digest.update((ties.take(block).between(ties) + 0.0).astype("<f8").tobytes())
    return Data(len(rows), digest.hexdigest())


def x_record(x: Floats, axis: Axis) -> list[Any]:
    """Return x for the file: in the user's numbers, and with each level's label."""
    values = axis.to_numbers(x).astype(object)
    for index, labels in _level_labels(x, axis).items():
        values[:, index] = labels
    return list(values.tolist())


def _numbers(name: str, values: Any, shape: tuple[int, ...]) -> Floats:
    values = np.array(values, dtype=object)
    is_numeric = all(type(value) in (int, float) and abs(value) < 1e300 for value in values.flat)
    if not is_numeric or values.shape != (shape if shape[0] else (0,)):
        raise ValueError(f"It is damaged: {name!r} needs a finite number for each added point.")
    return values.astype(np.float64).reshape(shape)


def read_x(saved: list[Any], shape: tuple[int, ...], axis: Axis, version: int) -> Floats:
    """Return the engine's x of this shape, from what `x_record` gave."""
    values = np.array(saved, dtype=object)
    for index in axis.categorical if version >= LABELLED and values.shape == shape else ():
        labels = values[:, index]
        if not all(isinstance(label, str) for label in labels):
            raise ValueError(f"It is damaged: {axis.inputs[index]!r} needs a label for each point.")
        values[:, index] = axis.parts[index].read(pd.Series(labels), "A saved point").tolist()
    x = axis.from_numbers(_numbers("x", values.tolist(), shape), "An added point")
    if not axis.has_codes(x):
        raise ValueError("It is damaged: an added point has a level that the data do not.")
    return x


def _plain(label: Any) -> Any:
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    is_plain = isinstance(label, str | int) or (isinstance(label, float) and np.isfinite(label))
    return label if is_plain else str(label)


def _labels(groups: Membership) -> list[list[Any] | None]:
    pairs = zip(groups.keys, groups.labels, strict=True)
    return [None if key is None else list(map(_plain, labels)) for key, labels in pairs]


def _label_table(saved: list[Any] | None, names: Sequence[Any], size: int) -> pd.DataFrame:
    rows = [[None] * len(names) if row is None else row for row in saved or ()]
    if len(rows) != size or any(not isinstance(r, list) or len(r) != len(names) for r in rows):
        raise ValueError("It is damaged: 'groups' needs the labels of each point, or null.")
    return unlabelled(pd.DataFrame(rows, columns=list(names), dtype=object))


def point_fields(points: Rows) -> dict[str, Any]:
    """Return the fields of the file's `Points`."""
    fields = as_keywords({name: column.tolist() for name, column in _columns(points.long).items()})
    fields["x"] = x_record(points.x, points.axis)
    if points.groups is not None:
        fields["groups"] = _labels(points.groups)
    if points.names:
        fields["output"] = [points.names[index] for index in points.output]
    if not points.has_one_output:
        del fields["covariates"]
    return fields


def _covariates(saved: Points, rows: Rows, size: int) -> Floats:
    """Return the points' covariates: a component's, or the index of their output, or none."""
    if rows.names and (saved.output is None or not set(saved.output) <= set(rows.names)):
        raise ValueError(f"It is damaged: a point's output must be one of {rows.names}.")
    shape = size, rows.long.covariates.shape[1]
    if not rows.has_one_output:
        return _numbers("output", [[rows.names.index(n)] for n in saved.output or ()], shape)
    return _numbers("covariates", saved.covariates, shape) if shape[1] else np.empty(shape)


def read_points(saved: Points, rows: Rows, size: int, version: int) -> Rows:
    """Return `size` saved points that are like the user's rows.

    Their errors are independent until `with_correlations`.
    """
    quantities = list(rows.long.per_row)
    if saved.censored is not None:  # added points may be, whether or not the user's rows are
        quantities.append(CENSORED)
    inputs = [part.name for part in rows.axis.named.parts]
    lists = with_each_input(msgspec.structs.asdict(saved), lambda: inputs)
    per_row = {name: _numbers(name, lists.get(name), (size,)) for name in quantities}
    for name, values in per_row.items():
        if name == CENSORED and not np.isin(values, list(WORDS)).all():
            raise ValueError(f"It is damaged: {name} must be a whole number from -2 to 2.")
        if name != CENSORED and (values < 0 if is_x_error(name) else values <= 0).any():
            raise ValueError(f"It is damaged: {name} must be positive.")
    ties = None if rows.ties is None else rows.ties.untied(size)
    if rows.groups is not None and version >= LABELLED:
        table = _label_table(saved.groups, rows.groups.names, size)
        if size:
            ties = Membership.of(table).spelt_as(rows.groups)
    return rows.changed(
        x=read_x(saved.x, (size, *rows.x.shape[1:]), rows.axis, version),
        y=_numbers("y", saved.y, (size,)),
        covariates=_covariates(saved, rows, size),
        positions=np.arange(size),
        labels=None,
        per_row=per_row,
        notes=(),
        ties=ties,
    )


def correlation_blocks(points: Rows) -> list[CorrelationBlock]:
    """Return a block of correlations for each matrix that some of the points came with."""
    if (ties := points.long.correlation) is None:
        return []
    sources = np.array([*map(id, ties.matrices), 0])[ties.source]
    blocks = [np.flatnonzero(sources == source) for source in pd.unique(sources[ties.source >= 0])]
    return [CorrelationBlock(b.tolist(), ties.take(b).matrix().tolist()) for b in blocks]


def with_correlations(saved: list[CorrelationBlock] | None, points: Rows) -> Rows:
    """Return the points with the correlations of their errors that the file has."""
    if not saved:
        return points
    damaged = ValueError("It is damaged: 'correlations' is malformed.")
    if points.long.correlation is None:
        raise damaged
    matrices = []
    source = np.full(len(points), -1)
    index = np.arange(len(points))
    for number, block in enumerate(saved):
        indices = positions(block.points, "points", len(points))
        matrix = _numbers("matrix", block.matrix, (len(indices), len(indices)))
        is_twice = (source[indices] >= 0).any() or len(set(indices)) < len(indices)
        if is_twice or not np.allclose(matrix.diagonal(), 1):
            raise damaged
        check_correlation(Correlation.of(matrix), indices)
        matrices.append(matrix)
        source[indices] = number
        index[indices] = np.arange(len(indices))
    return points.changed(ties=Correlation(tuple(matrices), source, index))


def _by_row_record(name: str, value: Any, rows: Observations, reading: Reading) -> Any:
    if value is None or reading.names_columns(value):
        return list(map(_plain, value)) if isinstance(value, list | tuple) else value
    columns = None
    if name == "groups" and rows.groups is not None:
        columns = list(map(_plain, rows.groups.names))
        values = _labels(rows.groups)
    else:
        values = as_words(rows.censored).tolist()
    by_position = dict(zip(rows.positions.tolist(), values, strict=True))
    return ByRow([by_position.get(row) for row in range(reading.arguments.given_rows)], columns)


def by_row_records(settings: Settings) -> dict[str, Any]:
    """Return groups and censored for the file: columns' names, or else a value for each row."""
    reading = settings.reading
    flags = {
        output: _by_row_record(CENSORED, own[CENSORED], own.rows, reading)
        for output, own in settings.own.items()
    }
    groups = _by_row_record("groups", settings["groups"], reading.rows.long, reading)
    return {"groups": groups, CENSORED: gathered(CENSORED, flags)}


def read_by_row(name: str, saved: Any, present: Any, reading: Reading) -> Any:
    """Return the saved value of groups, or of one output's censored.

    If this explorer has values for each row, they stay: they are data, which the hash compares.
    """
    record = as_record(saved, ByRowSetting, f"settings.{name}")
    if not isinstance(record, ByRow):
        return record
    if present is not None and not reading.names_columns(present):
        return present
    if len(record.by_row) != (size := reading.arguments.given_rows):
        raise ValueError(
            f"It was saved for other data: it had {len(record.by_row):,} rows, and this explorer "
            f"has {size:,}."
        )
    if name == CENSORED:
        return np.array(record.by_row, dtype=object)
    if record.columns is None:
        raise malformed("settings.groups.columns")
    return _label_table(record.by_row, record.columns, size).astype("category")


def saved_reading(saved: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """Return what to assign so that the table is read as the file's settings say.

    What a file of an earlier version does not say stays as it is.
    """
    reading = settings.reading
    wanted = {name: saved[name] for name in READ if name in saved}
    if "groups" in wanted:
        wanted["groups"] = read_by_row("groups", wanted["groups"], settings["groups"], reading)
    if CENSORED in wanted:
        flags = {
            output: read_by_row(CENSORED, part, settings.own[output][CENSORED], reading)
            for output, part in spread(CENSORED, wanted[CENSORED], reading.rows.outputs).items()
        }
        wanted[CENSORED] = gathered(CENSORED, flags)
    return wanted
