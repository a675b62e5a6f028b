"""What a change of arguments leaves valid. Nothing else in the package decides that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.arguments.likelihood_choice import (
    PinnedLikelihood,
    likelihood_name,
    likelihood_pins,
)
from tgp_widgets.engine.arguments.output_rows import Cells
from tgp_widgets.engine.arguments.outputs import each_outputs_settings
from tgp_widgets.engine.arguments.pins import TOP_LEVEL
from tgp_widgets.engine.arguments.record import ARGUMENTS, Arguments
from tgp_widgets.engine.model.likelihoods import LIKELIHOODS
from tgp_widgets.formulas.declaration import declaration_of

_CHOICES = ("model", "transform", "limits", "kernel", "coupling")
# These matter only as set out in `Keys.of`. Any other argument makes a new problem.
_PINS = (*TOP_LEVEL, "kernel_params", "inverse_temperature", "likelihood")
_METHODS = ("hyperparameters", "inference")


@dataclass(frozen=True, eq=False)
class _Same:
    """A key that compares by identity.

    It keeps the object alive, so that no other can take its place.
    """

    held: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.held is self.held


def _key(value: Any) -> object:
    """Return a key that is equal for the same value of an argument.

    Arrays go by identity: `Arguments.updated` copies them, so the same array has the same values.
    """
    if isinstance(value, Mapping):
        return {name: _key(entry) for name, entry in value.items()}
    if type(value) is tuple and len(value) <= 2:
        return tuple(map(_key, value))
    is_plain = value is None or isinstance(value, str | int | float | PinnedLikelihood)
    return (type(value), value) if is_plain else _Same(value)


@dataclass(frozen=True)
class Keys:
    """Cache keys, whose equality means that work can be reused. Each includes the one before."""

    data: object  # all that shapes a problem, but for its model, transform and kernel
    family: object  # equal if only sliders were moved
    problem: object  # and if the model's own parameters come out the same
    solution: object
    curve: object  # apart from those: equal if the fit of a `Curve` is, whatever the kernel

    @classmethod
    def of(cls, arguments: Arguments, cells: Cells, split: object = None) -> Self:
        """Return the keys of these arguments, given any of each output's rows.

        `split` tells which rows train, if not all do.
        """
        # The outputs' noises weigh them against each other in the fit of a curve. Pinned along with
        # the coupling, they also rule out a noise that the outputs share.
        is_weighed = declaration_of(arguments.model) is not None and len(cells) > 1
        is_coupling_given = not isinstance(arguments.coupling, str)
        by_output = []
        for output_arguments, rows in zip(
            each_outputs_settings(arguments, cells), cells.values(), strict=True
        ):
            output_arguments = replace(output_arguments, coupling=arguments.coupling)
            is_stated = is_coupling_given and output_arguments.noise_pin is not None
            by_output.append(cls._of_output(output_arguments, rows, split, is_weighed, is_stated))
        return cls(*zip(*(vars(keys).values() for keys in by_output), strict=True))

    @classmethod
    def _of_output(
        cls,
        arguments: Arguments,
        rows: Observations,
        split: object,
        is_weighed: bool,
        is_stated: bool,
    ) -> Self:
        def keys(*names: str) -> list[object]:
            return [_key(getattr(arguments, name)) for name in names]

        likelihood = LIKELIHOODS[likelihood_name(arguments.likelihood, rows)]
        data = (
            keys(*(name for name in ARGUMENTS if name not in (*_CHOICES, *_PINS, *_METHODS))),
            list(map(_key, arguments.per_row.values())),
            arguments.noise_varies,
            likelihood.name,
            arguments.shares_lengthscale(rows.axis),
            str(arguments.inference).strip().lower() == "exact",
            split,
        )
        family = data, keys(*_CHOICES)
        under_model = [_key(arguments.inverse_temperature), is_stated]
        if rows.has_x_errors:  # the noise in y decides how far each row is slid
            under_model.append(_key(arguments.noise_pin))
        if declaration_of(arguments.model) is not None or rows.own_parameters:
            under_model.append(_key(likelihood_pins(arguments.likelihood)))
            noise_matters = is_weighed or likelihood.has_heavy_tails or rows.is_censored
            under_model.append(_key(arguments.noise_pin if noise_matters else None))
        problem = family, under_model, arguments.states_group_covariance
        # Groups deviate through the transform.
        of_groups = keys("transform", "limits") if rows.groups is not None else []
        curve = data, keys("model"), of_groups, under_model
        return cls(data, family, problem, (problem, keys(*_PINS, *_METHODS)), curve)
