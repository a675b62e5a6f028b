"""`tgp.fit_groups` and its `Cohort`: the same fit for each group of rows, through joblib."""

import contextlib
import pickle
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from tgp_widgets._errors import reject_unknown
from tgp_widgets._hooks import draw
from tgp_widgets._notes import MODEL, Note, Notes, Summarised, Summary, codes
from tgp_widgets._text import count, error_text, number, suggestion
from tgp_widgets._types import Indices
from tgp_widgets.data.censoring import BackwardFlags
from tgp_widgets.data.columns import read_labels
from tgp_widgets.engine.arguments.outputs import by_output, output_names
from tgp_widgets.engine.arguments.record import ARGUMENTS, Arguments
from tgp_widgets.engine.curves.curve import FittedCurve
from tgp_widgets.engine.diagnostics.misfit import OFF, OK, UNSURE
from tgp_widgets.engine.diagnostics.summary import model_verdict
from tgp_widgets.engine.fit import solve
from tgp_widgets.engine.hyperparameters.estimation import COLLAPSED, Estimate
from tgp_widgets.engine.joint_result import as_fit
from tgp_widgets.engine.problem.preparation import check_settings
from tgp_widgets.studies.measures import hyperparameters_of, measures_of, size_columns, symbol_of

_IS_OFF = {OFF: "yes", UNSURE: "unclear", OK: "not seen"}
_OTHERS = ("model_off", "rows", "at_bound", "notes", "error")


@dataclass(frozen=True)
class GroupResult:
    """The estimates for one group, which are all that a worker sends back.

    A fit's matrices would make a large cohort heavy.
    """

    params: dict[str, float] = field(default_factory=dict)
    measures: dict[str, float] = field(default_factory=dict)
    values: dict[str, float] = field(default_factory=dict)  # the hyperparameters
    best: Estimate | None = None
    notes: Notes = ()
    rows: int = 0
    model_off: str = ""  # one of _IS_OFF's answers
    at_bound: bool = False
    error: str = ""


@dataclass(frozen=True, eq=False)
class Groups:
    """The record behind a `Cohort`: the arguments, and each group's rows and result."""

    arguments: Arguments
    index: pd.Index
    positions: Mapping[Hashable, Indices]
    results: Mapping[Hashable, GroupResult]
    notes: Notes

    @cached_property
    def size_columns(self) -> list[str]:
        """The headings of each output's δ, and then of each one's u_δ."""
        return size_columns(output_names(self.arguments))

    @cached_property
    def table(self) -> pd.DataFrame:
        results = [self.results[key] for key in self.index]

        def part(records: list[dict[str, float]], *columns: str) -> pd.DataFrame:
            return pd.DataFrame(records, self.index, list(columns) or None, dtype=np.float64)

        params = part([result.params for result in results])
        values = part([result.values for result in results])
        measures = [*self.size_columns, "log_evidence"]
        taken = {*measures, *values.columns, *_OTHERS}
        params = params.rename(columns=lambda name: f"model.{name}" if name in taken else name)
        table = pd.concat(
            [params, part([result.measures for result in results], *measures), values], axis=1
        )
        return table.assign(
            model_off=[result.model_off for result in results],
            rows=[result.rows for result in results],
            at_bound=[result.at_bound for result in results],
            notes=[" ".join(result.notes) for result in results],
            error=[result.error for result in results],
        )

    def arguments_of(self, key: Hashable) -> Arguments:
        if key not in self.positions:
            raise KeyError(f"There is no group {key!r}. {suggestion(key, self.index)}")
        return self.arguments.take(self.positions[key])

    def summary(self) -> Summary:
        fitted = self.table[self.table["error"] == ""]
        rows = [("fitted", f"{len(fitted):,} of {len(self.index):,}")]
        for name in self.size_columns if len(fitted) else ():
            label = symbol_of(name)
            low, median, high = map(number, fitted[name].quantile([0, 0.5, 1]))
            rows.append((label, f"median {median}, from {low} to {high}"))
        rows.append(("model at a bound", f"{fitted['at_bound'].sum():,}"))
        by = ", ".join(map(str, self.index.names))
        title = f"Cohort of {count(len(self.index), 'group')}, by {by}"
        return Summary(title, rows, notes=self.notes, answers=[(MODEL, self.finding)])

    @property
    def finding(self) -> str:
        """In how many of the groups the model is off."""
        answers = self.table["model_off"]
        off = int((answers == _IS_OFF[OFF]).sum())
        fitted = count(int((answers != "").sum()), "fitted group")
        if not off:
            return f"The model is clearly off in none of the {fitted}."
        return (
            f"The model is off in {off:,} of the {fitted}. Chance alone can do that to one group "
            "in twenty."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Cohort(Summarised):
    """The result of `tgp.fit_groups`. Iterating gives the keys, and `cohort[key]` is a fit.

    Example:
        The examples of the methods go on from here.

        >>> rates, model = tgp.datasets.puromycin(), tgp.models.michaelis_menten
        >>> cohort = tgp.fit_groups(rates, by="state", x="conc", y="rate", model=model)
        >>> {key: round(cohort[key].model.params["vmax"]) for key in cohort}
        {'treated': 213, 'untreated': 160}
    """

    _groups: Groups

    @property
    def notes(self) -> tuple[str, ...]:
        """The notes on the cohort as a whole, in sentences."""
        return self._groups.notes

    @property
    def table(self) -> pd.DataFrame:
        """A row for each group: parameters, δ, u_δ, hyperparameters, `model_off`, notes, error.

        `model_off` is "yes", "unclear" or "not seen". `at_bound` says whether one of the model's
        parameters is on a bound, and `rows` how many were fitted. Several outputs have columns such
        as `delta[lynx]`; the plots are of the first.
        """
        return self._groups.table.copy()

    def __getitem__(self, key: Hashable) -> Any:
        arguments = self._groups.arguments_of(key)
        result = self._groups.results[key]
        if result.error:
            raise ValueError(f"Group {key!r} has no fit: {result.error}")
        return as_fit(solve(arguments, best=result.best))

    def __len__(self) -> int:
        return len(self._groups.index)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._groups.index)

    def __contains__(self, key: object) -> bool:
        return key in self._groups.positions

    def plot(self, panel: str | None = None, *, ax: Any = None) -> Any:
        """Draw it with matplotlib.

        Args:
            panel: "delta", "u_delta" or "scatter". None draws all three.
            ax: Axes of your own, to draw one panel in.

        Returns:
            A Figure; or `ax`, if that was given.

        Example:
            >>> cohort.plot().savefig("cohort.png")
        """
        return draw(self, panel, ax)

    def _summary(self) -> Summary:
        return self._groups.summary()


def groups_of(cohort: Cohort) -> Groups:
    return cohort._groups


MAX_GROUPS = 100_000
_INTERRUPTED = "Interrupted before this group was fitted."


def _fit_group(key: Hashable, arguments: Arguments) -> tuple[Hashable, GroupResult]:
    """Fit one group, and return its key and its result, which holds any error."""
    try:
        solution = solve(arguments)
        problem = next(iter(solution.outputs.values())).problem
        model = problem.model.source
        params = model.params if isinstance(model, FittedCurve) else {}
        return key, GroupResult(
            params=params | problem.component_params,
            measures=measures_of(solution),
            values=hyperparameters_of(solution),
            best=solution.best,
            notes=solution.notes,
            rows=len(solution.rows),
            model_off=_IS_OFF[model_verdict(solution).status],
            at_bound=problem.model_at_bound,
        )
    except Exception as error:  # a user's model can raise anything
        return key, GroupResult(rows=arguments.given_rows, error=error_text(error))


def _parallel(n_jobs: int | None) -> Any:
    """Return a `joblib.Parallel` that yields results as they finish.

    The "multiprocessing" backend cannot stream results or send a lambda, so loky takes its place.
    """
    import joblib  # late, like all that is slow to load and that few programs need

    backend, configured = joblib.parallel.get_active_backend()
    options = {"return_as": "generator_unordered", "batch_size": 1}
    if backend.supports_return_generator:
        return joblib.Parallel(n_jobs, **options)
    return joblib.Parallel(n_jobs or configured, backend="loky", **options)


def _run(
    keys: Sequence[Hashable],
    arguments_of: Callable[[Hashable], Arguments],
    n_jobs: int | None,
    finish: Callable[[Hashable, GroupResult], None],
) -> None:
    """Fit each group, and call `finish` with its key and its result.

    A worker that dies takes its pool along. The groups in flight are then tried one by one.
    """
    import joblib

    batches = [list(keys)]
    while batches:
        batch = batches.pop()
        waiting = dict.fromkeys(batch)
        parallel = _parallel(n_jobs)
        try:
            tasks = (joblib.delayed(_fit_group)(key, arguments_of(key)) for key in batch)
            with contextlib.closing(parallel(tasks)) as results:
                for key, result in results:
                    finish(key, result)
                    del waiting[key]
        except pickle.PicklingError as error:
            raise TypeError(
                "model: it cannot be sent to another process, or an argument cannot. Use n_jobs=1."
            ) from error
        except Exception as error:
            left = list(waiting)
            in_flight = 2 * joblib.effective_n_jobs(n_jobs)
            if len(batch) == 1:
                failure = (
                    f"The worker stopped ({type(error).__name__}); it may have run out of memory."
                )
                finish(batch[0], GroupResult(error=failure))
            else:
                batches += filter(None, [left[in_flight:], *([key] for key in left[:in_flight])])


def _label_notes(labels: pd.DataFrame, index: pd.Index) -> list[Note]:
    notes = []
    if missing := int(labels.isna().any(axis=1).sum()):
        notes.append(Note("dropped_rows", f"Dropped {count(missing, 'row')} with no group."))
    spellings = index.to_frame().map(lambda label: str(label).strip().casefold())
    if len(alike := index[spellings.duplicated(keep=False).to_numpy()]):
        text = (
            f"Some labels, such as {alike[0]!r}, differ from another only in case or spaces. They "
            "were fitted as separate groups."
        )
        notes.append(Note("alike_labels", text))
    return notes


def _check_flags(arguments: Arguments, labels: pd.DataFrame) -> None:
    """Refuse censoring flags that were read backwards, which a group's few rows may not show."""
    if arguments.censored is None:
        return
    for output in by_output(arguments).values():
        try:
            replace(output, groups=labels.astype("category")).read_rows()
        except BackwardFlags:
            raise
        except (TypeError, ValueError):
            pass  # the group that has the faulty row reports it


def fit_groups(
    data: Any, *, by: Any, n_jobs: int | None = None, progress: bool = True, **arguments: Any
) -> Cohort:
    """Fit the model and its discrepancy for each group of rows.

    A group that fails becomes a row with its error. An interrupt returns what has finished. Inside
    `joblib.parallel_config(backend="dask")` it runs on your Dask cluster.

    Args:
        data: A table.
        by: A column, a list of columns, or an array of labels.
        n_jobs: Processes, as in joblib: -1 uses every core. None is one, unless a
            `joblib.parallel_config` says otherwise.
        progress: Whether to show a progress bar.
        arguments: Those of `tgp.fit`.

    Returns:
        A `Cohort`: a table with a row for each group, and each group's `Fit`.

    Example:
        >>> rates, model = tgp.datasets.puromycin(), tgp.models.michaelis_menten
        >>> cohort = tgp.fit_groups(rates, by="state", x="conc", y="rate", model=model)
        >>> cohort.table["vmax"].round().to_dict()
        {'treated': 213.0, 'untreated': 160.0}
    """
    reject_unknown("fit_groups", arguments, [*ARGUMENTS, "by", "n_jobs", "progress"])
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a whole number other than 0, not {n_jobs!r}.")
    settings = Arguments().updated("fit_groups", data=data, **arguments)
    check_settings(settings)
    labels = read_labels(settings.data, settings.in_row_order("by", by), "by", settings.given_rows)
    _check_flags(settings, labels)
    grouped = labels.groupby(list(labels.columns), observed=True)
    sizes = grouped.size()
    if not 0 < len(sizes) <= MAX_GROUPS:
        raise ValueError(f"by gives {len(sizes):,} groups; it must give 1 to {MAX_GROUPS:,}.")
    order = grouped.ngroup().dropna().sort_values(kind="stable").index.to_numpy()
    index = sizes.index
    parts = np.split(order, sizes.cumsum().to_numpy()[:-1])
    positions: Mapping[Hashable, Indices] = dict(zip(index, parts, strict=True))

    notes = _label_notes(labels, index)
    finished = dict[Hashable, GroupResult]()
    with tqdm(total=len(index), desc="Fitting", unit="group", disable=not progress) as bar:

        def finish(key: Hashable, result: GroupResult) -> None:
            finished[key] = result
            bar.update()

        try:
            _run(list(index), lambda key: settings.take(positions[key]), n_jobs, finish)
        except KeyboardInterrupt:
            text = f"Interrupted after {len(finished):,} of {count(len(index), 'group')}."
            notes.append(Note("interrupted", text))
    if failed := [key for key in index if key in finished and finished[key].error]:
        first = f"{failed[0]!r}: {finished[failed[0]].error}"
        text = f"{count(len(failed), 'group')} failed; see the table's error column. {first}"
        notes.append(Note("failed_groups", text))
    flat = sum(COLLAPSED.code in codes(result.notes) for result in finished.values())
    if flat:
        text = (
            f"In {flat:,} of {count(len(index), 'group')} the amplitude collapsed to zero. Their δ "
            "and u_δ near zero are overconfident, and do not show that the model is right: fit "
            "with hyperparameters='average'."
        )
        notes.append(Note(COLLAPSED.code, text))
    results = {key: finished.get(key, GroupResult(error=_INTERRUPTED)) for key in index}
    return Cohort(Groups(settings, index, positions, results, tuple(notes)))
