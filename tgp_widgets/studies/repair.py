"""Make the covariance more flexible, when predictions fail."""

import copy
import re
from dataclasses import dataclass, replace
from typing import Any

from gpytorch import kernels

from tgp_widgets.engine.arguments import Arguments
from tgp_widgets.engine.estimation import estimate
from tgp_widgets.engine.kernel_names import parse_kernel
from tgp_widgets.engine.kernels import kernel_label, read_kernel
from tgp_widgets.engine.posterior import Posterior
from tgp_widgets.engine.problem import Problem
from tgp_widgets.engine.search import Progress, part_of
from tgp_widgets.engine.tensors import recording

_ROUGHER = {
    "rbf": ("matern52", "matern32", "matern12"),
    "rq": ("matern52", "matern32", "matern12"),
    "matern52": ("matern32", "matern12"),
    "matern32": ("matern12",),
}
_MAX_TERMS = 3
_NATS_PER_PARAMETER = 2.0  # what an added component has to earn


@dataclass(frozen=True)
class Repair:
    kernel: Any
    kernel_params: dict[str, float | None]  # the pins that still apply
    sentence: str


def _candidates(kernel: Any, has_one_input: bool) -> list[tuple[Any, str]]:
    if not isinstance(kernel, str):
        own = copy.deepcopy(kernel)
        if not any(isinstance(part, kernels.ScaleKernel) for part in own.modules()):
            own = kernels.ScaleKernel(own)
        return [
            (own + kernels.ScaleKernel(kernels.MaternKernel(1.5)), "with a Matérn 3/2 component")
        ]
    spelling, names, _ = parse_kernel(kernel)
    smooth = next((name for name in names if name in _ROUGHER), "")
    found = [
        (re.sub(rf"\b{smooth}\b", rough, spelling, count=1), "which is rougher")
        for rough in _ROUGHER.get(smooth, ())
    ]
    added = ["matern32"] + ["periodic"] * (has_one_input and "periodic" not in names)
    return found + [
        (f"{spelling} + {name}", "with a new component")
        for name in added
        if len(names) < _MAX_TERMS
    ]


def find_repair(arguments: Arguments, problem: Problem, progress: Progress) -> Repair | None:
    """Of the more flexible kernels, the one that the training rows support best."""
    rows, scored = problem.rows, []
    candidates = _candidates(arguments.kernel, rows.x.ndim == 1)
    x = problem.design.x if rows.component else rows.x
    for index, (candidate, how) in enumerate(candidates):
        kernel = read_kernel(candidate, x, rows.axis.inputs, arguments.shares_lengthscale)
        trial = replace(problem, kernel=kernel)
        groups = {name for p in trial.parameters.values() for name in (p.name, p.group)}
        kept = {name: v for name, v in (arguments.kernel_params or {}).items() if name in groups}
        pins = trial.read_pins(replace(arguments, kernel_params=kept))
        try:
            with recording():
                values, _ = estimate(trial, pins, part_of(progress, index, len(candidates)))
                evidence = Posterior.at(trial, values).log_evidence
        except ValueError:
            continue
        sentence = (
            f"Changed the kernel from {problem.kernel.name} to {kernel_label(candidate)}, {how}."
        )
        scored.append(
            (evidence - _NATS_PER_PARAMETER * len(values), Repair(candidate, kept, sentence))
        )
    return max(scored, key=lambda pair: pair[0])[1] if scored else None
