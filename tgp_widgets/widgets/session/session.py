"""The explorer with no widget, no thread and no fit in it."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from tgp_widgets._notes import Note
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.model.likelihoods import LIKELIHOODS
from tgp_widgets.engine.solution import Solution
from tgp_widgets.export.files import PathLike
from tgp_widgets.widgets.session import saving
from tgp_widgets.widgets.session.editor import Editor
from tgp_widgets.widgets.session.held_out import HeldOut
from tgp_widgets.widgets.session.inputs import read_view
from tgp_widgets.widgets.session.request import Request
from tgp_widgets.widgets.session.settings import Settings, Traits

HELD_OUT = "held_out"  # among the names of what has changed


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
    overlay: Solution | None = None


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
        self.editor = Editor(arguments, held_out, split_by, truth, by_group)
        self.settings = Settings(arguments, self.editor.rows)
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
            before = self._state()
            yield
            if self.settings["likelihood"] not in self.settings.unsuited:
                self.editor.likelihood = LIKELIHOODS[self.settings["likelihood"]]
            self.editor.by_group = self.view.by_group
            changed = {name for name, value in self._state().items() if value is not before[name]}
            for listener in self.listeners:
                listener({*changed, *also})

    def assign(self, **values: Any) -> None:
        """Check and set some settings, in this order."""
        with self._changing():
            self.settings = self.settings.assigned(values)

    def accept(self, checked: Traits, **view: Any) -> None:
        """Settings that have passed `Settings.checked`, all at once. The same is no change."""
        with self.lock:
            state = self._state()
            if any(value is not state[name] for name, value in {**checked, **view}.items()):
                with self._changing():
                    self.settings.accept(checked)
                    self.view = replace(self.view, **view)

    def look(self, **view: Any) -> None:
        with self._changing():
            self.view = replace(self.view, **view)

    def edit(self, edit: Callable[[Editor], None]) -> None:
        with self._changing(HELD_OUT):
            edit(self.editor)

    def undo(self) -> None:
        with self._changing(HELD_OUT):
            self.settings = self.settings.assigned(self.editor.history.undo())

    def redo(self) -> None:
        with self._changing(HELD_OUT):
            self.settings = self.settings.assigned(self.editor.history.redo())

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
            saved = saving.read(path, self.settings, self.held_out)
            self.editor.history.commit(saved.held_out)
            self.settings = saved.settings
            self._unlike_saved = self.settings.arguments().model if saved.note else None, saved.note
            by_group = self.editor.grouping.is_given if saved.by_group is None else saved.by_group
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
            extent=editor.extent(),
            limits=settings["limits"],
            basis=settings["basis"],
            draws=settings["draws"],
            dragging=view.dragging or view.moving is not None,
            view=read_view(view.slice, len(held_out.rows.axis.inputs)),
            zoom=view.zoom and (float(view.zoom[0]), float(view.zoom[1])),
            tab=view.tab,
            overlay=view.overlay,
            model_name=settings.name_of("model"),
            problem_names=editor.grouping.names,
            fit_caveats=editor.fit_caveats()
            + (Note("other_model", unlike),) * (model is arguments.model),
            check_caveats=editor.check_caveats(settings.name_of("kernel")),
        )
