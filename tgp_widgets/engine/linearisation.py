"""The rows under the model alone: standardised residuals, and how they would move."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from tgp_widgets._types import Floats
from tgp_widgets.engine.corrections import slope_at
from tgp_widgets.engine.likelihoods import Settings, StudentT
from tgp_widgets.engine.model_fitting import student_noise
from tgp_widgets.engine.problem import Problem
from tgp_widgets.engine.tangent import Tangent
from tgp_widgets.engine.tensors import array, recording, tensor


@dataclass(frozen=True, eq=False)
class Linearisation:
    problem: Problem
    mean: Floats  # of each row's rate
    settings: Settings  # that describe the scatter, for simulating it
    is_scale_known: bool
    sd: Floats  # of each row's rate
    along_r: Floats  # (rows, inputs read): the slope of a residual
    along_parameters: Floats  # (rows, fitted parameters)

    @classmethod
    def of(cls, problem: Problem, pins: dict[str, float], fitted: list[str]) -> Self:
        """`fitted` names those of a component's parameters that were."""
        design, rows, likelihood = problem.design, problem.weighted_rows, problem.likelihood
        model, held, site = problem.sites.model, problem.component_params, design.of_row
        with recording():
            f = tensor(model[design.reads]).requires_grad_()
            predictor = design.predictor(f, held)
            along_f = array(torch.autograd.grad(predictor.sum(), f)[0])
        mean = design.mean(array(predictor))
        link = mean * (1 - mean) if design.log_odds else np.ones(len(mean))
        columns = [
            design.predict(model, held | {name: held[name] * (1 + 1e-6)}) - array(predictor)
            for name in fitted
        ]
        if isinstance(tangent := problem.kernel.tangent, Tangent):
            columns += list(np.einsum("sk,skp->ps", along_f, tangent.of_f(design.x)[design.reads]))

        low, high = likelihood.support
        mean = mean.clip(low + 1e-12 * problem.typical_rate, high - 1e-12)[site]
        errors, bars = rows.rate - mean, rows.per_row.get("noise_sd", np.ones(len(rows)))
        noise = pins.get("noise_sd", 1.0 if "noise_sd" in problem.rows.per_row else None)
        settings: dict[str, float | Floats] = {**rows.per_row, "noise_sd": bars * (noise or 1)}
        if isinstance(likelihood, StudentT):
            scale, dof, _ = student_noise(errors / bars, noise, pins.get("dof"))
            settings |= {"dof": dof, "noise_sd": bars * scale / np.sqrt(1 - 2 / dof)}
        elif likelihood.name == "gamma":
            settings["shape"] = pins.get(
                "shape", 1 / max(float(np.mean((errors / mean) ** 2)), 1e-14)
            )
        sd = np.sqrt(likelihood.mean_variance(mean, 0 * mean, settings)) / rows.size
        gain = (link[site] / sd)[:, None]
        return cls(
            problem,
            mean,
            settings,
            likelihood.is_discrete
            or "shape" in pins
            or (noise is not None and "dof" not in settings),
            sd,
            gain * (along_f * slope_at(problem.warp, model)[design.reads])[site],
            gain * np.array(columns).reshape(-1, len(link)).T[site],
        )

    def residuals(self, y: Floats) -> Floats:
        """The score of each row's mean. Heavy tails temper an outlier."""
        z = (y / self.problem.rows.size - self.mean) / self.sd
        return z / (self.settings["dof"] - 2 + z**2) if "dof" in self.settings else z
