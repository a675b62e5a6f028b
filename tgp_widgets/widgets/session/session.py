"""The explorer with no widget, no thread and no fit in it."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from tgp_widgets._files import PathLike
from tgp_widgets._notes import Note
from tgp_widgets.data.axis import Axis
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.outputs.solution import JointSolution
from tgp_widgets.engine.solution import Solution
from tgp_widgets.widgets.session import saving
from tgp_widgets.widgets.session.carrying import carried_x
from tgp_widgets.widgets.session.cell_editor import CellEditor
from tgp_widgets.widgets.session.cells import CellRows
from tgp_widgets.widgets.session.editor import Editor
from tgp_widgets.widgets.session.held_out import HeldOut
from tgp_widgets.widgets.session.inputs import read_view, with_values
from tgp_widgets.widgets.session.output_settings import OutputSettings
from tgp_widgets.widgets.session.readings import READ, Reading
from tgp_widgets.widgets.session.request import Request
from tgp_widgets.widgets.session.settings import Settings, Traits

HELD_OUT = "held_out"  # among the names of what has changed


def _carried_slice(view: Any, old: Axis, new: Axis) -> Any:
    try:
        return with_values(view, lambda at: carried_x(at, old, new, "The slice"))
    except ValueError:  # it lay below zero
        return {**view, "at": None}


@dataclass(frozen=True)
class Viewing:
    """What the page is doing and showing. Unlike a setting, none of it changes the fit."""

    dragging: bool = False
    blending: bool = False  # the page follows the drag by itself
    moving: Any = None  # a point in mid-drag: its id, x and y
    tab: str = "checks"
    slice: Any = None
    zoom: Any = None
    by_group: bool = False  # whole groups are held out
    overlay: Solution | JointSolution | None = None
    next: Any = None  # while "Where next?" is open: its n and its goal
    parameters: Any = None  # of that tab: the `pair` on show, and whether an ODE `solves` for it


@dataclass(frozen=True, eq=False)
class Taken:
    """An offer that was taken, and the settings that it changed."""

    code: str
    sentence: str
    before: Traits
    after: Traits
    asked: Traits  # those of `after` that the offer itself named


class Session:
    """Every change takes the lock, succeeds or changes nothing, and then tells the listeners."""

    def __init__(
        self,
        arguments: Arguments,
        held_out: Any = None,
        split_by: Any = None,
        truth: Callable[..., Any] | None = None,
        by_group: bool | None = None,
    ) -> None:
        # Messages from the browser may arrive on another thread than the user's cells.
        self.lock = threading.RLock()
        is_several = isinstance((reading := Reading.of(arguments)).rows, CellRows)
        editor, settings = (CellEditor, OutputSettings) if is_several else (Editor, Settings)
        self.editor: Editor = editor(reading, held_out, split_by, truth, by_group)
        self.settings: Settings = settings(reading)
        self._taken: dict[str, Taken] = {}
        self.view = Viewing(by_group=self.editor.by_group)
        self.listeners: list[Callable[[set[str]], None]] = []
        # A loaded model that is not the one that was saved, and a note on that.
        self._unlike_saved: tuple[Any, str] = None, ""

    @property
    def held_out(self) -> HeldOut:
        return self.editor.present

    def _state(self) -> dict[str, Any]:
        return self.settings.values | vars(self.view)

    @contextlib.contextmanager
    def _changing(self, *also: str) -> Iterator[None]:
        with self.lock:
            before, held_out = self._state(), self.held_out
            yield
            also += (HELD_OUT,) * (self.held_out is not held_out)
            self.editor.follow(self.settings)
            self.editor.by_group = self.view.by_group
            changed = {name for name, value in self._state().items() if value is not before[name]}
            for listener in self.listeners:
                listener({*changed, *also})

    def _prepared(self, settings: Settings, held_out: HeldOut) -> tuple[Editor, HeldOut]:
        """For the rows as these settings read them. Whatever can refuse a change is here."""
        editor = self.editor.of(settings.reading)
        return editor, editor.carried(held_out)

    def _adopt(self, settings: Settings, editor: Editor) -> None:
        old, view = self.editor, self.view
        self.settings, self.editor = settings, editor
        if editor.grouping.is_default != old.grouping.is_default:
            view = replace(view, by_group=editor.grouping.is_default)
        if (axes := (old.rows.axis, editor.rows.axis))[0].codings != axes[1].codings:
            view = replace(view, slice=_carried_slice(view.slice, *axes))
            view = replace(view, zoom=None, moving=None, overlay=None)
        self.view = view

    def _set(self, settings: Settings) -> None:
        editor, self.editor.history.present = self._prepared(settings, self.held_out)
        self._adopt(settings, editor)

    def _set_as_a_step(self, settings: Settings, held_out: HeldOut) -> None:
        editor, held_out = self._prepared(settings, held_out)
        editor.history.commit(held_out, self.settings.differences(settings))
        self._adopt(settings, editor)

    def checked(self, name: str, value: Any, among: Traits) -> Any:
        """As `Settings.checked`, if the held-out points too can follow."""
        with self.lock:
            checked = self.settings.checked(name, value, among)
            if name in READ:
                reading = {each: among[each] for each in READ} | {name: checked}
                self._prepared(self.settings.accepted(reading), self.held_out)
            return checked

    def assign(self, **values: Any) -> None:
        """Check and set some settings, in this order."""
        with self._changing():
            self._set(self.settings.assigned(values))

    def accept(self, checked: Traits, **view: Any) -> None:
        """Settings that have passed `checked`, all at once. The same is no change."""
        with self.lock:
            state = self._state()
            if any(value is not state[name] for name, value in {**checked, **view}.items()):
                with self._changing():
                    settings = self.settings.accepted(checked)
                    editor, self.editor.history.present = self._prepared(settings, self.held_out)
                    self.view = replace(self.view, **view)
                    self._adopt(settings, editor)

    def look(self, **view: Any) -> None:
        with self._changing():
            self.view = replace(self.view, **view)

    def edit(self, edit: Callable[[Editor], None]) -> None:
        with self._changing(HELD_OUT):
            edit(self.editor)

    def _go(self, is_undo: bool) -> None:
        with self._changing(HELD_OUT):
            if step := self.editor.history.next_step(is_undo):
                settings = self.settings.assigned(step.there)
                editor, held_out = self._prepared(settings, step.held_out)
                editor.history.go(is_undo, held_out)
                self._adopt(settings, editor)

    def undo(self) -> None:
        self._go(is_undo=True)

    def redo(self) -> None:
        self._go(is_undo=False)

    @property
    def taken(self) -> list[Taken]:
        """The offers whose settings still stand."""
        return [each for each in self._taken.values() if self.settings.has(each.asked)]

    def take_offer(self, code: str, sentence: str, changes: Traits) -> None:
        """As one step of the history."""
        with self._changing(HELD_OUT):
            before, after = self.settings, self.settings.assigned(changes)
            self._set_as_a_step(after, self.held_out)
            asked = {name: after[name] for name, value in changes.items() if value is not None}
            self._taken[code] = Taken(code, sentence, *before.differences(after), asked)

    def take_back(self, code: str) -> None:
        """What the user has set since then stays."""
        with self._changing(HELD_OUT):
            for each in self.taken:
                if each.code == code:
                    back = {
                        name: value
                        for name, value in each.before.items()
                        if self.settings.has({name: each.after[name]})
                    }
                    self._set_as_a_step(self.settings.assigned(back), self.held_out)

    def repair(self, kernel: Any, sentence: str) -> None:
        """Take a kernel that the held-out points chose, as one step of the history."""
        with self._changing(HELD_OUT):
            before, after = self.settings, self.settings.assigned({"kernel": kernel})
            used = self.held_out.after_repair(after.name_of("kernel"), sentence)
            self.editor.history.commit(
                used, ({"kernel": before["kernel"]}, {"kernel": after["kernel"]})
            )
            self.settings = after

    def save(self, path: PathLike, shown_slice: Any = None) -> None:
        """`shown_slice` is the one that a result chose, for when the user has not."""
        with self.lock:
            chosen = self.view.slice or shown_slice
            saving.write(path, self.settings, self.held_out, chosen, self.view.by_group)

    def load(self, path: PathLike) -> None:
        with self._changing(HELD_OUT):
            saved = saving.read(path, self.settings)
            editor = self.editor.of(saved.settings.reading)
            # Undo needs the rows read as they were, and the pins that went with that.
            changes = self.settings.differences(saved.settings)
            editor.history.commit(
                saved.held_out, changes if editor is not self.editor else ({}, {})
            )
            self._adopt(saved.settings, editor)
            self._unlike_saved = self.settings.arguments().model if saved.note else None, saved.note
            by_group = editor.grouping.is_default if saved.by_group is None else saved.by_group
            self.view = replace(self.view, slice=saved.view, by_group=by_group)

    def request(self) -> Request:
        """All that a result depends on, as a value that later changes leave alone."""
        editor, settings, view = self.editor, self.settings, self.view
        held_out = editor.present if view.moving is None else editor.moved(*view.moving)
        arguments, (model, unlike) = settings.arguments(), self._unlike_saved
        return Request(
            arguments=arguments,
            settings=dict(settings.values),
            held_out=held_out,
            splits_by_groups=editor.by_group and editor.grouping.is_of_the_fit,
            extent=editor.extent(),
            limits=settings.focused["limits"],
            basis=settings["basis"],
            draws=settings["draws"],
            group_curves=settings["group_curves"],
            dragging=view.dragging or view.moving is not None,
            view=read_view(view.slice, len(held_out.rows.axis.inputs)),
            zoom=view.zoom and (float(view.zoom[0]), float(view.zoom[1])),
            tab=view.tab,
            overlay=view.overlay,
            wish=view.next,
            parameters=view.parameters,
            model_name=settings.name_of("model"),
            problem_names=editor.grouping.names,
            fit_caveats=editor.fit_caveats()
            + (Note("other_model", unlike),) * (model is arguments.model),
            check_caveats=editor.check_caveats(settings.name_of("kernel")),
        )
