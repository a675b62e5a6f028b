"""The explorer's controls, as traits that are checked on assignment."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import traitlets
from traitlets import HasTraits, observe, validate

from tgp_widgets._text import choice
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.arguments import Arguments
from tgp_widgets.engine.curve import Curve, _title, model_pins
from tgp_widgets.engine.kernel_names import KERNELS
from tgp_widgets.engine.kernels import kernel_label
from tgp_widgets.engine.likelihoods import LIKELIHOODS
from tgp_widgets.engine.model import Model
from tgp_widgets.engine.pairing import (
    default_transform,
    likelihood_name,
    likelihood_pins,
    pinned_likelihood,
    respects,
)
from tgp_widgets.engine.parameters import read_pin
from tgp_widgets.engine.pins import TOP_LEVEL
from tgp_widgets.engine.preparation import check_settings
from tgp_widgets.engine.transforms import TRANSFORMS, Transform, read_limits, read_transform
from tgp_widgets.widgets.controls import (
    COMPOSITE_KERNELS,
    FIXED_MENUS,
    Choices,
    noise_can_vary,
    unsuited_likelihoods,
)
from tgp_widgets.widgets.pins import (
    read_kernel_params,
    read_lengthscale,
    read_likelihood_params,
    read_noise,
    read_own_kernel,
)

MAX_DRAWS = 50
_PASSED_ON = (
    *(*TOP_LEVEL, "kernel_params", "inverse_temperature"),
    *("correction", "hyperparameters", "inference"),
)


class _Checked(traitlets.Any):
    allow_none = False  # or traitlets would let None past the validators


def _menu(name: str, label: str) -> traitlets.Any:
    """The browser knows a user's object only by its name in the menu."""
    return _Checked().tag(
        sync=True,
        control=True,
        setting="menu",
        label=label,
        to_json=lambda value, owner: owner._menus[name].name_of(value),
        from_json=lambda text, owner: text if name == "model" else owner._menus[name].options[text],
    )


def _control(
    kind: Literal["menu", "pin", "lengths", "noise", "pins", "pair", "count"],
    label: str = "",
    default: Any = None,
) -> traitlets.Any:
    """The kind says which control `Explorer.controls` makes. A pin's label is its slider's."""
    return _Checked(default).tag(sync=True, control=True, setting=kind, label=label)


def _model_label(model: Any) -> str:
    if isinstance(model, Curve):
        return _title(model._function)
    return str(getattr(model, "__name__", "your model"))


class Settings(HasTraits):
    # In the order in which a saved file sets them: a later one may depend on an earlier one.
    model = _menu("model", "Model")
    likelihood = _control("menu", "Likelihood", "gaussian")
    transform = _menu("transform", "Transform")
    kernel = _menu("kernel", "Kernel")
    lengthscale = _control("lengths")
    amplitude = _control("pin")
    noise_sd = _control("noise")
    inverse_temperature = _control("pin")
    likelihood_params = _control("pins")
    kernel_params = _control("pins")
    limits = _control("pair", "Sigmoid limits")
    correction = _control("menu", "Correction", "exact")
    hyperparameters = _control("menu", "Hyperparameters", "optimize")
    inference = _control("menu", "Inference", "auto")
    basis = _control("menu", "Residual basis", "symmetric")
    draws = _control("count", "Posterior draws", 0)

    def _adopt(self, arguments: Arguments, rows: Observations) -> None:
        self._base, self._observations = arguments, rows
        self._amplitudes: dict[str, float | None] = {}
        self._restoring = False
        self._menus = {
            "model": Choices((), _model_label),
            "transform": Choices(TRANSFORMS, lambda transform: transform.name),
            "kernel": Choices((*KERNELS, *COMPOSITE_KERNELS), kernel_label),
        }
        model = arguments.model
        if isinstance(model, Mapping):
            if not model:
                raise ValueError("model is an empty dict. Give at least one model.")
            self._menus["model"].options = {str(k): self._checked(m) for k, m in model.items()}
            model = str(next(iter(model)))
        self._unsuited = unsuited_likelihoods(rows)
        self.likelihood_params, self.likelihood = {}, arguments.likelihood
        if arguments.noise_varies and not noise_can_vary(self.likelihood, rows):
            check_settings(arguments)  # which says why not
        self.model, self.transform, self.kernel = model, arguments.transform, arguments.kernel
        for name in (*_PASSED_ON, "limits"):
            if name not in arguments.per_row:
                setattr(self, name, getattr(arguments, name))

    def _arguments(self) -> Arguments:
        names = (*_PASSED_ON, "transform", "kernel")
        changes = {name: getattr(self, name) for name in names if name not in self._base.per_row}
        changes["model"] = self._menus["model"].resolve("model", self.model)
        changes["likelihood"] = pinned_likelihood(self.likelihood, self.likelihood_params)
        if self.noise_sd == "varying" and not noise_can_vary(self.likelihood, self._observations):
            changes["noise_sd"] = None  # kept for a likelihood that has a noise
        changes["limits"] = self.limits if self.transform == "sigmoid" else None
        return replace(self._base, **changes)

    def _as_json(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in SETTINGS}
        return values | {name: menu.name_of(values[name]) for name, menu in self._menus.items()}

    def _from_json(self, name: str, value: Any) -> Any:
        if name not in self._menus:
            return value
        options = self._menus[name].options
        if not isinstance(value, str):
            raise TypeError(f"{name} must be a name, not {value!r}.")
        if value not in options and name != "kernel":  # which may be any sum or product
            raise ValueError(
                f"Its {name} is {value!r}, but this explorer has only {list(options)}. Give "
                f"tgp.explore the same {name}."
            )
        if name != "model":
            return options.get(value, value)
        return self.model if options[value] is self.model else value

    def _restore(self, saved: Mapping[str, Any], amplitudes: Mapping[str, Any]) -> None:
        """A setting that is left out takes its default, so that older files stay readable."""
        for name in saved:
            choice("setting", name, SETTINGS)
        pins = {k: v if v is None else read_pin("amplitude", v) for k, v in amplitudes.items()}
        self._restoring = True
        try:
            for name, trait in SETTINGS.items():
                setattr(self, name, self._from_json(name, saved.get(name, trait.default())))
        finally:
            self._restoring = False
        self._amplitudes = pins | {self._as_json()["transform"]: self.amplitude}

    def _scratch(self) -> "Settings":
        """Settings with the same menus, on which to try values out."""
        scratch = Settings()
        scratch._adopt(self._base, self._observations)
        scratch._menus = {name: menu.copy() for name, menu in self._menus.items()}
        return scratch

    def _checked(self, model: Any) -> Any:
        return model if isinstance(model, Curve) else Model(model, self._observations.axis).source

    @validate("model")
    def _check_model(self, proposal: Any) -> Any:
        self._checked(self._menus["model"].resolve("model", proposal.value))
        return proposal.value

    @validate("transform")
    def _check_transform(self, proposal: Any) -> str | Transform:
        default = default_transform(LIKELIHOODS[self.likelihood], self._observations)
        value = default if proposal.value is None else proposal.value
        return value if isinstance(value, Transform) else choice("transform", value, TRANSFORMS)

    @validate("kernel")
    def _check_kernel(self, proposal: Any) -> Any:
        kernel = proposal.value
        name = read_own_kernel(kernel, self._observations).name
        if isinstance(kernel, str):
            return name
        known = any(kernel is option for option in self._menus["kernel"].options.values())
        return kernel if known else copy.deepcopy(kernel)

    @validate("lengthscale")
    def _check_lengthscale(self, proposal: Any) -> float | str | dict[str, float] | None:
        return read_lengthscale(proposal.value, self._observations)

    @validate("amplitude")
    def _check_amplitude(self, proposal: Any) -> float | None:
        unit = self._observations.axis.y_unit if self.transform == "identity" else None
        return None if proposal.value is None else read_pin("amplitude", proposal.value, unit=unit)

    @validate("noise_sd")
    def _check_noise(self, proposal: Any) -> float | str | None:
        return read_noise(proposal.value, self._base, self._observations)

    @validate("kernel_params")
    def _check_kernel_params(self, proposal: Any) -> dict[str, float]:
        # Pins of an earlier kernel stay, for when it is chosen again.
        kept = None if self._restoring else self.kernel_params or {}
        return read_kernel_params(proposal.value, self.kernel, self._observations, kept)

    @validate("likelihood")
    def _check_likelihood(self, proposal: Any) -> str:
        name = likelihood_name(proposal.value, self._observations)
        if pins := likelihood_pins(proposal.value):
            self.likelihood_params = self.likelihood_params | pins
        return name

    @validate("likelihood_params")
    def _check_likelihood_params(self, proposal: Any) -> dict[str, float]:
        return read_likelihood_params(proposal.value)

    @validate("inverse_temperature")
    def _check_inverse_temperature(self, proposal: Any) -> float | None:
        pins = model_pins(Arguments(inverse_temperature=proposal.value), self._observations)
        return pins.get("inverse_temperature")

    @validate("limits")
    def _check_limits(self, proposal: Any) -> tuple[float, float] | None:
        return read_limits(proposal.value, self._observations.axis.y_unit)

    @validate("correction", "basis", "hyperparameters", "inference")
    def _check_name(self, proposal: Any) -> str:
        name = proposal.trait.name
        return choice(name, proposal.value, FIXED_MENUS[name])

    @validate("draws")
    def _check_draws(self, proposal: Any) -> int:
        if proposal.value not in range(MAX_DRAWS + 1):
            raise ValueError(f"draws must be a whole number from 0 to {MAX_DRAWS}.")
        return int(proposal.value)

    @observe("likelihood")
    def _suit_transform(self, change: Any) -> None:
        """Counts cannot have the identity, so choosing them must not end in an error."""
        likelihood, rows = LIKELIHOODS[change.new], self._observations
        if self.transform is None or change.new in self._unsuited:
            return
        if not respects(read_transform(self.transform, self.limits), likelihood, rows):
            self.transform = default_transform(likelihood, rows)

    @observe("amplitude")
    def _remember_amplitude(self, change: Any) -> None:
        self._amplitudes[self._menus["transform"].name_of(self.transform)] = change.new

    @observe("transform")
    def _recall_amplitude(self, change: Any) -> None:
        """An amplitude of 5 cm means nothing under exp, so each transform keeps its own."""
        name_of = self._menus["transform"].name_of
        # It differs from the remembered one only if it was set together with the transform.
        if change.old and self.amplitude == self._amplitudes.get(name_of(change.old)):
            self.amplitude = self._amplitudes.get(name_of(change.new))


SETTINGS = {
    name: trait
    for name, trait in vars(Settings).items()
    if isinstance(trait, traitlets.TraitType) and "setting" in trait.metadata
}
