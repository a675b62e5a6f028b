"""`tgp.compare`: models, transforms and kernels, ranked by how well they predict.

Each candidate is scored twice: corrected by its discrepancy, and as the model alone.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence, Set, ValuesView
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from tgp_widgets._errors import reject_unknown
from tgp_widgets._limits import MAX_SCORED
from tgp_widgets._memo import Memo
from tgp_widgets._notes import Note
from tgp_widgets._text import choice, error_text, listing
from tgp_widgets._types import Floats, Indices
from tgp_widgets.calibration.check import require_held_out
from tgp_widgets.calibration.scores import standard_error
from tgp_widgets.calibration.verdict import doubts
from tgp_widgets.data.columns import as_table, is_column_name, is_table, lists_columns
from tgp_widgets.data.headers import header_of
from tgp_widgets.data.splits import read_split, split_groups
from tgp_widgets.engine.arguments.likelihood_choice import default_transform, read_likelihood
from tgp_widgets.engine.arguments.output_rows import Cells, Dataset, later_cells, read_dataset
from tgp_widgets.engine.arguments.outputs import by_output, each_output, output_names
from tgp_widgets.engine.arguments.reader import Reader
from tgp_widgets.engine.arguments.record import ARGUMENTS, Arguments, read_seed
from tgp_widgets.engine.checks.cross_validation import (
    Predictor,
    cross_validate,
    places_among,
    scored_sample,
)
from tgp_widgets.engine.checks.scoring import score_rows
from tgp_widgets.engine.curves.calling import Model
from tgp_widgets.engine.curves.curve import FittedCurve, function_of
from tgp_widgets.engine.curves.fitting import CurveFit
from tgp_widgets.engine.fit import pose, solve
from tgp_widgets.engine.joint_result import as_fit
from tgp_widgets.engine.model.kernels import kernel_label, read_kernel
from tgp_widgets.engine.model.parameters import stem_of
from tgp_widgets.engine.model.transforms import TRANSFORMS, Transform
from tgp_widgets.engine.numerics.progress import Tasks, as_one_task, part_of
from tgp_widgets.engine.problem.preparation import check_settings, curve_fits
from tgp_widgets.engine.problem.stacked import AnyProblem
from tgp_widgets.engine.solution import AnySolution
from tgp_widgets.formulas.declaration import columns_read_by, declaration_of
from tgp_widgets.studies.alone import model_alone, seen_notes
from tgp_widgets.studies.measures import measures_of, size_columns

MAX_CANDIDATES = 500
_SCORED = MAX_SCORED // 4  # the same rows for every candidate
_KEPT_ROWS = 2_000_000  # to which all the curves that are kept were fitted
# Not any iterable: a random forest is one.
_SEVERAL = (Sequence, Set, ValuesView, np.ndarray, pd.Series, pd.Index)
_CHECKS = ("p_value", "beta_p_value", "correlation_p_value", "status")
_RANKING = (
    *("model", "transform", "kernel", "log_score", "log_score_se", "behind", "behind_se"),
    *("model_log_score", "model_behind", "model_behind_se", "model_aicc"),
)
_FINDINGS = (
    *("discrepancy_p_value", *_CHECKS),
    *("log_evidence", "is_elbo", "hyperparameters", "notes", "error"),
)


def _pins_by_kernel(arguments: Arguments, kernels: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return, for each kernel, the arguments that pin only hyperparameters which it has.

    A pin that no kernel has is left in, so that the fit refuses it.
    """
    first = next(iter(by_output(arguments).values()))
    inputs = first.take(np.arange(0)).read_rows().axis.inputs
    names = {}
    for label, kernel in kernels.items():
        parameters = read_kernel(kernel, np.arange(2.0), inputs).names
        names[label] = {*parameters, *(stem_of(name) for name in parameters)}
    pins = {label: dict[str, Any]() for label in kernels}
    others = arguments.kernel_params
    for label, own_names in names.items():
        foreign = set().union(*names.values()) - own_names
        if "lengthscale" in foreign:
            pins[label]["lengthscale"] = None
        if isinstance(others, Mapping):
            pins[label]["kernel_params"] = {n: v for n, v in others.items() if n not in foreign}
    return pins


def _standings(scores: Mapping[int, Floats], groups: Indices | None) -> dict[int, dict[str, float]]:
    """Return each candidate's mean log score and its gap to the best, with standard errors.

    The gap's standard error comes from the paired differences.
    """
    best = max(scores.values(), key=np.mean, default=np.empty(0))
    return {
        index: {
            "log_score": by_row.mean(),
            "log_score_se": standard_error(by_row, groups),
            "behind": (best - by_row).mean(),
            "behind_se": standard_error(best - by_row, groups),
        }
        for index, by_row in scores.items()
    }


class _Curves:
    """One model's curves, fitted to all the rows and without each fold.

    Fitting them can be most of the work, and every kernel and the model alone need the same ones.
    """

    def __init__(self) -> None:
        self._by_fold: dict[int | None, list[CurveFit]] = {}

    def posed(self, arguments: Arguments, tasks: Tasks, fold: int | None = None) -> AnyProblem:
        problem = pose(arguments, tasks, self._by_fold.get(fold, ()))
        if len(self._by_fold) * len(problem.rows) < _KEPT_ROWS:
            self._by_fold[fold] = curve_fits(problem)
        return problem


@dataclass(frozen=True, eq=False)
class Contest:
    """The training rows and the way of scoring, which all the candidates share."""

    training: Arguments
    held_out: Cells | None  # each output's held-out rows; None cross-validates
    groups: Mapping[str, Indices] | None = None  # of each output's held-out rows
    folds: int | None = None
    split_by: Any = None  # for cross-validation
    # By label, for a model that reads other columns: its own contest, or why it can have none.
    of_models: Mapping[str, "Contest | str"] = field(default_factory=dict)

    def _of_model(self, label: str) -> "Contest":
        if isinstance(contest := self.of_models.get(label, self), str):
            raise ValueError(contest)
        return contest

    def _scores(
        self,
        solution: AnySolution,
        predictor: Predictor,
        refit: Callable[[Arguments, int], Predictor],
    ) -> tuple[Floats, Indices | None]:
        """Return the log score of each value of y that is scored, and its group."""
        if self.held_out is None:
            given = solution.arguments, predictor, self.folds, self.split_by
            folds = itertools.count()  # which come in the same order for every candidate
            scored = cross_validate(*given, lambda rest: refit(rest, next(folds)), _SCORED)
            return scored.scores.log_score, scored.groups
        scores = []
        groups = []
        for name, cells in self.held_out.items():
            kept, _ = scored_sample(cells, _SCORED // len(self.held_out), predictor.seed)
            scores.append(score_rows(predictor.posteriors[name], cells.take(kept)).log_score)
            if self.groups is not None:
                groups.append(self.groups[name][kept])
        return np.concatenate(scores), np.concatenate(groups) if groups else None

    def _judge(
        self, solution: AnySolution, tasks: Tasks, curves: _Curves
    ) -> tuple[dict[str, Any], Floats, Indices | None]:
        """Return one candidate's entries in the table, its log scores, and their groups."""
        seen = (note for output in solution.outputs.values() for note in seen_notes(output.problem))
        notes = [*seen, *solution.notes]
        model = solution.problem.first.model.source
        row: dict[str, Any] = {
            **measures_of(solution),
            "model_aicc": model.aicc if isinstance(model, FittedCurve) else np.nan,
            "is_elbo": not solution.problem.is_gaussian,
            "hyperparameters": as_fit(solution).hyperparameters,
            "discrepancy_p_value": solution.test_discrepancy().p_value,
        }
        if self.held_out is not None:
            check = solution.validate_cells(self.held_out, tasks=tasks)
            row |= {name: getattr(check, name) for name in _CHECKS}
            notes += doubts(check.notes)
        row["notes"] = tuple(dict.fromkeys(notes))

        def refit(rest: Arguments, fold: int) -> Predictor:
            return solve(rest, curves.posed(rest, tasks, fold), tasks=tasks).predictor

        return row, *self._scores(solution, solution.predictor, refit)

    def scores_alone(
        self, solution: AnySolution, tasks: Tasks, curves: _Curves | None = None
    ) -> Floats | Note:
        """Return the model's own scores; or a note, which leaves the rest of the row standing."""
        known = curves or _Curves()
        try:
            whole = model_alone(solution.arguments, solution.problem, tasks)
            return self._scores(
                solution,
                whole,
                lambda rest, fold: model_alone(rest, known.posed(rest, tasks, fold), tasks, whole),
            )[0]
        except ValueError as error:
            return Note("unscored_alone", f"The model alone has no score. {error_text(error)}")

    def run(
        self,
        models: Mapping[str, Any],
        transforms: Mapping[str, Any],
        kernels: Mapping[str, Any],
        progress: Callable[[float], None],
    ) -> pd.DataFrame:
        """Fit and score every combination, and return the table, best first.

        Each mapping is from a label to the argument. The table's notes are tuples.
        """
        candidates = list(itertools.product(models, transforms, kernels))
        rows = list[dict[str, Any]]()
        scores = dict[int, Floats]()
        groups = None
        alone = dict[str, Floats | Note]()
        model_scores = dict[int, Floats]()
        pins = _pins_by_kernel(self.training, kernels)
        known = Memo[_Curves]()
        for index, (model, transform, kernel) in enumerate(candidates):
            curves = known.get((model, transform), _Curves)
            row = {"model": model, "transform": transform, "kernel": kernel}
            tasks = as_one_task(part_of(progress, index, len(candidates)))
            try:
                contest = self._of_model(model)
                arguments = replace(
                    contest.training,
                    model=models[model],
                    transform=transforms[transform],
                    kernel=kernels[kernel],
                    limits=self.training.limits if "sigmoid" in transform else None,
                    **pins[kernel],
                )
                solution = solve(arguments, curves.posed(arguments, tasks), tasks=tasks)
                entries, scores[index], groups = contest._judge(solution, tasks, curves)
                rows.append({**row, **entries, "error": ""})
            except (ValueError, TypeError) as error:
                rows.append({**row, "is_elbo": False, "notes": (), "error": error_text(error)})
            if index in scores:
                if model not in alone:  # once, so that a model cannot be behind itself
                    alone[model] = contest.scores_alone(solution, tasks, curves)
                of_model = alone[model]
                if isinstance(of_model, Note):
                    rows[index]["notes"] += (of_model,)
                else:
                    model_scores[index] = of_model
            progress((index + 1) / len(candidates))
        for prefix, by_candidate in (("", scores), ("model_", model_scores)):
            for index, standing in _standings(by_candidate, groups).items():
                rows[index] |= {prefix + name: value for name, value in standing.items()}
        sizes = size_columns(output_names(self.training))
        table = pd.DataFrame(rows, columns=[*_RANKING, *sizes, *_FINDINGS])
        return table.sort_values("log_score", ascending=False, kind="stable", ignore_index=True)


def _labelled(argument: str, given: Any, label: Callable[[Any], str]) -> dict[str, Any]:
    """Return one candidate or several as a dict by label. A repeated label gets a prime."""
    if isinstance(given, Mapping):
        by_label = {str(name): value for name, value in given.items()}
    else:
        by_label = {}
        is_several = isinstance(given, _SEVERAL) and not isinstance(given, str)
        for value in given if is_several else [given]:
            name = label(value)
            while name in by_label:
                name += "′"
            by_label[name] = value
    if not by_label:
        raise ValueError(f"{argument} is empty. Give at least one.")
    return by_label


def _model_label(model: Any) -> str:
    declaration = declaration_of(model)
    if declaration and (declaration.function is None or declaration.roles):
        return declaration.label
    source = function_of(model)
    return (
        str(getattr(source, "__name__", type(source).__name__))
        .strip("_")
        .replace("<lambda>", "model")
    )


def _contest(given: Arguments, read: Dataset, held_out: Any, split_by: Any, folds: Any) -> Contest:
    """Return the `Contest` that the arguments ask for: held-out rows, or cross-validation."""
    split_by = given.in_row_order("split_by", split_by)
    rows = read.any
    if held_out is None:
        return Contest(given, None, folds=folds, split_by=split_by)
    if folds is not None:
        raise ValueError("Give held_out or folds, not both.")
    if is_table(held_out):
        readers = {
            name: Reader(
                output, read.rows[name], read_likelihood(output.likelihood, read.rows[name])
            )
            for name, output in read.each.items()
        }
        later = later_cells(readers, held_out)
        require_held_out(len(later))
        return Contest(given, later, _counted_together(later))
    groups = split_groups(given.data, split_by, rows, given.given_rows)
    random = np.random.default_rng(read_seed(given.seed))
    # A mask may cut through groups, unless split_by says that it must not.
    units = groups if split_by is not None or np.ndim(held_out) == 0 else None
    held_out = given.in_row_order("held_out", held_out)
    mask = read_split(held_out, rows, given.given_rows, units, random)
    training = given.take(np.setdiff1d(np.arange(given.given_rows), rows.positions[mask]))
    cells = {
        name: replace(output_rows.take(is_held), notes=())
        for name, output_rows in read.rows.items()
        if (is_held := mask[places_among(output_rows, rows)]).any() or len(read.rows) == 1
    }
    if groups is None:
        return Contest(training.on_axis(rows.axis), cells, _counted_together(cells))
    by_output = {
        name: groups[places_among(output_rows, rows)] for name, output_rows in cells.items()
    }
    return Contest(training.on_axis(rows.axis), cells, by_output)


def _counted_together(cells: Cells) -> dict[str, Indices]:
    """Return labels, by output, that held-out values share if their scores are not independent.

    Those are the values of one group, or else of one row.
    """
    return {
        name: rows.positions if rows.groups is None else rows.groups.codes
        for name, rows in cells.items()
    }


def _with_common_rows(table: Any, x: Any, models: Mapping[str, Any]) -> Any:
    """Return the table with x blanked in each row that lacks a column of some model.

    Every candidate then drops the same rows, and so is scored on the same.
    """
    if not (is_table(table) and any(map(columns_read_by, models.values()))):
        return table
    table = as_table(table)
    names = [name for model in models.values() for name in columns_read_by(model).names]
    headers = [header for name in names if (header := header_of(table, name)) in table]
    is_lacking = table[headers].isna().any(axis=1).to_numpy()
    if not is_lacking.any():
        return table
    first = x[0] if lists_columns(table, x) else x
    if not is_column_name(first, table) or (header := header_of(table, first)) not in table:
        raise ValueError(
            f"Some rows lack {listing(list(dict.fromkeys(names)), 'or')}, which only some models "
            "may read. Drop those rows, so that all are scored on the same."
        )
    table[header] = table[header].mask(is_lacking)
    return table


def compare(
    data: Any = None,
    *,
    model: Any,
    transform: Any = None,
    kernel: Any = "rbf",
    held_out: Any = None,
    split_by: Any = None,
    folds: int | None = None,
    progress: bool = True,
    **arguments: Any,
) -> pd.DataFrame:
    """Fit every combination, and rank them by log score, best first.

    A combination that cannot be fitted becomes a row with its error.

    Args:
        data: A table. Optional when x and y are arrays.
        model: One model, or a dict or a list of them.
        transform: One, or a list.
        kernel: One, or a list.
        held_out: A fraction, a boolean mask or a table, to score on. None cross-validates.
        split_by: Rows that share these labels are held out, or left out, together.
        folds: For cross-validation, as in `Fit.cross_validate`.
        progress: Whether to show a progress bar.
        arguments: The others of `tgp.fit`. A pin applies to the kernels that have its parameter.

    Returns:
        A row for each combination of `model`, `transform` and `kernel`, with these columns.

        - `log_score`, `log_score_se`: the mean log predictive density of a row under the corrected
          curve, and its standard error. So a wrong model can score well.
        - `behind`, `behind_se`: the gap to the best, paired by row. Within two standard errors, it
          is a tie.
        - `model_log_score`, `model_behind`, `model_behind_se`: the same for the model alone, which
          says which theory is better. The noise and the groups' spread are estimated again around
          it, unless pinned, and a `Curve` keeps the uncertainty of its parameters. Each model is
          scored once, under its first transform that can be fitted.
        - `model_aicc`: `FittedCurve.aicc` on the training rows; NaN for any other model.
        - `delta`, `u_delta`, `discrepancy_p_value`: how wrong the model itself is.
        - `p_value`, `beta_p_value`, `correlation_p_value`, `status`: the held-out check, if any.
        - `log_evidence`, `is_elbo`, `hyperparameters`: and whether that is only a lower bound, and
          whether it is averaged.
        - `notes`, `error`: a model that was fitted beforehand gets a note, since it cannot be
          scored on rows that it has seen.

        With several outputs, the scores are means over the cells, and δ has columns such as
        `delta[lynx]`.

    Example:
        >>> growth, models = tgp.datasets.growth(), [tgp.models.linear, tgp.models.jpps]
        >>> table = tgp.compare(growth, x="age", y="height", model=models, held_out=0.2)
        >>> table.set_index("model")["delta"].idxmin()
        'jpps'
    """
    reject_unknown("compare", arguments, [*ARGUMENTS, "held_out", "split_by", "folds", "progress"])
    models = _labelled("model", model, _model_label)
    data, held_out = (_with_common_rows(t, arguments.get("x"), models) for t in (data, held_out))
    given = Arguments().updated("compare", data=data, **arguments)
    read = read_dataset(given)
    rows = read.any
    defaults = {
        name: default_transform(read_likelihood(read.each[name].likelihood, output), output)
        for name, output in read.rows.items()
    }

    def transform_label(value: Any) -> str:
        chosen = each_output("transform", value, list(defaults))
        labels = (
            one.name
            if isinstance(one, Transform)
            else choice("transform", one or usual, TRANSFORMS)
            for one, usual in zip(chosen, defaults.values(), strict=True)
        )
        return ", ".join(dict.fromkeys(labels))

    if isinstance(transform, Mapping) and transform and set(map(str, transform)) <= set(defaults):
        transform = [transform]  # one candidate, with a transform for each output
    transforms = _labelled("transform", transform, transform_label)
    kernels = _labelled("kernel", kernel, kernel_label)
    for candidate in models.values():
        if declaration_of(candidate) is None:
            Model(candidate, rows.axis)
    check_settings(replace(given, model=next(iter(models.values()))))
    if given.amplitude is not None and len(transforms) > 1:
        raise ValueError("amplitude has other units under each transform. Leave it None.")
    if (total := len(models) * len(transforms) * len(kernels)) > MAX_CANDIDATES:
        raise ValueError(f"That is {total:,} combinations; the limit is {MAX_CANDIDATES}.")
    of_models = {}
    for label, candidate in models.items():
        if columns_read_by(candidate):
            own = replace(given, model=candidate)
            of_models[label] = _contest(own, read_dataset(own), held_out, split_by, folds)
    contest = replace(_contest(given, read, held_out, split_by, folds), of_models=of_models)
    with tqdm(total=total, desc="Comparing", unit="fit", disable=not progress) as bar:

        def advance(share: float) -> None:
            bar.update(int(share * total + 1e-9) - bar.n)

        table = contest.run(models, transforms, kernels, advance)
    if table["error"].ne("").all():
        raise ValueError(f"No combination could be fitted. The first: {table['error'][0]}")
    return table.assign(notes=table["notes"].map(" ".join))
