"""The arguments of `tgp.fit` other than the data, read and checked once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tgp_widgets._limits import (
    MAX_CELLS,
    MAX_DENSE_CELLS,
    MAX_EXACT,
    MAX_EXACT_VARIATIONAL,
    MAX_GROUPED_EXACT,
    MAX_GROUPED_GAUSSIAN,
    MAX_GROUPED_SAMPLED,
    MAX_GROUPED_VARIATIONAL,
    MAX_UNCOMPRESSED,
    MAX_UNPOOLED_CELLS,
)
from tgp_widgets._notes import Note, Notes
from tgp_widgets._refusals import refuse
from tgp_widgets._text import choice
from tgp_widgets._types import Floats
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.per_row import NOISE_SD
from tgp_widgets.engine.arguments.likelihood_choice import (
    check_pairing,
    default_transform,
    is_conjugate,
    read_likelihood,
)
from tgp_widgets.engine.arguments.output_rows import Dataset
from tgp_widgets.engine.arguments.outputs import blaming, read_coupling
from tgp_widgets.engine.arguments.pins import model_pins
from tgp_widgets.engine.arguments.record import Arguments, read_methods, read_seed
from tgp_widgets.engine.model.corrections import CORRECTIONS
from tgp_widgets.engine.model.kernels import Kernel, read_kernel
from tgp_widgets.engine.model.likelihoods import Likelihood
from tgp_widgets.engine.model.transforms import (
    Bijector,
    Identity,
    Sigmoid,
    read_limits,
    read_transform,
)


@dataclass(frozen=True, eq=False)
class OutputSpec:
    """How one output is modelled."""

    likelihood: Likelihood
    transform: Bijector
    correction: str
    model_pins: Mapping[str, float]  # those that can affect the fit of the model's own parameters
    noise_varies: bool
    notes: Notes

    @classmethod
    def read(cls, arguments: Arguments, rows: Observations) -> Self:
        likelihood = read_likelihood(arguments.likelihood, rows).for_rows(rows)
        requested = arguments.transform
        requested = default_transform(likelihood, rows) if requested is None else requested
        transform = read_transform(requested, read_limits(arguments.limits, rows.axis.y_unit))
        correction = choice("correction", arguments.correction, CORRECTIONS)
        check_pairing(transform, correction, likelihood, rows)
        refuse(
            groups=rows.groups is not None,
            noise_cov=rows.correlation is not None,
            component=rows.component,
            censored=rows.is_censored,
            x_errors=rows.has_x_errors,
            varying=arguments.noise_varies,
            no_noise_sd=not likelihood.has_noise,
            transform=not isinstance(transform, Identity),
            mcmc=read_methods(arguments)[1] == "mcmc",
        )
        notes = []
        if arguments.limits is not None and not isinstance(transform, Sigmoid):
            text = f"limits were not used: they rescale the sigmoid, not {transform.name}."
            notes.append(Note("unused_limits", text))
        pins = model_pins(arguments, rows)
        return cls(likelihood, transform, correction, pins, arguments.noise_varies, tuple(notes))


@dataclass(frozen=True, eq=False)
class Spec:
    """What was asked for. The pins of hyperparameters are read later, by the problem."""

    outputs: Mapping[str, OutputSpec]
    model: Any  # as the user gave it
    domain: Any  # likewise
    kernel: Kernel
    coupling: Sequence[Floats] | None  # pinned: a correlation matrix for each term of the kernel
    states_noise: bool  # every output's is given, as one value or as error bars
    states_groups: bool  # the pins give the groups' whole covariance
    inference: str
    seed: int

    @classmethod
    def read(cls, arguments: Arguments, dataset: Dataset) -> Self:
        """Return the settings, or raise for any that is wrong. The dataset may have no rows."""
        outputs = {}
        states_noise = True
        for name, rows in dataset.rows.items():
            with blaming(name):
                outputs[name] = output = OutputSpec.read(dataset.each[name], rows)
            states_noise &= NOISE_SD in rows.per_row or NOISE_SD in output.model_pins
        rows = dataset.any
        x = rows.inputs if len(rows) else np.arange(2.0)
        is_shared = arguments.shares_lengthscale(rows.axis)
        kernel = read_kernel(arguments.kernel, x, rows.axis.inputs, is_shared)
        refuse(outputs=len(outputs) > 1, inner_scale=kernel.has_inner_scale)
        return cls(
            outputs,
            arguments.model,
            arguments.domain,
            kernel,
            read_coupling(arguments.coupling, list(outputs), len(kernel.terms)),
            states_noise,
            all(dataset.each[name].states_group_covariance for name in dataset.rows),
            read_methods(arguments)[1],
            read_seed(arguments.seed),
        )


def _limit_of_grouped_rows(rows: Observations, output: OutputSpec, inference: str) -> None:
    limit = MAX_GROUPED_GAUSSIAN
    case = ""
    if inference != "auto":
        limit = MAX_GROUPED_EXACT if inference == "exact" else MAX_GROUPED_SAMPLED
        case = f" and inference={inference!r}"
    elif not is_conjugate(rows, output.transform, output.likelihood):
        limit = MAX_GROUPED_VARIATIONAL
        case = ", but for plain Gaussian noise under the identity,"
    if len(rows) > limit:
        raise ValueError(
            f"There are {len(rows):,} rows; with groups{case} the limit is {limit:,}. Take a "
            "sample of the groups."
        )


def _limits_of_one_output(rows: Observations, output: OutputSpec, inference: str) -> None:
    if rows.groups is not None:
        _limit_of_grouped_rows(rows, output, inference)
    distinct = len(rows.distinct_inputs())
    likelihood = output.likelihood
    is_exact = is_conjugate(rows, output.transform, likelihood)
    limit = MAX_EXACT if is_exact else MAX_EXACT_VARIATIONAL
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
    if rows.has_x_errors and len(rows) > MAX_UNCOMPRESSED:
        raise ValueError(
            f"There are {len(rows):,} rows; with x_sd the limit is {MAX_UNCOMPRESSED:,}. Take a "
            "sample."
        )
    if (rows.is_censored or not likelihood.can_pool) and len(rows) > MAX_UNCOMPRESSED:
        cause = "censoring" if likelihood.can_pool else f"the {likelihood.name} likelihood"
        raise ValueError(
            f"There are {len(rows):,} rows; with {cause}, which cannot "
            f"pool them, the limit is {MAX_UNCOMPRESSED:,}. Take a sample."
        )


def _limits_of_all_outputs(dataset: Dataset, spec: Spec) -> None:
    cells = sum(map(len, dataset.rows.values()))
    if cells > MAX_CELLS:
        raise ValueError(
            f"y has {cells:,} cells; with several outputs the limit is {MAX_CELLS:,}. Take a "
            "sample."
        )
    distinct = sum(len(rows.sites()[0]) for rows in dataset.rows.values())
    is_exact = spec.inference == "exact"
    if distinct > MAX_DENSE_CELLS and (is_exact or dataset.any.axis.inputs):
        raise ValueError(
            f"y has {distinct:,} cells at distinct x; with several outputs and "
            f"{'exact inference' if is_exact else 'several inputs'} the limit is "
            f"{MAX_DENSE_CELLS:,}. Take a sample."
        )
    unpooled = sum(
        len(rows)
        for name, rows in dataset.rows.items()
        if rows.is_censored or not spec.outputs[name].likelihood.can_pool
    )
    if unpooled > MAX_UNPOOLED_CELLS:
        raise ValueError(
            f"y has {unpooled:,} cells in outputs whose likelihood or censoring keeps them from "
            f"being pooled; the limit is {MAX_UNPOOLED_CELLS:,}. Take a sample."
        )


def check_size(dataset: Dataset, spec: Spec) -> None:
    """Refuse data that are too large for these settings, before any work is done on them."""
    if len(dataset.rows) > 1:
        _limits_of_all_outputs(dataset, spec)
    for name, rows in dataset.rows.items():
        with blaming(name):
            _limits_of_one_output(rows, spec.outputs[name], spec.inference)
