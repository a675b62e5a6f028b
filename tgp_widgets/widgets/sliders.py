"""The sliders that a fit has, with their ranges and help."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tgp_widgets.engine.pairing import OWN_PARAMETERS
from tgp_widgets.engine.parameters import Parameter
from tgp_widgets.engine.result import Fit
from tgp_widgets.engine.summary import unit_of
from tgp_widgets.widgets.controls import HELP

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


def _slider_range(parameter: Parameter) -> tuple[float, float]:
    """The search's bounds, less the far ends where nothing changes."""
    shrink = {"amplitude": (10, 10), "noise": (30, 1), "lengthscale": (1, 3)}
    up, down = shrink.get(parameter.role, (1, 1))
    if parameter.role == "lengthscale" and parameter.input is not None:
        down = 100  # its bound is far out, so that it can switch the input off
    low = min(parameter.low * up, max(parameter.starts[0] / 10, parameter.low))
    return low, max(parameter.high / down, min(parameter.starts[0] * 30, parameter.high))


def sliders(fit: Fit) -> list[Mapping[str, Any]]:
    """`trait` is where a slider's pin lives: a trait of its own or, with a `key`, a dict."""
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
        if name == "noise_sd" and problem.noise_shape:
            continue
        trait, key, label = name, None, _LABELS.get(name, name)
        help_text = HELP.get(parameter.group.rpartition(".")[2], "A parameter of your kernel.")
        if name in fit.kernel_params:
            trait, key = "kernel_params", name
        elif parameter.input is not None:
            trait, key = parameter.group, problem.rows.axis.inputs[parameter.input]
            label = f"Lengthscale {key}"
        else:
            help_text = _LIKELIHOOD_HELP.get(name, help_text)
            if name in OWN_PARAMETERS.values():
                trait, key = "likelihood_params", name
        found.append(
            {
                "name": name,
                "trait": trait,
                "key": key,
                "label": label,
                "value": values[name],
                "range": _slider_range(parameter),
                "log": parameter.positive,
                "unit": "" if trait == "lengthscale" and key else unit_of(parameter, problem),
                "help": help_text,
            }
        )
    return found
