"""Residuals under M alone, made independent when the rows are tied.

For groups, the covariance is estimated from the residuals, by restricted maximum likelihood. No pin
has a say in it, so that no slider can move a curve or tune the test for discrepancy.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from tgp_widgets._types import Floats, Indices
from tgp_widgets.data.covariance import Correlation
from tgp_widgets.data.membership import Membership
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.per_row import NOISE_SD
from tgp_widgets.data.sampling import sample_of_groups
from tgp_widgets.engine.model.group_blocks import Blocks, Conditioned, Layout
from tgp_widgets.engine.model.group_kernel import LENGTHSCALE, GroupKernel
from tgp_widgets.engine.model.likelihoods import Likelihood, Scatter
from tgp_widgets.engine.model.likelihoods.base import of_rows
from tgp_widgets.engine.model.parameters import Parameter
from tgp_widgets.engine.numerics.tensors import Values, array, recording, tensor, tensors
from tgp_widgets.engine.numerics.triangular import solve_lower

_MAX_ROWS = 4_000  # from which the covariance is estimated
_COMPLETIONS = 64
_SLOPE = 0.01  # in nats for each e-fold, at which the estimate will do


@dataclass(frozen=True, eq=False)
class Whitening:
    apply: Callable[[Tensor], Tensor]  # to columns, which it may make longer
    owners: Indices | None = None  # the group of each row of the result
    values: Mapping[str, float] | None = None  # of the groups' covariance


def working_residuals(
    rows: Observations, likelihood: Likelihood, mean: Floats, sd: Floats, settings: Scatter
) -> Floats:
    """The score of each row's mean; of a censored row, its mean over the tail."""
    y, order = rows.y[None], rows.order()
    if rows.is_censored:
        means, random = np.tile(mean[order], (_COMPLETIONS, 1)), np.random.default_rng(0)
        y = likelihood.completed(rows.y[order], means, of_rows(settings, order), random)
        y = y[:, np.argsort(order)]
    return np.asarray(likelihood.score((y / rows.size - mean) / sd, settings).mean(axis=0))


def orthonormal(columns: Tensor) -> Tensor:
    unit = columns / columns.norm(dim=0).clamp_min(1e-300)
    basis, sizes, _ = torch.linalg.svd(unit, full_matrices=False)
    return torch.as_tensor(basis[:, sizes > 1e-6])


def _conditioned(layout: Layout, values: Values, gain: Tensor) -> Conditioned | None:
    blocks = Blocks.build(layout, values).scaled(gain)
    return blocks.given(1 / (values[NOISE_SD].square() + blocks.residual_variance))


def _restricted_cost(layout: Layout, values: Values, gain: Tensor, columns: Tensor) -> Tensor:
    """The last column holds the residuals, and the others what a curve could take up of them."""
    given = _conditioned(layout, values, gain)
    if given is None:
        return tensor(math.inf)
    pivots = torch.linalg.qr(given.whiten(columns)).R.diagonal().abs()
    spread = given.half_log_determinant - given.precision.log().sum() / 2
    return torch.as_tensor(spread + pivots[:-1].log().sum() + pivots[-1].square() / 2)


def _estimate(
    layout: Layout,
    free: list[Parameter],
    gain: Tensor,
    columns: Tensor,
    start: Mapping[str, float] | None,
) -> Mapping[str, float]:
    def cost(logs: Floats) -> tuple[float, Floats]:
        with recording():
            at = tensor(logs).requires_grad_()
            values = {NOISE_SD: tensor(1)} | {
                p.name: v for p, v in zip(free, at.exp(), strict=True)
            }
            found = _restricted_cost(layout, values, gain, columns)
            if not found.isfinite():
                return 1e30, np.zeros(len(free))
            return float(found.detach()), array(torch.autograd.grad(found, at)[0].nan_to_num())

    bounds = [(math.log(p.low), math.log(p.high)) for p in free]
    starts = [
        np.log([p.clip(p.starts[0] * (stretch if p.name == LENGTHSCALE else 1)) for p in free])
        for stretch in (0.3, 3)
    ]
    if start is not None:
        # Not from zero, where the slope along a logarithm vanishes.
        least = {p.name: p.starts[0] / 20 if p.role == "group_size" else p.low for p in free}
        starts = [np.log([p.clip(max(start[p.name], least[p.name])) for p in free])]
    options: Any = {"ftol": 1e-9, "gtol": _SLOPE}
    found = (optimize.minimize(cost, s, jac=True, bounds=bounds, options=options) for s in starts)
    best = min(found, key=lambda each: each.fun).x
    return {NOISE_SD: 1.0} | {p.name: math.exp(log) for p, log in zip(free, best, strict=True)}


def _for_groups(
    rows: Observations,
    codes: Indices,
    z: Floats,
    gain: Floats,
    fitted: Floats,
    is_scale_known: bool,
    start: Mapping[str, float] | None,
) -> Whitening:
    kernel, total = GroupKernel.of(rows), float(np.sqrt(np.mean(z**2))) or 1.0
    free = kernel.parameters(total / (float(np.sqrt(np.mean(gain**2))) or 1.0), math.inf)
    if not is_scale_known:
        free.append(Parameter(NOISE_SD, "noise", 1e-5 * total, 10 * total, (total / 2,)))
    order = rows.order()
    some = order[sample_of_groups(codes[order], _MAX_ROWS)]
    basis = orthonormal(tensor(fitted[some]))[:, : len(some) - 1]
    columns = torch.cat([basis, tensor(z[some, None])], dim=1)
    values = _estimate(
        Layout(kernel, rows.x[some], codes[some]), free, tensor(gain[some]), columns, start
    )
    given = _conditioned(Layout(kernel, rows.x, codes), tensors(values), tensor(gain))
    if given is None:
        raise ValueError("The groups' covariance could not be estimated. Check y for infinities.")
    return Whitening(given.whiten, given.owners, values)


def whitening(
    rows: Observations,
    z: Floats,
    gain: Floats,
    fitted: Floats,
    is_scale_known: bool,
    start: Mapping[str, float] | None = None,
) -> Whitening:
    """z are standardised residuals. They move by `gain` with r, and by `fitted` with a curve."""
    if isinstance(rows.ties, Correlation):
        root = rows.ties.root
        return Whitening(lambda columns: solve_lower(root, columns))
    if isinstance(rows.ties, Membership):
        return _for_groups(rows, rows.ties.codes, z, gain, fitted, is_scale_known, start)
    return Whitening(lambda columns: columns)
