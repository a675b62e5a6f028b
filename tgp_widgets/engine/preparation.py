"""From the arguments of `tgp.fit` to a checked `Problem`."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from tgp_widgets._text import choice, number
from tgp_widgets.data.columns import column, lists_columns, require_equal_lengths
from tgp_widgets.data.components import Component
from tgp_widgets.data.inputs import input_columns
from tgp_widgets.data.observations import Observations, check_trainable
from tgp_widgets.engine.arguments import Arguments, is_array_or_column
from tgp_widgets.engine.corrections import CORRECTIONS
from tgp_widgets.engine.curve import Curve, FixedModel, fit_curve, model_pins
from tgp_widgets.engine.data_notes import density_notes, spacing_notes
from tgp_widgets.engine.domain import Cloud, read_domain
from tgp_widgets.engine.guard import EPSILON, guard_limits
from tgp_widgets.engine.kernels import read_kernel
from tgp_widgets.engine.likelihoods import Likelihood, StudentT
from tgp_widgets.engine.model import Model
from tgp_widgets.engine.noise_shape import with_varying_noise
from tgp_widgets.engine.pairing import check_pairing, default_transform, read_likelihood
from tgp_widgets.engine.problem import Problem
from tgp_widgets.engine.ranges import check_range, check_transform, pinned_note
from tgp_widgets.engine.search import Progress
from tgp_widgets.engine.tangent import Tangent
from tgp_widgets.engine.tensors import thinned
from tgp_widgets.engine.transforms import Identity, Sigmoid, Warp, read_limits, read_transform

HYPERPARAMETERS = ("optimize", "average")
INFERENCE = ("auto", "exact", "mcmc")

MAX_UNCOMPRESSED = 250_000  # distinct x with several inputs, or rows with Student-t noise
MAX_EXACT = 8_000  # distinct x
MAX_EXACT_VARIATIONAL = 4_000


def read_seed(seed: object) -> int:
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"seed must be a whole number, zero or more, not {seed!r}.")
    return int(seed)


def _guarded(
    model: Model, likelihood: Likelihood, rows: Observations
) -> tuple[Model, tuple[str, ...]]:
    if rows.component or likelihood.support == Likelihood.support:
        return model, ()
    first_rows, site = rows.sites()
    values = model(x := rows.x[first_rows])
    guard = guard_limits(likelihood.support, values[site], rows.rate, likelihood.is_discrete)
    moved = values != values.clip(*guard)
    if not moved.any():
        return model, ()
    first = rows.axis.locate(x, np.argmax(moved))
    return replace(model, guard=guard), (
        f"The model all but rules out some of the observations, so it was moved inside its limit "
        f"by ε = {EPSILON:g} (from {first}). The amplitude depends on that ε.",
    )


def check_settings(arguments: Arguments) -> None:
    """Raise what would be wrong with any rows at all."""
    series = {"y": arguments.y, **arguments.per_row}
    if not isinstance(arguments.x, Component):
        series["x"] = input_columns(arguments.data, arguments.x)[0]
    lengths = {
        n: len(column(arguments.data, v, n)) for n, v in series.items() if is_array_or_column(v)
    }
    require_equal_lengths(lengths)
    rows = arguments.take(np.arange(0)).read_rows()
    likelihood = read_likelihood(arguments.likelihood, rows)
    _read_warp(arguments, likelihood, rows)
    read_kernel(arguments.kernel, np.arange(2.0), rows.axis.inputs)
    read_methods(arguments)
    read_seed(arguments.seed)
    model_pins(arguments, rows)
    if not isinstance(arguments.model, Curve):
        Model(arguments.model, rows.axis)


def _read_warp(
    arguments: Arguments, likelihood: Likelihood, rows: Observations
) -> tuple[Warp, str]:
    """The transform and its correction."""
    transform = arguments.transform
    transform = default_transform(likelihood, rows) if transform is None else transform
    warp = read_transform(transform, read_limits(arguments.limits, rows.axis.y_unit))
    correction = choice("correction", arguments.correction, CORRECTIONS)
    check_pairing(warp, correction, likelihood, rows)
    if arguments.noise_varies and (likelihood.per_row != "noise_sd" or rows.component):
        found = "a component" if rows.component else f"the {likelihood.name} likelihood"
        raise ValueError(
            f"noise_sd='varying' is for Gaussian or Student-t noise along x, not for {found}. "
            "Leave it None."
        )
    return warp, correction


def read_methods(arguments: Arguments) -> tuple[str, str]:
    """How the hyperparameters are treated, and the kind of inference."""
    treatment = choice("hyperparameters", arguments.hyperparameters, HYPERPARAMETERS)
    inference = choice("inference", arguments.inference, INFERENCE)
    if treatment == "average" and inference == "mcmc":
        raise ValueError(
            "inference='mcmc' samples at the fitted hyperparameters, so it cannot go with "
            "hyperparameters='average'. Choose one."
        )
    if (
        treatment == "average"
        and choice("correction", arguments.correction, CORRECTIONS) == "taylor"
    ):
        raise ValueError("hyperparameters='average' cannot go with correction='taylor'. Use exact.")
    return treatment, inference


def _check_size(rows: Observations, warp: Warp, likelihood: Likelihood, inference: str) -> None:
    distinct = len(np.unique(rows.x)) if rows.component else len(rows.sites()[0])
    is_closed_form = isinstance(warp, Identity) and likelihood.name == "gaussian"
    limit = MAX_EXACT if is_closed_form and not rows.component else MAX_EXACT_VARIATIONAL
    if inference == "exact" and distinct > limit:
        raise ValueError(
            f"x has {distinct:,} distinct values; the limit for inference='exact' is {limit:,} "
            "here. Use 'auto', or take a sample."
        )
    if rows.axis.inputs and distinct > MAX_UNCOMPRESSED:
        raise ValueError(
            f"x has {distinct:,} distinct points; with several inputs the limit is "
            f"{MAX_UNCOMPRESSED:,}. Take a sample."
        )
    if isinstance(likelihood, StudentT) and len(rows) > MAX_UNCOMPRESSED:
        raise ValueError(
            f"There are {len(rows):,} rows; with Student-t noise, which cannot be pooled, the "
            f"limit is {MAX_UNCOMPRESSED:,}. Take a sample."
        )


def same_problem(old: Arguments, new: Arguments, changed: Collection[str]) -> bool:
    """Whether the changes leave all that `prepare` did as it is."""
    free = {"lengthscale", "amplitude", "kernel_params", "hyperparameters"}
    # Under Student-t noise, the fit of a curve depends on the noise.
    is_pin = not (is_array_or_column(old.noise_sd) or is_array_or_column(new.noise_sd))
    if is_pin and (old.likelihood is None or old.likelihood == "gaussian"):
        free.add("noise_sd")
    is_one_input = not (isinstance(old.x, pd.DataFrame) or lists_columns(old.data, old.x))
    return set(changed) <= free and (
        is_one_input or old.shares_lengthscale == new.shares_lengthscale
    )


def prepare(arguments: Arguments, progress: Progress = lambda _: None) -> Problem:
    """Check the arguments, and fit whatever parameters the model has."""
    rows = arguments.read_rows()
    notes = rows.notes + check_trainable(rows)
    likelihood = read_likelihood(arguments.likelihood, rows)
    warp, correction = _read_warp(arguments, likelihood, rows)
    if arguments.limits is not None and not isinstance(warp, Sigmoid):
        notes += (f"limits were not used: they rescale the sigmoid, not {warp.name}.",)
    inference = read_methods(arguments)[1]
    _check_size(rows, warp, likelihood, inference)
    inputs = rows.x.ravel() if rows.component else rows.x
    kernel = read_kernel(arguments.kernel, inputs, rows.axis.inputs, arguments.shares_lengthscale)
    domain, seed = read_domain(arguments.domain, rows), read_seed(arguments.seed)

    source, pins, fitted = arguments.model, model_pins(arguments, rows), None
    if isinstance(source, Curve):
        source = fitted = fit_curve(source, rows, likelihood, pins)
    model = Model(source, rows.axis, shortcut=fitted._evaluate if fitted else None)
    seen = np.unique(inputs) if rows.component else inputs[rows.sites()[0]]
    if isinstance(domain, Cloud):
        x = seen if arguments.domain is None else np.vstack([seen, domain.x])
        notes += domain.notes
    else:
        x = np.union1d(seen, domain.x)
    model.check_pointwise(thinned(x, 5_000))
    check_range(warp, model(x), x, rows.axis)
    if fitted is None and rows.component:
        fitted = fit_curve(FixedModel(model), rows, likelihood, pins)
    model, guard_note = _guarded(model, likelihood, rows)
    values = model(x)
    check_transform(warp, correction, values)
    held = fitted.likelihood_params if fitted else {}
    notes += (fitted.notes if fitted else ()) + guard_note + kernel.notes
    notes += pinned_note(warp, values, x, rows.axis) + tuple(
        f"δ depends on {name} = {number(value)}, which was "
        f"{'pinned' if name in pins else 'fitted under the model and then held'}."
        for name, value in held.items()
    )
    at_bound = fitted is not None and fitted._at_bound
    if isinstance(arguments.model, Curve):
        reference = np.concatenate([thinned(seen, 500), thinned(domain.x, 500)])
        kernel = replace(kernel, tangent=Tangent(source, model, warp, reference))
    notes += (*spacing_notes(rows, domain), *density_notes(rows, likelihood))
    problem = Problem(
        rows, model, warp, correction, kernel, likelihood, held, at_bound, domain, seed, notes
    )
    if arguments.noise_varies:
        problem = with_varying_noise(problem, progress)
    return replace(problem, forces_exact=inference == "exact")
