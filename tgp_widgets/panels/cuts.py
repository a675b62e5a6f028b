"""With several inputs: f - M along a line, and where it is clearly not zero."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from tgp_widgets._memo import kept
from tgp_widgets._types import Floats
from tgp_widgets.engine.numerics.tensors import array, tensor
from tgp_widgets.engine.posterior.marginals import LEVELS, mixture_quantiles
from tgp_widgets.engine.posterior.mixture import Posterior
from tgp_widgets.engine.posterior.regions import side_of
from tgp_widgets.engine.posterior.slices import Slice, is_defined, slice_along
from tgp_widgets.engine.solution import Solution
from tgp_widgets.panels.representative import representative_rows


@dataclass(frozen=True, eq=False)
class Cut(Slice):
    side: Floats  # of the simultaneous band: 1 above zero, -1 below, and otherwise 0


def other_inputs(solution: Solution, at: tuple[float, ...] | None) -> Floats:
    """The rows that supply the inputs which a panel does not run along."""
    if at is not None:
        each = zip(solution.problem.rows.axis.parts, np.array(at, dtype=float), strict=True)
        # To the nearest level, whatever a file says.
        return np.column_stack([part.at(part.shown(value[None])) for part, value in each])
    return kept(solution.problem, "others", lambda: representative_rows(solution.problem))


def affordable(solution: Solution, rows: int) -> float:
    """How many positions a panel can take, each averaged over so many rows, and stay quick."""
    sizes = np.array([len(latent.inducing_points) for latent in solution.posterior.members])
    # In kernel entries. A variance is a triangular solve, and an average needs pairs of rows.
    cost = np.sum(sizes * (rows + sizes / 200) + rows * (20 + 2 * rows))
    return float((2e6 if solution.is_preview else 1.2e8) / cost)


def _along(others: Floats, index: int, grid: Floats) -> Floats:
    is_moved = np.arange(others.shape[1]) == index
    return np.where(is_moved, grid[:, None, None], others).reshape(-1, others.shape[1])


def _members(posterior: Posterior) -> list[Posterior]:
    if len(posterior.members) == 1:
        return [posterior]
    return [replace(posterior, members=(each,), weights=np.ones(1)) for each in posterior.members]


def cut_along(
    solution: Solution,
    index: int,
    grid: Floats,
    others: Floats,
    offset: Floats | float = 0.0,
    sd: float = 0.0,
) -> Cut:
    """An average over `others` is moved by the offset, whose own error widens the band."""
    posterior = solution.posterior
    if len(others) == 1:
        found, x = slice_along(posterior, index, grid, others), _along(others, index, grid)
        side, defined = np.zeros(len(grid)), np.isfinite(found.mean)
        if defined.any():
            side[defined] = side_of(posterior.marginals(x[defined]), solution.score)
        return Cut(found.mean, found.lower, found.upper, side)
    # Each member's average is normal, so its band gives the mixture's at any level.
    parts = [slice_along(member, index, grid, others) for member in _members(posterior)]
    scores = np.array([*special.ndtri(LEVELS), -solution.score, solution.score])
    means = np.array([part.mean for part in parts])
    sds = np.array([part.upper - part.mean for part in parts]) / scores[1]
    means, sds = means + offset, np.hypot(sds, sd)
    mixture = (np.nan_to_num(means), np.nan_to_num(sds), posterior.weights, scores)
    mean = posterior.weights @ means
    lower, upper, least, most = array(mixture_quantiles(*map(tensor, mixture))) + 0 * mean
    rounding = solution.problem.scales.resolution
    return Cut(mean, lower, upper, (least > rounding).astype(np.float64) - (most < -rounding))


def draws_along(solution: Solution, index: int, grid: Floats, others: Floats, size: int) -> Floats:
    """Joint draws of the same quantity, a row for each."""
    problem, x = solution.problem, _along(others, index, grid)
    defined, gaps = is_defined(problem, x), np.zeros((size, len(x)))
    if defined.any():
        joint = solution.posterior.joint(x[defined])
        f = joint.sample(size, np.random.default_rng(problem.seed))
        gaps[:, defined] = f - joint.marginals.model
    counts = defined.reshape(len(grid), -1).sum(axis=1)
    return gaps.reshape(size, len(grid), -1).sum(axis=2) / np.where(counts, counts, np.nan)
