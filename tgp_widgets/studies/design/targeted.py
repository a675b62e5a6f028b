"""`tgp.TargetedDesign`: search for the settings that give a target, in few runs.

It refuses measurements that are told twice, as when a notebook cell is rerun.
"""

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from tgp_widgets._files import PathLike
from tgp_widgets._hooks import draw
from tgp_widgets._notes import Notes, Summarised, Summary
from tgp_widgets._text import count, listing
from tgp_widgets._types import Indices
from tgp_widgets.calibration.check import Calibration
from tgp_widgets.data.columns import as_table, is_table
from tgp_widgets.engine.cell_progress import cell_progress
from tgp_widgets.engine.checks.repeats import BEYOND_CHANCE, REMEDY, Repeats, chance_of, last_place
from tgp_widgets.engine.joint_result import JointFit
from tgp_widgets.engine.planning.suggestions import read_count
from tgp_widgets.engine.result import Fit
from tgp_widgets.studies.design import saving, wording
from tgp_widgets.studies.design.brief import Brief
from tgp_widgets.studies.design.stage import IMPLAUSIBLE, MAX_BATCH, Stage

_HISTORY = ("runs", "failed", "kernel", "chi2", "dof", "p_value", "action", "probability", "status")


@dataclass(eq=False)
class Campaign:
    """The mutable state of a design. A view works on it from another thread."""

    stage: Stage
    repair: bool
    caveats: Notes = ()  # on the file that it was loaded from
    asked: pd.DataFrame | None = None  # the settings that `ask` has given at this stage
    listeners: list[Callable[[], None]] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def move(self, old: Stage, new: Stage) -> bool:
        """Replace the stage `old` by `new`, and return whether that was done.

        It is not done if another thread has replaced `old` meanwhile.
        """
        with self._lock:
            if self.stage is not old:
                return False
            self.stage = new
            self.asked = None
        self.announce()
        return True

    def change(self, step: Callable[[Stage], Stage]) -> Stage:
        """Apply `step`, again if another thread came between, and return the stage from before."""
        while True:
            old = self.stage
            if self.move(old, step(old)):
                return old

    def drop_simulated(self) -> Stage:
        """Go on from the real runs alone, and return the stage from before."""
        return self.change(lambda stage: stage.without_simulated(self.repair))

    def announce(self) -> None:
        for listener in list(self.listeners):
            listener()

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.caveats, *wording.remarks(self.stage), *self.stage.fit.notes)


def _table(data: Any, argument: str) -> pd.DataFrame:
    if not is_table(data) or (table := as_table(data, argument)) is None:
        raise TypeError(
            f"{argument} must be a table, with a row for each run and a column for each input and "
            f"output, not a {type(data).__name__}."
        )
    return table


def _switch(argument: str, given: Any) -> bool:
    if given not in (True, False):
        raise TypeError(f"{argument} must be True or False, not {given!r}.")
    return bool(given)


def _before_last_batch(stage: Stage) -> Stage:
    if not stage.batches:
        raise ValueError(
            "There is no batch to take back. To change the starting runs, start a new design."
        )
    return stage.before(len(stage.batches))


class TargetedDesign(Summarised):
    """Searches for the settings at which the outputs meet a target, starting from your theory.

    Give your loop a budget, since a target on the very edge of what can be had may never be
    decided. Pin `noise_sd` if you know it: from few runs, a sharp feature can pass for noise.

    Args:
        runs: A table of the runs so far: their settings and their outputs. Other columns are
            ignored, but for one of True and False that is named `simulated`.
        x: The columns of the settings: numbers, dates, durations or, among several, categories.
        y: The columns of the outputs.
        model: Your theory, as for `tgp.fit`. With none, use `lambda x: 0`.
        domain: Where to search, for each input by name: (start, end); or a range, a set or a list
            of the only values allowed. A list of two numbers is a start and an end. An integer
            column with integer ends takes only whole numbers, unless the runs already cover every
            combination, as on a coded grid. For whole days, give a `pd.date_range`. A category's
            levels must have runs. Your model is still called between the allowed values.
        target: The value wanted of each output: a list, or a dict by output. For counts it is a
            share or a rate.
        tolerance: Likewise, how far from it the output's mean may be, either way.
        repair: Whether an implausible batch adds a term to the kernel, and holds back a verdict.
        arguments: Others of `tgp.fit`, with error bars, trials, exposure and censoring by column
            name. It refuses `groups`, `noise_cov`, a GPyTorch kernel, `correction="taylor"` and
            `inference="mcmc"`. Every column that the model reads must be in x, and an `ODE` over
            dates needs its t0.

    Example:
        The examples of the methods go on from here.

        >>> measure = lambda runs: {"heat": runs["heat"], "rise": np.tanh(runs["heat"])}
        >>> runs = measure({"heat": [0, 1, 2, 3]})
        >>> design = tgp.TargetedDesign(
        ...     runs, x="heat", y="rise", model=lambda heat: heat / 3, noise_sd=0.002,
        ...     domain={"heat": (0.0, 3.0)}, target=0.5, tolerance=0.01,
        ... )
    """

    @cell_progress("Fitting")
    def __init__(
        self,
        runs: Any,
        *,
        x: Any,
        y: Any,
        model: Any,
        domain: Any,
        target: Any,
        tolerance: Any,
        repair: bool = True,
        **arguments: Any,
    ) -> None:
        table = _table(runs, "runs")
        repair = _switch("repair", repair)
        brief = Brief.of(table, x, y, model, target, tolerance, {"domain": domain, **arguments})
        columns = brief.columns
        kernel = str(brief.arguments.kernel)
        stage = Stage.of(brief, columns.read(table), columns.is_simulated(table), kernel)
        self._campaign = Campaign(stage, repair)

    @property
    def status(self) -> str:
        """One of "searching", "found" and "unreachable". You can go on after either verdict.

        "Unreachable" is no proof: a peak that is narrower than the gaps between runs can be missed.
        """
        return self._campaign.stage.status

    @property
    def best(self) -> pd.Series:
        """The setting that is likeliest to meet the target, by input."""
        stage = self._campaign.stage
        return stage.table_at(stage.target_search.best[0][None]).iloc[0].rename("best")

    @property
    def probability(self) -> float:
        """The probability that f is within the tolerance at `best`, for all the outputs at once."""
        return self._campaign.stage.probability

    @property
    def fit(self) -> Fit | JointFit:
        """The fit of every run so far, with the present kernel."""
        return self._campaign.stage.fit

    @property
    def runs(self) -> pd.DataFrame:
        """Every run so far, with its `batch` (0 at the start) and whether it was `simulated`."""
        return self._campaign.stage.table

    @property
    def history(self) -> pd.DataFrame:
        """A row for each batch: its check, the `action` taken, and how things stood after it.

        The check is in `runs`, `failed`, `kernel`, `chi2`, `dof` and `p_value`. `probability` and
        `status` are those after it.
        """
        records = list(map(asdict, self._campaign.stage.batches))
        return pd.DataFrame(records, pd.RangeIndex(1, len(records) + 1, name="batch"), _HISTORY)

    @property
    def notes(self) -> tuple[str, ...]:
        """What to know about the search and its fit, in sentences."""
        return self._campaign.notes

    @property
    def repair(self) -> bool:
        """Whether an implausible batch is acted on, or only recorded. It can be assigned."""
        return self._campaign.repair

    @repair.setter
    def repair(self, repair: bool) -> None:
        self._campaign.repair = _switch("repair", repair)
        self._campaign.announce()

    @cell_progress("Choosing the runs")
    def ask(self, n: int = 4) -> pd.DataFrame:
        """The settings to run next. Asking gives the same until you `tell`.

        Args:
            n: How many runs, up to 50. A setting may come more than once.

        Returns:
            A row for each run, with a column for each input.

        Example:
            >>> design.ask(2).shape
            (2, 1)
        """
        campaign = self._campaign
        stage = campaign.stage
        settings = stage.table_at(stage.target_search.probes(read_count(n, MAX_BATCH)))
        campaign.asked = pd.concat([campaign.asked, settings]).drop_duplicates()
        return settings

    @cell_progress("Absorbing the batch")
    def tell(self, runs: Any, *, replicates: bool = False) -> Calibration | None:
        """Check a batch against its prediction, then absorb it. If this fails, nothing changes.

        Args:
            runs: A table with the first runs' columns. The settings need not be those asked for.
                Leave an output empty if it was not measured, and all of them if the run failed.
                Settings near failed runs are then avoided.
            replicates: True says that these are new measurements, even where they equal earlier
                ones. Otherwise results that seem to be told a second time are refused.

        Returns:
            The check, from before the batch was absorbed; None if every run failed.

        Example:
            >>> while design.status == "searching":
            ...     check = design.tell(measure(design.ask(2)))
            >>> design.status, round(float(np.tanh(design.best["heat"])), 1)
            ('found', 0.5)
        """
        table = _table(runs, "runs")
        campaign = self._campaign
        are_new = _switch("replicates", replicates)
        while True:
            old = campaign.stage
            repeated = 0 if are_new else count_exact_repeats(old, table, campaign.asked)
            new, check = old.after(table, campaign.repair, repeated)
            if campaign.move(old, new):
                return check

    @cell_progress("Fitting")
    def undo(self) -> pd.DataFrame:
        """Take back the last batch, and what it did to the kernel. Each call goes one further back.

        Returns:
            The runs that were taken back, which can be corrected and told again.

        Example:
            >>> check = design.tell({"heat": [0.5], "rise": [4.62]})
            >>> check = design.tell(design.undo().assign(rise=0.462))
            >>> len(design.runs)
            5
        """
        left = self._campaign.change(_before_last_batch)
        runs = left.table[left.batch_of_run == len(left.batches)]
        # What was accepted once may be told again.
        self._campaign.asked = runs[list(left.brief.columns.inputs)]
        return runs

    @cell_progress("Fitting")
    def drop_simulated(self) -> pd.DataFrame:
        """Drop the runs that are marked `simulated`, and go on as if they had never been told.

        Returns:
            The runs that were dropped.

        Example:
            >>> check = design.tell({**measure(design.ask(2)), "simulated": [True, True]})
            >>> len(design.drop_simulated())
            2
        """
        left = self._campaign.drop_simulated()
        return left.table[left.is_simulated]

    def save(self, path: PathLike) -> None:
        """Write all but your model as JSON, for `TargetedDesign.load`.

        Args:
            path: The file to write.

        Example:
            >>> design.save("design.json")
        """
        saving.write(path, self._campaign.stage, self._campaign.repair)

    @classmethod
    @cell_progress("Fitting")
    def load(cls, path: PathLike, *, model: Any, **objects: Any) -> Self:
        """Resume a saved design.

        Args:
            path: A file that `save` wrote.
            model: Your theory again. If it has changed, a note says so.
            objects: Arguments that a file cannot hold, such as a `Transform`. A message names them.

        Returns:
            The design, which goes on as it would have.

        Example:
            >>> design.save("design.json")
            >>> later = tgp.TargetedDesign.load("design.json", model=lambda heat: heat / 3)
            >>> later.ask(2).equals(design.ask(2))
            True
        """
        design = cls.__new__(cls)
        design._campaign = Campaign(*saving.read(path, model, objects))
        return design

    def plot(self, panel: str | None = None, *, ax: Any = None) -> Any:
        """Draw it with matplotlib.

        Args:
            panel: "chance", of meeting the target over the settings; "outputs", against the
                tolerance box; "misses", of each run in tolerances; "chi2", of each batch; or
                "progress", of the probability at `best`. None draws them all.
            ax: Axes of your own, to draw one panel in.

        Returns:
            A Figure; or `ax`, if that was given.

        Example:
            >>> design.plot("chance").savefig("chance.png")
        """
        return draw(self._campaign.stage, panel, ax)

    def _summary(self) -> Summary:
        stage = self._campaign.stage
        rows = [
            ("target", wording.aim(stage)),
            ("runs", f"{len(stage.runs):,}"),
            ("kernel", stage.kernel),
        ]
        title = f"Targeted design, after {count(len(stage.batches), 'batch', 'batches')}"
        return Summary(title, rows, [wording.sentence(stage)], self.notes)


def campaign_of(design: TargetedDesign) -> Campaign:
    return design._campaign


def _in_any_order(runs: pd.DataFrame) -> Counter[tuple[str, ...]]:
    """Return the runs as a multiset of rows of text, so that tables compare in any order."""

    def text(cell: Any) -> str:
        return "" if pd.isna(cell) else f"{cell:.11g}" if isinstance(cell, float) else str(cell)

    return Counter(tuple(map(text, run)) for run in runs.itertuples(index=False))


def _same_batch(stage: Stage, told: pd.DataFrame) -> int | None:
    """Return the number of an earlier batch that has exactly these runs, failed ones included."""
    wanted = _in_any_order(told)
    for batch in np.flatnonzero(np.bincount(stage.batch_of_run) == len(told)):
        if _in_any_order(stage.runs[stage.batch_of_run == batch]) == wanted:
            return int(batch)
    return None


def _were_asked_for(stage: Stage, runs: pd.DataFrame, asked: pd.DataFrame | None) -> bool:
    """Return whether each run has a setting that was asked for, perhaps rounded."""
    if asked is None:
        return False
    matches = np.ones((len(runs), len(asked)), dtype=bool)
    for name, levels in stage.brief.columns.inputs.items():
        used = runs[name].to_numpy()
        wanted = asked[name].to_numpy()
        if timed := stage.brief.columns.timed.get(name):
            used = timed.read(runs[name])
            wanted = timed.read(asked[name])
        if levels:
            matches &= used[:, None] == wanted
        else:
            matches &= np.isclose(used[:, None], wanted, rtol=1e-11, atol=last_place(used) / 2)
    return bool(matches.any(axis=1).all())


def _refusal(told: pd.DataFrame, repeated: Indices, batches: set[int]) -> ValueError:
    places = [f"batch {batch}" if batch else "the starting runs" for batch in sorted(batches)]
    if len(repeated) == len(told):
        which = f"these results, in {listing(places)}"
        remedy = ""
    else:
        rows = [str(label) for label in told.index[repeated[:5]]]
        if len(repeated) > len(rows):
            rows.append("others")
        which = (
            f"the results of {len(repeated)} of these {count(len(told), 'run')} "
            f"({'row' if len(rows) == 1 else 'rows'} {listing(rows)}), in {listing(places)}"
        )
        remedy = "Tell only the new runs. "
    return ValueError(
        f"The design already has {which}, so nothing was added. {remedy}To correct the last "
        f"batch, call design.undo() and tell it again. {REMEDY}"
    )


def count_exact_repeats(stage: Stage, table: pd.DataFrame, asked: pd.DataFrame | None) -> int:
    """Raise ValueError if the table tells earlier runs again.

    `asked` has the settings that were asked for since the last batch. A simulator without noise
    answers an old setting with the old result, so such runs are let through, unless there is noise.

    Returns:
        How many runs were let through in that way.
    """
    columns = stage.brief.columns
    told = columns.read(table)
    with_results = np.flatnonzero(~columns.has_failed(told))
    fitted_runs = np.flatnonzero(~stage.target_search.space.has_failed)
    outputs: list[Repeats] = []
    is_repeated = np.zeros(len(told), dtype=bool)
    batches: set[int] = set()
    for name, rows in stage.read_outputs(told).items():
        repeats = Repeats.of(stage.solution.outputs[name].posterior, rows)
        outputs.append(repeats)
        is_repeated[with_results[rows.positions[repeats.is_twin]]] = True
        batches.update(stage.batch_of_run[fitted_runs[repeats.originals]].tolist())
    if (same := _same_batch(stage, told)) is not None:
        is_repeated[:] = True
        batches = {same}
    if not len(repeated := np.flatnonzero(is_repeated)):
        return 0
    chance = chance_of(outputs)
    if _were_asked_for(stage, told[is_repeated], asked):
        if chance >= BEYOND_CHANCE:
            return 0
        if not any(output.shows_noise for output in outputs):
            return len(repeated)
    elif same is None and chance >= IMPLAUSIBLE:
        return 0
    raise _refusal(told, repeated, batches)
