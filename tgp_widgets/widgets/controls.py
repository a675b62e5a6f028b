"""What the browser needs to build the controls: choices, ranges and help."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from tgp_widgets._text import suggestion
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.corrections import outside_range
from tgp_widgets.engine.likelihoods import LIKELIHOODS
from tgp_widgets.engine.pairing import OWN_PARAMETERS, read_likelihood, respects
from tgp_widgets.engine.parameters import Parameter
from tgp_widgets.engine.result import Fit
from tgp_widgets.engine.summary import unit_of
from tgp_widgets.engine.transforms import TRANSFORMS, Limits, read_transform

COMPOSITE_KERNELS = ("rbf + periodic", "rbf * periodic", "rbf + linear")

HELP = {
    "model": "The theory under test. One with free parameters is fitted to the training rows.",
    "transform": "How the discrepancy acts on the model. identity adds to it; exp multiplies "
    "it, so it stays positive; sigmoid keeps it between two limits.",
    "kernel": "What kind of curve the discrepancy may be. rbf is very smooth; matern52, 32 and "
    "12 are ever rougher; rq mixes scales; periodic repeats; linear is a tilt.",
    "likelihood": "How observations scatter around the true curve. gaussian is ordinary noise; "
    "student_t allows outliers; gamma is positive, with scatter that grows with the value; "
    "bernoulli is yes or no; binomial counts successes out of trials; poisson counts events.",
    "correction": "Keeps the corrected curve centred on the model where there are no data. "
    "exact always does; analytic and taylor approximate it; none shows the bias.",
    "basis": "How the correlated held-out errors are made independent. χ² is the same in each. "
    "symmetric keeps one residual for each point.",
    "limits": "The lowest and the highest value that y can take on average, for the sigmoid. The "
    "model must lie between them.",
    "draws": "How many curves to show, drawn at random from those that fit the data.",
    "expression": "Any sum or product of the named kernels, such as matern32 + rbf * periodic.",
    "lengthscale": "How far along x the discrepancy stays much the same. Short allows quick "
    "wiggles; long, only slow bends.",
    "amplitude": "How large a discrepancy to expect before seeing the data. Near zero trusts the "
    "model completely.",
    "noise_sd": "How far single observations scatter around the true curve, as a standard "
    "deviation.",
    "period": "The distance along x after which the discrepancy repeats.",
    "shape": "The detail within one period. Small allows sharp features; large gives a sine wave.",
    "alpha": "How much the rq kernel mixes lengthscales. Large makes it the same as rbf.",
}
_LIKELIHOOD_HELP = {
    "dof": "How rare outliers are. Near 2 they are common; above 30 the noise is all but Gaussian.",
    "shape": "How tightly observations follow the curve: their standard deviation is f / √shape.",
    "inverse_temperature": "How consistently the better lottery is chosen. Near zero, choices "
    "are coin flips. δ depends on it.",
}
_LABELS = {
    "lengthscale": "Lengthscale",
    "amplitude": "Amplitude",
    "noise_sd": "Noise",
    "dof": "Degrees of freedom",
    "shape": "Shape",
    "inverse_temperature": "Inverse temperature",
}


class Choices:
    """The options of one menu: built-in names, and the user's objects under names of their own."""

    def __init__(self, built_in: Iterable[str], label: Callable[[Any], str]) -> None:
        self.options: dict[str, Any] = {name: name for name in built_in}
        self._label = label

    def name_of(self, value: Any) -> str:
        """Adds the value to the menu if it is new."""
        if isinstance(value, str):
            self.options.setdefault(value, value)
            return value
        for name, option in self.options.items():
            if option is value:
                return name
        name = self._label(value)
        while name in self.options:
            name += "′"
        self.options[name] = value
        return name

    def copy(self) -> "Choices":
        other = Choices((), self._label)
        other.options = dict(self.options)
        return other

    def resolve(self, argument: str, value: Any) -> Any:
        if isinstance(value, str) and value not in self.options:
            raise ValueError(
                f"{argument}={value!r} is not known. {suggestion(value, self.options)}"
            )
        return self.options[value] if isinstance(value, str) else value


def _slider_range(parameter: Parameter) -> tuple[float, float]:
    """The search's bounds, less the far ends where nothing changes."""
    shrink = {"amplitude": (10, 10), "noise": (30, 1), "lengthscale": (1, 3)}
    up, down = shrink.get(parameter.role, (1, 1))
    low = min(parameter.low * up, max(parameter.starts[0] / 10, parameter.low))
    return low, max(parameter.high / down, min(parameter.starts[0] * 30, parameter.high))


def sliders(fit: Fit) -> list[Mapping[str, Any]]:
    """`trait` is where a slider's pin lives: a trait of its own, or a dict of pins."""
    problem = fit._problem
    values, parameters = (
        {**fit._posterior.values, **problem.component_params},
        dict(problem.parameters),
    )
    if fit.inverse_temperature is not None:
        name, typical = "inverse_temperature", 1 / (np.ptp(problem.scales.x) or 1)
        low, high = min(0.1 * typical, values[name]), max(1e3 * typical, values[name])
        parameters[name] = Parameter(name, "other", low, high, (values[name],))
    found: list[Mapping[str, Any]] = []
    for name, parameter in parameters.items():
        is_kernels = name in fit.kernel_params
        trait = "likelihood_params" if name in OWN_PARAMETERS.values() else name
        help_text = HELP.get(name.rpartition(".")[2], "A parameter of your kernel.")
        found.append(
            {
                "name": name,
                "trait": "kernel_params" if is_kernels else trait,
                "label": _LABELS.get(name, name),
                "value": values[name],
                "range": _slider_range(parameter),
                "log": parameter.positive,
                "unit": unit_of(parameter, problem),
                "help": help_text if is_kernels else _LIKELIHOOD_HELP.get(name, help_text),
            }
        )
    return found


def ruled_out(fit: Fit, limits: Limits | None) -> dict[str, str]:
    """A short reason for each named transform that the model or the likelihood rules out."""
    problem = fit._problem
    model = np.append(problem.sites.model, fit._averages.marginals.model)
    reasons = {"exp": "the model goes below zero", "sigmoid": "needs limits around the model"}
    found = {}
    for name in TRANSFORMS:
        warp = read_transform(name, limits)
        if not respects(warp, problem.likelihood, problem.rows):
            found[name] = f"could leave the range of {problem.likelihood.name} data"
        elif outside_range(warp, model).any():
            found[name] = reasons.get(name, "the model leaves its range")
    return found


def unsuited_likelihoods(rows: Observations) -> dict[str, str]:
    found = {}
    for name in LIKELIHOODS:
        try:
            read_likelihood(name, rows)
        except ValueError:
            found[name] = "not for these data"
    return found
