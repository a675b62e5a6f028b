"""From the arguments of `tgp.fit` to a checked `Problem`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from tgp_widgets._notes import Note, Notes
from tgp_widgets._text import listing, number
from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.columns import column, read_labels, require_equal_lengths
from tgp_widgets.data.components import Component
from tgp_widgets.data.inputs import input_columns
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.outputs import PLAIN
from tgp_widgets.data.reading import check_trainable
from tgp_widgets.data.ties import check_groups
from tgp_widgets.engine.arguments.likelihood_choice import support_of_f
from tgp_widgets.engine.arguments.output_rows import Dataset, check_model, read_dataset
from tgp_widgets.engine.arguments.outputs import blaming, by_output, is_uncoupled
from tgp_widgets.engine.arguments.record import Arguments, is_array_or_column, read_methods
from tgp_widgets.engine.arguments.spec import Spec, check_size
from tgp_widgets.engine.curves.calling import Envelope, Model, OutputColumn, check_envelope
from tgp_widgets.engine.curves.curve import FittedCurve, fit_behind
from tgp_widgets.engine.curves.fitting import CurveFit, fit_curves
from tgp_widgets.engine.curves.formula import Formula
from tgp_widgets.engine.curves.jacobian import Jacobian
from tgp_widgets.engine.curves.own_error import Covariance, tabulated
from tgp_widgets.engine.curves.target import EPSILON, guard_limits
from tgp_widgets.engine.model.corrections import check_range, check_transform, limit_note, slope_at
from tgp_widgets.engine.model.group_kernel import GroupKernel
from tgp_widgets.engine.model.kernels import Kernel, read_kernel
from tgp_widgets.engine.model.known_term import OwnErrorTerm
from tgp_widgets.engine.model.likelihoods import Likelihood
from tgp_widgets.engine.model.noise import VaryingNoise, WidenedBars, read_noise_model
from tgp_widgets.engine.model.transforms import Bijector, Identity
from tgp_widgets.engine.numerics.tensors import tensor, thinned
from tgp_widgets.engine.problem.domain import Domain, needed_points, read_domain
from tgp_widgets.engine.problem.group_shapes import with_group_shapes
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.problem.row_noise import (
    can_estimate_row_noise,
    exact_sum,
    row_noise_of,
)
from tgp_widgets.engine.problem.stacked import AnyProblem, StackedProblem
from tgp_widgets.formulas.declaration import declaration_of


def _guarded(model: Model, likelihood: Likelihood, rows: Observations) -> tuple[Model, Notes]:
    if support_of_f(likelihood, rows) == Likelihood.support:
        return model, ()
    first_rows, site = rows.sites()
    values = model(x := rows.x[first_rows])
    seen = values[site] + rows.shortfall(values[site]) if rows.is_censored else rows.rate
    guard = guard_limits(likelihood.support, values[site], seen, likelihood.is_discrete)
    moved = values != values.clip(*guard)
    if not moved.any():
        return model, ()
    first = rows.axis.locate(x, np.argmax(moved))
    text = (
        f"The model all but rules out some of the observations, so it was moved {EPSILON:g} "
        f"inside its limit (from {first}). The amplitude depends on that distance."
    )
    return replace(model, guard=guard), (Note("guarded", text),)


def _held_notes(held: Mapping[str, float], pins: Collection[str]) -> Notes:
    """Return a note for each parameter of a component that δ depends on."""
    return tuple(
        Note(
            "held_parameter",
            f"δ depends on {name} = {number(value)}, which was "
            f"{'pinned' if name in pins else 'fitted under the model and then held'}.",
        )
        for name, value in held.items()
    )


def _models(spec: Spec, axis: Axis) -> dict[str, Any]:
    """Return each output's model, where that is not a `Curve`."""
    if PLAIN in spec.outputs:
        return {PLAIN: spec.model}
    function = Model(spec.model, axis).predict
    names = list(spec.outputs)
    return {name: OutputColumn(function, names, index) for index, name in enumerate(names)}


def check_settings(arguments: Arguments) -> None:
    """Raise an error for any argument that would be wrong whatever the rows are."""
    for name, output_arguments in by_output(arguments).items():
        series = {"y": output_arguments.y, **output_arguments.per_row}
        if not isinstance(output_arguments.x, Component):
            series["x"] = input_columns(output_arguments.data, output_arguments.x)[0]
        columns = {role: value for role, value in series.items() if is_array_or_column(value)}
        with blaming(name):
            require_equal_lengths(
                {r: len(column(output_arguments.data, v, r)) for r, v in columns.items()}
            )
    if arguments.groups is not None:
        read_labels(arguments.data, arguments.groups, "groups", arguments.given_rows)
    dataset = read_dataset(arguments.take(np.arange(0)))
    Spec.read(arguments, dataset)
    check_envelope(arguments.envelope)
    check_model(arguments, dataset.any)
    if declaration_of(arguments.model) is None:
        Model(arguments.model, dataset.any.axis)


def _with_envelope(kernel: Kernel, function: Any, rows: Observations) -> Kernel:
    if function is None:
        return kernel
    return kernel.with_envelope(Envelope(function, rows.axis, rows.distinct_inputs()))


def kernel_for(arguments: Arguments, rows: Observations) -> Kernel:
    is_shared = arguments.shares_lengthscale(rows.axis)
    kernel = read_kernel(arguments.kernel, rows.inputs, rows.axis.inputs, is_shared)
    return _with_envelope(kernel, arguments.envelope, rows)


def _own_error(
    name: str, spec: Spec, rows: Observations, curve: CurveFit | None
) -> Covariance | None:
    """Return the covariance of one output's model's own error, or None if it knows of none."""
    if curve := curve or fit_behind(spec.model):
        of_emulator = curve.formula.own_error(curve.values, rows.axis, name)
        return of_emulator and tabulated(of_emulator, rows.distinct_inputs())
    return Model(spec.model, rows.axis).own_error(name, list(spec.outputs).index(name))


def _gain(covariance: Covariance, model: Model, transform: Bijector, x: Floats) -> Floats:
    """Return dr/df at M, which takes the model's own error to the scale of r."""
    if isinstance(transform, Identity):
        return np.ones(len(x))
    f = np.nan_to_num(model.where_defined(x)).clip(transform.low, transform.high)
    slope = slope_at(transform, f)
    # Next to a limit of the transform, a linearisation in r runs away.
    least = np.sqrt(np.abs(covariance(x, x, True))) / (transform.max_amplitude / 3)
    return (slope > 0) / np.maximum(slope, least).clip(1e-100)


def _problem(
    name: str, rows: Observations, spec: Spec, domain: Domain, source: CurveFit | Any
) -> Problem:
    """Return one output's problem. `source` is its fitted curve, or else the user's model."""
    output_spec = spec.outputs[name]
    kernel = spec.kernel
    axis = rows.axis
    transform, likelihood = output_spec.transform, output_spec.likelihood
    curve = source if isinstance(source, CurveFit) else None
    model = (
        Model(FittedCurve(curve), axis, shortcut=curve.function) if curve else Model(source, axis)
    )
    own_error = _own_error(name, spec, rows, curve)
    seen = rows.distinct_inputs()
    x = needed_points(domain, rows)
    model.check_pointwise(thinned(x, 5_000))
    check_range(transform, model(x), x, axis)
    if kernel.envelope is not None:
        kernel.envelope(tensor(x))  # which refuses a domain on which it is not finite
    fitted = curve
    if fitted is None and rows.own_parameters:
        (fitted,) = fit_curves(Formula.fixed(model.predict), {PLAIN: rows}, {PLAIN: output_spec})
    model, guard_note = _guarded(model, likelihood, rows)
    if own_error:
        gain = partial(_gain, own_error, model, transform)
        kernel = replace(kernel, known_term=OwnErrorTerm(own_error, gain))
    values = model(x)
    check_transform(transform, output_spec.correction, values)
    held = dict(fitted.component_params) if fitted else {}
    notes = output_spec.notes + domain.notes + (fitted.notes if fitted else ()) + guard_note
    notes += kernel.notes + limit_note(transform, values, x, axis)
    reference = np.concatenate([thinned(seen, 500), thinned(rows.completed(domain.x), 500)])
    is_fitted = curve is not None and bool(curve.formula.names)
    return Problem(
        rows=rows,
        model=model,
        jacobian=Jacobian(curve, model, transform, reference) if curve and is_fitted else None,
        transform=transform,
        correction=output_spec.correction,
        kernel=kernel,
        likelihood=likelihood,
        noise=read_noise_model(rows, likelihood.has_noise),
        component_params=held,
        model_at_bound=fitted is not None and fitted.at_bound,
        domain=domain,
        seed=spec.seed,
        notes=notes + _held_notes(held, output_spec.model_pins),
        forces_exact=spec.inference == "exact",
        group_kernel=GroupKernel.of(rows),
        name=name,
    )


def _check_trainable(rows: Observations) -> Notes:
    """Refuse rows from which nothing can be learnt, and return any notes on doubtful ones."""
    notes = check_trainable(rows)
    return notes if rows.groups is None else notes + check_groups(rows.groups)


def read_arguments(arguments: Arguments) -> tuple[Dataset, Spec]:
    """Return the checked rows and settings, or raise an error that names what is wrong."""
    read_methods(arguments)
    dataset = read_dataset(arguments, _check_trainable)
    spec = Spec.read(arguments, dataset)
    check_size(dataset, spec)
    check_model(arguments, dataset.any)
    return dataset, replace(
        spec, kernel=_with_envelope(spec.kernel, arguments.envelope, dataset.any)
    )


def curve_fits(problem: AnyProblem) -> list[CurveFit]:
    """Return each output's fitted curve; none without parameters, or if a noise's shape weighed it.

    That shape is found around a first fit, and may depend on the kernel.
    """
    outputs = problem.outputs.values()
    if any(isinstance(output.noise, VaryingNoise | WidenedBars) for output in outputs):
        return []
    return [output.jacobian.curve for output in outputs if output.jacobian]


def prepare(dataset: Dataset, spec: Spec, curves: Sequence[CurveFit] = ()) -> dict[str, Problem]:
    """Return each output's problem, with whatever parameters the model has fitted to them all.

    `curves` spares that fit, if it is known.
    """
    domain = read_domain(spec.domain, dataset.any)
    if declaration := declaration_of(spec.model):
        curves = curves or fit_curves(declaration, dataset.rows, spec.outputs)
        sources = dict(zip(dataset.rows, curves, strict=True))
    else:
        sources = _models(spec, dataset.any.axis)
    problems = {}
    for name, rows in dataset.rows.items():
        with blaming(name):
            problem = _problem(name, rows, spec, domain, sources[name])
        problems[name] = replace(problem, notes=rows.notes + dataset.doubts[name] + problem.notes)
    return problems


def _with_common_directions(outputs: Mapping[str, Problem]) -> Mapping[str, Problem]:
    """Return the problems with Jacobians whose columns mean the same for each output."""
    terms = [term for output in outputs.values() if (term := output.curve_term())]
    if not terms:
        return outputs
    jacobians = [cast(Jacobian, term.jacobian) for term in terms]
    common = Jacobian.in_common(jacobians, [term.sd for term in terms])
    pairs = zip(outputs.items(), common, strict=True)
    return {name: replace(output, jacobian=jacobian) for (name, output), jacobian in pairs}


def _refuse_exact_sums(outputs: Mapping[str, Problem]) -> None:
    if names := exact_sum(outputs):
        raise ValueError(
            f"y: {listing(names)} are tied exactly in every row, as parts that add up to a "
            "total are. So one of them only repeats the others' noise. Drop one, such as "
            f"{names[-1]!r}."
        )


def as_one_problem(outputs: Mapping[str, Problem], dataset: Dataset, spec: Spec) -> AnyProblem:
    """Return the outputs' problems as one."""
    if len(outputs) == 1:
        return next(iter(with_group_shapes(outputs, spec.states_groups).values()))
    outputs = {
        # An output's empty cell is no dropped row, and the dataset's notes tell of both.
        name: replace(
            output, notes=tuple(note for note in output.notes if note.code != "dropped_rows")
        )
        for name, output in outputs.items()
    }
    stacked = with_group_shapes(_with_common_directions(outputs), spec.states_groups)
    problem = StackedProblem(stacked, dataset.any, dataset.notes, spec.coupling)
    if is_uncoupled(spec.coupling) or (spec.coupling and spec.states_noise):
        return problem  # the user has stated the whole covariance
    _refuse_exact_sums(outputs)
    if can_estimate_row_noise(outputs) and spec.inference != "mcmc":
        return replace(problem, row_noise=row_noise_of(outputs))
    return problem
