"""What the page offers beyond the controls: a comparison, a repair and an overlay."""

import weakref
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, cast

from tgp_widgets._text import number
from tgp_widgets.engine.result import Fit
from tgp_widgets.engine.search import Progress
from tgp_widgets.studies.repair import checked_repair
from tgp_widgets.widgets import comparing
from tgp_widgets.widgets.jobs import Jobs
from tgp_widgets.widgets.request import Outcome, Request
from tgp_widgets.widgets.wire import encode

if TYPE_CHECKING:
    from tgp_widgets.widgets.live import Live


class NextSteps:
    def __init__(self, live: "Live") -> None:
        self._live = cast("Live", weakref.proxy(live))  # a cycle would keep a closed one alive
        self.jobs = Jobs(lambda state: live._publish("_job", state), lambda: live._runner.wait())
        self.overlay: Fit | None = None
        self._overlay_label = ""
        self._compared: Hashable = None  # the conditions of the table on show

    def options(self, request: Request) -> dict[str, Any]:
        live = self._live
        repaired = live._editor.present.repair_of(live._menus["kernel"].name_of(live.kernel))
        said = f"{repaired.sentence} Undo takes that back." if repaired else ""
        conditions = comparing.conditions(request, live._editor.split_groups() is not None)
        is_stale = self._compared is not None and self._compared != conditions
        return {"overlay": self._overlay_label, "repaired": said, "comparison_is_stale": is_stale}

    def close(self) -> None:
        self.jobs.close()
        self.overlay = None

    def take(self, action: Mapping[str, Any]) -> bool:
        """Whether the action was one of these."""
        match action:
            case {"type": "compare", "varied": varied}:
                self._compare(varied)
            case {"type": "apply", "choices": choices}:
                self._apply(choices)
            case {"type": "repair"}:
                self.jobs.start("repair", self._repair)
            case {"type": "cancel"}:
                self.jobs.cancel()
            case {"type": "overlay", "wanted": wanted}:
                self._pin(self._finished() if wanted else None)
            case _:
                return False
        return True

    def _finished(self) -> Outcome:
        runner = self._live._runner
        if runner.outcome is None or runner.outcome.is_preview or runner.error is not None:
            raise ValueError("There is no finished result yet.")
        return runner.outcome

    def _pin(self, outcome: Outcome | None) -> None:
        self.overlay, self._overlay_label = None if outcome is None else outcome.fit, ""
        if outcome is not None:
            fit, menus, given = outcome.fit, self._live._menus, outcome.request.arguments
            names = [menus[kind].name_of(getattr(given, kind)) for kind in comparing.CHOICES]
            numbers = f"δ {number(fit.delta)}, u_δ {number(fit.u_delta)}"
            self._overlay_label = f"{', '.join(names)}; {numbers}"
        self._live._control_changed(None)

    def _compare(self, varied: list[str]) -> None:
        live = self._live
        request, groups = live._request(), live._editor.split_groups()
        models, transforms, kernels = comparing.candidates(live, varied, live._runner.outcome)

        def work(progress: Progress) -> None:
            contest = comparing.contest(request, groups)
            table = contest.run(models, transforms, kernels, progress)
            with live._lock:
                self._compared = comparing.conditions(request, groups is not None)
                live._publish("_comparison", encode(comparing.described(table, contest)))
                live._publish_options(live._request())

        self.jobs.start("compare", work)

    def _apply(self, choices: Mapping[str, str]) -> None:
        """With the sliders on auto, as they were for the row."""
        live = self._live
        chosen = {kind: live._from_json(kind, choices[kind]) for kind in comparing.CHOICES}
        live._assign(chosen | comparing.unpinned(live._request()) | {"likelihood_params": {}})

    def _repair(self, progress: Progress) -> None:
        live, outcome = self._live, self._finished()
        held = outcome.request.held_out
        if outcome.calibration is None:
            raise ValueError("A repair needs held-out points, to see whether it helps.")
        found = checked_repair(outcome.fit, held.observations, outcome.calibration, progress)
        progress(1.0)
        with live._lock:
            if not (
                live._request().has_same_fit(outcome.request)
                and live._editor.present.is_same_as(held)
            ):
                raise ValueError("The settings changed during the search. Try again.")
            before = {"kernel": live.kernel}
            live.kernel = found.kernel
            repaired = held.after_repair(live._as_json()["kernel"], found.sentence)
            live._edit(
                lambda: live._editor.history.commit(repaired, (before, {"kernel": live.kernel}))
            )
