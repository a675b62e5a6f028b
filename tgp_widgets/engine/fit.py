"""The pipeline. Every result in the package, the explorer's too, comes through `solve`.

Arguments ─read→ Dataset, Spec ─prepare→ Problem ─estimate, average or sample→ Posterior → Solution
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from tgp_widgets._notes import Note
from tgp_widgets.data.outputs import PLAIN
from tgp_widgets.data.per_row import NOISE_SD
from tgp_widgets.engine.arguments.output_rows import Dataset
from tgp_widgets.engine.arguments.outputs import output_names
from tgp_widgets.engine.arguments.record import UNCOPIED, Arguments, read_methods
from tgp_widgets.engine.arguments.spec import Spec
from tgp_widgets.engine.checks.local_scatter import widened_bars
from tgp_widgets.engine.checks.shared_noise import uncoupled_if_noise_is_shared
from tgp_widgets.engine.curves.fitting import CurveFit, fit_curves
from tgp_widgets.engine.hyperparameters.choice import Plan
from tgp_widgets.engine.hyperparameters.estimation import Estimate, estimate
from tgp_widgets.engine.hyperparameters.noise_shape import varying_noise_of, with_error_bars
from tgp_widgets.engine.hyperparameters.sliding import with_slid_rows
from tgp_widgets.engine.model.noise import Noise
from tgp_widgets.engine.numerics.progress import Tasks, unwatched
from tgp_widgets.engine.numerics.tensors import recording
from tgp_widgets.engine.posterior.mcmc import require_pyro, sampled
from tgp_widgets.engine.posterior.mixture import Posterior
from tgp_widgets.engine.problem.group_shapes import with_group_shapes
from tgp_widgets.engine.problem.keys import Keys
from tgp_widgets.engine.problem.preparation import (
    as_one_problem,
    curve_fits,
    prepare,
    read_arguments,
)
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.problem.stacked import AnyProblem, StackedProblem
from tgp_widgets.engine.solution import AnySolution, JointSolution, Solution
from tgp_widgets.formulas.declaration import declaration_of

Solved = TypeVar("Solved", bound=AnySolution)

_NOISE_VARIES = Note(
    "noise_varies",
    "The noise varies along x. Its shape was estimated first, and is then treated as known.",
)
_BARS_WIDENED = Note(
    "bars_widened",
    "The error bars of the outliers were widened, so that they have "
    "next to no say in the fit. fit.residuals marks them.",
)


def _methods(arguments: Arguments) -> tuple[str, str]:
    treatment, inference = read_methods(arguments)
    if inference == "mcmc":
        require_pyro()
    return treatment, inference


def _with_shaped_noise(
    outputs: Mapping[str, Problem], dataset: Dataset, spec: Spec, tasks: Tasks
) -> dict[str, Problem]:
    """Return the problems with each noise that varies, or that makes light of outliers.

    Such a noise is found around a first fit of the curve, and then weighs a second one.
    """
    noises = dict[str, tuple[Noise, Note]]()
    weighted = dict(dataset.rows)
    for name, output in with_group_shapes(outputs, spec.states_groups).items():
        if spec.outputs[name].noise_varies:
            varying = varying_noise_of(output, tasks("Estimating the noise along x"))
            noises[name] = varying, _NOISE_VARIES
            weighted[name] = with_error_bars(output, varying)
        elif _may_widen_bars(output) and (widened := widened_bars(output)):
            noises[name] = widened, _BARS_WIDENED
            weighted[name] = widened.weighted(output.rows)
    if noises and (declaration := declaration_of(spec.model)):
        outputs = prepare(dataset, spec, fit_curves(declaration, weighted, spec.outputs))
    return dict(outputs) | {
        name: replace(outputs[name], noise=noise, notes=(*outputs[name].notes, note))
        for name, (noise, note) in noises.items()
    }


def _may_widen_bars(output: Problem) -> bool:
    return output.has_heavy_tails and output.noise.is_given


def pose(
    arguments: Arguments, tasks: Tasks = unwatched, curves: Sequence[CurveFit] = ()
) -> AnyProblem:
    """Return the problem: everything that does not depend on the hyperparameters.

    `Keys` says which arguments can change without making a new one necessary, and when the
    `curve_fits` of another problem may be passed as `curves`.
    """
    _methods(arguments)
    with recording():
        dataset, spec = read_arguments(arguments)
        outputs = prepare(dataset, spec, curves)
        is_varying = any(output.noise_varies for output in spec.outputs.values())
        if is_varying or any(map(_may_widen_bars, outputs.values())):
            outputs = _with_shaped_noise(outputs, dataset, spec, tasks)
        for name, output in outputs.items():
            if output.rows.has_x_errors:
                pinned = spec.outputs[name].model_pins.get(NOISE_SD)
                outputs[name] = with_slid_rows(output, pinned, tasks("Allowing for errors in x"))
        problem = as_one_problem(outputs, dataset, spec)
        if isinstance(problem, StackedProblem):
            return uncoupled_if_noise_is_shared(problem, tasks("Looking for a shared noise"))
        return problem


def solve(
    arguments: Arguments,
    problem: AnyProblem | None = None,
    best: Estimate | None = None,
    *,
    is_preview: bool = False,
    tasks: Tasks = unwatched,
) -> AnySolution:
    """Return the solution. Passing the `problem`, or the `best` hyperparameters, skips that step.

    A preview neither averages nor samples, and settles for a coarser posterior.
    """
    treatment, inference = _methods(arguments)
    problem = problem or pose(arguments, tasks)
    solution: type[AnySolution] = Solution if PLAIN in problem.outputs else JointSolution
    with recording():
        pins = problem.read_pins(arguments)
        plan = Plan(problem, pins, treatment, inference)
        if not is_preview and (mixture := plan.without_search(tasks)):
            return solution(arguments, pins, mixture, best, is_averaged=True)
        best = best or estimate(problem, pins, tasks("Fitting"))
        values = {**problem.defaults, **best.values, **pins}
        if is_preview:
            return solution(arguments, pins, plan.preview(values), best, is_preview=True)
        if inference == "mcmc":
            plug_in: Posterior[AnyProblem] = sampled(problem, values, tasks("Sampling"))
        else:
            plug_in = Posterior.at(problem, values)
        posterior, is_averaged = plan.reconsider(plug_in, best, tasks("Averaging"))
        return solution(arguments, pins, posterior, best, is_averaged)


def solve_again(solution: Solved, **changes: Any) -> Solved:
    """Solve again with some arguments changed, and reuse the problem if it still holds."""
    arguments = solution.arguments.updated("replace", **changes)
    problem = solution.problem
    is_listed = bool(output_names(arguments))
    if is_listed == (PLAIN in problem.outputs):
        kind, other = ("one column", "a list") if is_listed else ("a list of outputs", "one column")
        raise ValueError(f"y must stay {kind}. For {other}, call tgp.fit.")
    # The `UNCOPIED` arguments are held by reference, so the same object may have changed since.
    if not changes.keys() & {*UNCOPIED, "data", "y"}:
        cells = {name: output.rows for name, output in problem.outputs.items()}
        keys, earlier = Keys.of(arguments, cells), Keys.of(solution.arguments, cells)
        if keys.problem == earlier.problem:
            return cast(Solved, solve(arguments, problem))
        if keys.curve == earlier.curve:
            return cast(Solved, solve(arguments, pose(arguments, curves=curve_fits(problem))))
    return cast(Solved, solve(arguments))
