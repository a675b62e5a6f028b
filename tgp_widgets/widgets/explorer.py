"""`Explorer`: traits and messages, joined to a session and its controller."""

from collections.abc import Mapping
from typing import Any

import anywidget
import pandas as pd
import traitlets

from tgp_widgets._errors import suggests_keywords
from tgp_widgets._files import PathLike, write_atomically
from tgp_widgets._text import count, error_text, suggestion
from tgp_widgets.calibration.check import Calibration
from tgp_widgets.engine.result import Fit
from tgp_widgets.export.page import bundled
from tgp_widgets.widgets.ahead.offline import as_page
from tgp_widgets.widgets.control.controller import Callback, Controller
from tgp_widgets.widgets.control.start import Start
from tgp_widgets.widgets.heap import release_freed_memory
from tgp_widgets.widgets.messages import takeaway
from tgp_widgets.widgets.messages.wire import encode
from tgp_widgets.widgets.session.editor import Editor
from tgp_widgets.widgets.session.formulas import formula_of, model_of_formula
from tgp_widgets.widgets.session.menus import TRAITS
from tgp_widgets.widgets.session.session import HELD_OUT, Session
from tgp_widgets.widgets.session.settings import NAMED

_PATIENCE_SECONDS = 4.0  # for a result that a picture or a download is waiting for
_OF_THE_PAGE = (
    "dragging",
    "blending",
    "moving",
    "tab",
    "slice",
    "zoom",
    "by_group",
    "next",
    "parameters",
)


class _Checked(traitlets.Any):
    allow_none = False  # or traitlets would let None past the validator


def _setting(name: str) -> traitlets.Any:
    trait = _Checked(TRAITS[name].default, help=TRAITS[name].meaning).tag(sync=True)
    if name not in NAMED:
        return trait

    def to_json(value: Any, explorer: "Explorer") -> Any:
        return explorer._running and explorer._session.settings.to_page(name, value)

    def from_json(sent: Any, explorer: "Explorer") -> Any:
        return explorer._session.settings.from_page(name, sent)

    return trait.tag(to_json=to_json, from_json=from_json)


def _output(name: str, of: str = "_running") -> traitlets.Any:
    """Return a trait that is sent with send_state and never assigned.

    The notifications of traitlets are not thread-safe.
    """

    def to_json(_: Any, explorer: "Explorer") -> Any:
        publisher = getattr(explorer, of)
        return publisher and publisher.outputs.get(name)

    return traitlets.Any(read_only=True).tag(sync=True, to_json=to_json)


class Explorer(anywidget.AnyWidget):
    """The live dashboard that `tgp.explore` returns.

    Each control is a trait, which is checked on assignment and can be observed and linked. The
    results follow in the background. With several outputs, what each has for itself is a dict by
    output, and `focus` says which of them the large panels show. A pin that the present kernel has
    no use for is kept for later.

    Example:
        The examples of the methods go on from here.

        >>> growth, line = tgp.datasets.growth(), tgp.models.linear
        >>> explorer = tgp.explore(growth, x="age", y="height", model=line, held_out=0.2)
        >>> explorer.kernel = "matern32"
    """

    _esm = bundled("explorer.js")
    _css = bundled("explorer.css")

    x_scale = _setting("x_scale")
    groups = _setting("groups")
    censored = _setting("censored")
    model = _setting("model")
    likelihood = _setting("likelihood")
    transform = _setting("transform")
    kernel = _setting("kernel")
    lengthscale = _setting("lengthscale")
    amplitude = _setting("amplitude")
    noise_sd = _setting("noise_sd")
    inverse_temperature = _setting("inverse_temperature")
    likelihood_params = _setting("likelihood_params")
    kernel_params = _setting("kernel_params")
    limits = _setting("limits")
    correction = _setting("correction")
    hyperparameters = _setting("hyperparameters")
    inference = _setting("inference")
    basis = _setting("basis")
    draws = _setting("draws")
    group_curves = _setting("group_curves")
    coupling = _setting("coupling")
    focus = _setting("focus")
    formula = _Checked(
        None, help="The model's formula as text, or None for a function. Assign text to edit it."
    )

    # Traits, because the browser drops stale values of a trait but queues every message.
    _dragging = traitlets.Bool(False).tag(sync=True)
    _blending = traitlets.Bool(False).tag(sync=True)
    _moving = traitlets.Any(None).tag(sync=True)
    _tab = traitlets.Unicode("checks").tag(sync=True)
    _slice = traitlets.Any(None).tag(sync=True)
    _zoom = traitlets.Any(None).tag(sync=True)
    _by_group = traitlets.Bool(False).tag(sync=True)
    _next = traitlets.Any(None).tag(sync=True)
    _parameters = traitlets.Any(None).tag(sync=True)
    _ticket = traitlets.Unicode().tag(sync=True)
    # In a cohort: the tool and the zoom, which one group's view hands on to the next.
    _handed_on = traitlets.Any(None).tag(sync=True)

    _options = _output("_options")
    _formula = _output("_formula")
    _rows = _output("_rows")
    _added = _output("_added")
    _points = _output("_points")
    _frame = _output("_frame")
    _tracks = _output("_tracks")
    _status = _output("_status")
    _job = _output("_job")
    _fault = _output("_fault")
    _comparison = _output("_comparison")
    _search = _output("_search")
    _edits = _output("_edits")
    _trail = _output("_trail")
    _start = _output("_start", of="_start_screen")
    _ranking = _output("_ranking", of="_start_screen")
    _ranking_job = _output("_ranking_job", of="_start_screen")

    def __init__(self, opening: Session | Start) -> None:
        self._running: Controller | None = None  # until the start screen has a table and a model
        self._start_screen = opening if isinstance(opening, Start) else None
        self._parts: dict[str, Any] = {}  # of a dashboard
        self._is_mirroring = False
        if isinstance(opening, Session):
            self._take(opening)
        super().__init__()
        self.on_msg(lambda _, action, buffers: self._receive(action, buffers))
        if isinstance(opening, Session):
            self._run()
        else:
            opening.watchers.append(self.send_state)
            opening.begin = self._begin

    @property
    def _controller(self) -> Controller:
        if self._running is None:
            raise ValueError(
                "The explorer is still on its start screen. Choose the data and a model there, or "
                "give x and y to tgp.explore."
            )
        return self._running

    @property
    def _session(self) -> Session:
        return self._controller.session

    def _take(self, session: Session) -> None:
        self._running = Controller(session)
        self._mirror({*TRAITS, *_OF_THE_PAGE})

    def _run(self) -> None:
        self._session.listeners.append(self._mirror)
        self._controller.watchers.append(self.send_state)
        self._controller.ahead.send = self.send
        self._controller.start()

    def _begin(self, session: Session) -> None:
        """Go from the start screen to the session that it has made."""
        self._take(session)
        self.send_state([*TRAITS, *self._controller.outputs])
        self._run()

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in TRAITS}

    def _mirror(self, changed: set[str]) -> None:
        """Copy what has changed from the session to the traits."""
        state = self._session.settings.values | {
            f"_{name}": getattr(self._session.view, name) for name in _OF_THE_PAGE
        }
        outer = self._is_mirroring
        self._is_mirroring = True
        try:
            for name, value in state.items():
                if name.lstrip("_") in changed:
                    setattr(self, name, value)
            if changed & {"model", HELD_OUT}:  # another table may bring another menu
                self.formula = formula_of(self._session.settings)
        finally:
            self._is_mirroring = outer
        if not (outer or self._cross_validation_lock):  # in which traits are not checked yet
            self._pass_on()  # an observer of the user's may have set another trait meanwhile

    @traitlets.validate(*TRAITS)
    def _check(self, proposal: Any) -> Any:
        name = proposal.trait.name
        value = proposal.value
        settings = self._session.settings
        if value is settings[name]:
            return value
        checked = self._session.checked(name, value, self._settings())
        # What the value implies reaches the session together with it, and is undone with it.
        outer = self._is_mirroring
        self._is_mirroring = outer or not settings.has({name: checked})
        try:
            for other, implied in settings.along_with(name, value, self._settings()).items():
                setattr(self, other, implied)
        finally:
            self._is_mirroring = outer
        return checked

    @traitlets.observe(*TRAITS, *(f"_{name}" for name in _OF_THE_PAGE))
    def _pass_on(self, _: Any = None) -> None:
        """Pass the traits on to the session. Those that were set together arrive together."""
        with self._session.lock:
            if not self._is_mirroring:
                view = {name: getattr(self, f"_{name}") for name in _OF_THE_PAGE}
                self._session.accept(self._settings(), **view)

    @traitlets.validate("formula")
    def _check_formula(self, proposal: Any) -> str | None:
        """Choose the model, whose own text the trait then has. So it cannot be out of step."""
        with self._session.lock:
            settings = self._session.settings
            if proposal.value != formula_of(settings):
                self.model = model_of_formula(settings, proposal.value)
            return formula_of(self._session.settings)

    @traitlets.observe("_ticket")
    def _hand_back(self, change: Any) -> None:
        """Tell the page that its change is taken, so that it can tell an answer from older news."""
        try:
            self._pass_on()
        finally:
            self.send({"ticket": change.new})

    @property
    def fit(self) -> Fit | Any:
        """The last finished result, as `tgp.fit` gives it. After a change, `wait()` first."""
        return self._controller.outcome().fit

    @property
    def calibration(self) -> Calibration | None:
        """The check of `fit` on the held-out points, or None if there are none."""
        return self._controller.outcome().calibration

    @property
    def error(self) -> str | None:
        """Why the last update failed, which leaves `fit` out of date; or why a callback did."""
        runner = self._controller.runner
        if runner.error is not None:
            return error_text(runner.error)
        if runner.is_stopped and runner.answer is None:
            return "The check was cancelled."
        return self._controller.callbacks.fault or None

    @property
    def held_out(self) -> pd.DataFrame:
        """The held-out points. Assign a fraction, a mask, a table or None to replace them.

        The column `origin` is "data", "added", "simulated" or "hand", so this table, or a part of
        it, can be assigned again. The rows of any other table are new points. With groups, the
        column `new_group` says whether a point's group has no training rows. With several outputs,
        a mask may have a column for each, or be a dict of masks, to hold out single cells.
        """
        return self._session.editor.table()

    @held_out.setter
    def held_out(self, held_out: Any) -> None:
        self._session.edit(lambda editor: editor.replace_all(held_out))

    @suggests_keywords
    def add_held_out(
        self,
        data: Any = None,
        *,
        x: Any = None,
        y: Any = None,
        noise_sd: Any = None,
        trials: Any = None,
        exposure: Any = None,
        censored: Any = None,
        groups: Any = None,
        noise_cov: Any = None,
        x_sd: Any = None,
    ) -> None:
        """Add points to check against.

        Args:
            data: A table with the training columns. Optional when x and y are arrays.
            x: A column name or an array. None takes the training column.
            y: Likewise.
            noise_sd: Likewise, for error bars.
            trials: Likewise, for binomial counts.
            exposure: Likewise, for Poisson counts.
            censored: Likewise, for rows whose y is only a limit.
            groups: Likewise, or one label for all. A label that is new stands for a new group.
            x_sd: Likewise, for errors in x.
            noise_cov: The covariance of these points' errors, which are taken as independent of
                the other rows'.

        Example:
            >>> explorer.add_held_out(x=[7.5], y=[127.0])
            >>> len(explorer.held_out)
            121
        """
        self._session.edit(
            lambda editor: editor.add(
                data,
                x=x,
                y=y,
                noise_sd=noise_sd,
                trials=trials,
                exposure=exposure,
                censored=censored,
                groups=groups,
                noise_cov=noise_cov,
                x_sd=x_sd,
            )
        )

    def absorb(self) -> None:
        """Train on the held-out points too, except those placed by hand. `undo` takes it back.

        Example:
            >>> explorer.absorb()
            >>> len(explorer.held_out)
            0
        """
        self._session.edit(Editor.absorb)

    def undo(self) -> None:
        """Take back the last change, to a setting or the held-out points, and all that it brought.

        Example:
            >>> explorer.held_out = None
            >>> explorer.undo()
            >>> len(explorer.held_out)
            120
        """
        self._session.undo()

    def redo(self) -> None:
        """Do again what `undo` took back.

        Example:
            >>> explorer.held_out = None
            >>> explorer.undo()
            >>> explorer.redo()
            >>> len(explorer.held_out)
            0
        """
        self._session.redo()

    def wait(self, timeout: float | None = None) -> None:
        """Return once the results match the controls, or raise the error that prevented it.

        Args:
            timeout: Seconds after which to raise TimeoutError. None waits for ever.

        Example:
            >>> explorer.lengthscale = 3
            >>> explorer.wait()
            >>> explorer.fit.lengthscale
            3.0
        """
        self._controller.wait(timeout)

    def figure(self, name: str) -> Any:
        """One panel, live, for a dashboard of your own.

        Args:
            name: "fit", "discrepancy", "chi2", "residuals", "beta", "ecdf", "coverage",
                "evidence" or "scatter"; and "map", "ranking", "rates", "reliability" or "emulator",
                where the fit has them. With several outputs, those follow the `focus`;
                "fit[lynx]" and "discrepancy[lynx]" stay with one output, and "correlation" shows
                their coupling.

        Returns:
            A bqplot Figure that follows the explorer. Asking again gives the same one. Marks that
            you add on its `scale_x` and `scale_y` stay.

        Example:
            >>> explorer.figure("discrepancy").title
            'Discrepancy'
        """
        from tgp_widgets.widgets.dashboard.figure import LiveFigure, panel_name  # slow to import

        name = panel_name(self._controller, name)
        if name not in self._parts:
            self._parts[name] = LiveFigure(self._controller, name).figure
        return self._parts[name]

    def controls(self) -> Any:
        """The controls, for a dashboard of your own.

        Returns:
            A box of ipywidgets that are linked to the traits. Index it by a trait's name, by
            "held_out", "offers" or "readout", for one of them.

        Example:
            >>> kernel_menu = explorer.controls()["kernel"]
        """
        from tgp_widgets.widgets.dashboard.controls import Controls

        if "controls" not in self._parts:
            self._parts["controls"] = Controls(self._controller)
        return self._parts["controls"]

    def on_result(self, callback: Callback, *, remove: bool = False) -> None:
        """Have a function called now, and in the background after every update but a preview.

        Args:
            callback: `callback(fit, calibration)`. One that raises is named on the screen and in
                `error`, and gives way to the next of the same name.
            remove: Whether to stop calling it instead, or else those of its name.

        Example:
            >>> explorer.on_result(lambda fit, check: print(check.dof, "points checked"))
            120 points checked
        """
        if remove:
            self._controller.callbacks.remove(callback)
        else:
            self.wait()
            callback(self.fit, self.calibration)
            self._controller.callbacks.add(callback)
        self._controller.publish_fault()

    def to_code(self) -> str:
        """The present result, as a program.

        Returns:
            Python that gives it with `tgp.fit`, and spares the names that you already use. A table
            or a model goes by its name in the notebook, or is written out. What cannot be, such as
            a GPyTorch kernel, is `...` for you to fill in.

        Example:
            >>> "kernel='matern32'" in explorer.to_code()
            True
        """
        return takeaway.as_code(self._controller.settled())

    def to_html(self, path: PathLike) -> None:
        """Write the present result and its report as one page, which needs no Python or network.

        Its lengthscale slider takes many more fits: as many as 15 seconds allow, and two at least.

        Args:
            path: The file to write.

        Example:
            >>> explorer.to_html("growth.html")
        """
        write_atomically(path, as_page(self._controller.settled(), self._session.settings))

    def save(self, path: PathLike) -> None:
        """Write the settings and the held-out points as JSON, for `load`.

        Args:
            path: The file to write. It holds neither your table nor your model.

        Example:
            >>> explorer.save("growth.json")
        """
        shown = self._controller.runner.outcome
        self._session.save(path, shown and encode(shown.request.view))

    def load(self, path: PathLike) -> None:
        """Take the settings and held-out points from a file. If this fails, nothing changes.

        Args:
            path: A file that `save` wrote for the same data.

        Example:
            >>> explorer.save("growth.json")
            >>> later = tgp.explore(growth, x="age", y="height", model=line)
            >>> later.load("growth.json")
            >>> later.kernel
            'matern32'
        """
        self._session.load(path)

    def close(self) -> None:
        """Stop the background thread and remove every view. The last results stay.

        Example:
            >>> explorer.close()
        """
        if self.comm is not None:
            if self._start_screen:
                self._start_screen.close()
            if self._running:
                self._running.close()
            for part in self._parts.values():
                part.close()
            self._parts.clear()
            self._msg_callbacks.callbacks.clear()
            self.layout.close()
            release_freed_memory()
        super().close()

    def __repr__(self) -> str:
        if self._running is None and self._start_screen:
            title = self._start_screen.title
            return f"Explorer on its start screen{f': {title}' if title else ''}"
        rows = self._session.editor.rows
        held_out = len(self._session.held_out)
        size = count(len(rows), "cell" if self._session.editor.rows.names else "row")
        return (
            f"Explorer of {rows.long.y_name} against {rows.axis.name}: {size}, "
            f"{count(held_out, 'held-out point')}"
        )

    def _repr_mimebundle_(self, **options: Any) -> Any:
        bundle = super()._repr_mimebundle_(**options)
        running = self._running
        if bundle is not None and running and (outcome := running.at_rest(_PATIENCE_SECONDS)):
            bundle[0].update(takeaway.still(outcome))
        return bundle

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and not hasattr(type(self), name):
            raise AttributeError(f"The explorer has no {name!r}. {suggestion(name, TRAITS)}")
        super().__setattr__(name, value)

    def _export(self, form: str, ticket: str) -> None:
        """Send a download to the page. The ticket tells the view that asked from the others."""
        try:
            if (outcome := self._controller.at_rest(_PATIENCE_SECONDS)) is None:
                raise ValueError("There is no result for these settings yet.")
            table = self._controller.outputs.get("_comparison")
            file = as_page(outcome) if form == "html" else takeaway.download(form, outcome, table)
            self.send({"ticket": ticket, "error": ""}, [file])
        except Exception as error:  # no cell would show it
            self.send({"ticket": ticket, "error": error_text(error)})

    def _receive(self, action: Any, buffers: Any = ()) -> None:
        if action.get("type") == "export":
            self._export(action["form"], action["ticket"])
            return
        reply: Mapping[str, Any] = {}
        try:
            if action.get("type") == "start" and self._start_screen:
                reply = self._start_screen.receive(action, buffers)
            elif action.get("type") == "formula":
                reply = self._controller.type_formula(action["text"])
            else:
                self._controller.receive(action)
        finally:
            if "ticket" in action:  # see js/src/asking.ts
                self.send({"ticket": action["ticket"], **reply})
