"""Make the covariance more flexible, when predictions fail."""

import copy
import re
from dataclasses import dataclass, replace
from typing import Any

from gpytorch import kernels

from tgp_widgets.engine.arguments import Arguments
from tgp_widgets.engine.estimation import affordable
from tgp_widgets.engine.kernel_names import parse_kernel
from tgp_widgets.engine.kernels import kernel_label, read_kernel
from tgp_widgets.engine.optima import survey
from tgp_widgets.engine.problem import Problem
from tgp_widgets.engine.search import Progress, Search, best_of, part_of, ticker
from tgp_widgets.engine.tensors import recording

_ROUGHER = {
    "rbf": ("matern52", "matern32", "matern12"),
    "rq": ("matern52", "matern32", "matern12"),
    "matern52": ("matern32", "matern12"),
    "matern32": ("matern12",),
}
_RIVALS = {"rbf": "matern32", "matern52": "matern32", "matern32": "matern12"}
_MAX_TERMS = 3
_NATS_PER_PARAMETER = 2.0  # what an added component has to earn


@dataclass(frozen=True)
class Repair:
    kernel: Any
    kernel_params: dict[str, float | None]  # the pins that still apply
    sentence: str


def rival_of(kernel: Any) -> str | None:
    """A rougher kernel with the same parameters, if there is one."""
    if not isinstance(kernel, str):
        return None
    spelling, names, _ = parse_kernel(kernel)
    for name in names:
        if name in _RIVALS:
            return re.sub(rf"\b{name}\b", _RIVALS[name], spelling, count=1)
    return None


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
        free = [parameter for name, parameter in trial.parameters.items() if name not in pins]
        search = Search(
            affordable(trial)[0], free, ticker(part_of(progress, index, len(candidates)), 60)
        )
        with recording():
            best = best_of(
                survey(search, pins, is_sketch=True).optima if free else [search.evaluate(pins)]
            )
        sentence = (
            f"Changed the kernel from {problem.kernel.name} to {kernel_label(candidate)}, {how}."
        )
        scored.append(
            (best.log_evidence - _NATS_PER_PARAMETER * len(free), Repair(candidate, kept, sentence))
        )
    return max(scored, key=lambda pair: pair[0])[1] if scored else None
