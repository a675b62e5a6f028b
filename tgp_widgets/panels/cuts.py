"""For several inputs: f - M along a line through them, and where it is clearly not zero."""

from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy import special

from tgp_widgets._memo import kept
from tgp_widgets._types import Floats
from tgp_widgets.data.spacing import one_hot
from tgp_widgets.engine.numerics.tensors import array, tensor
from tgp_widgets.engine.posterior.marginals import LEVELS, mixture_quantiles
from tgp_widgets.engine.posterior.mixture import Posterior
from tgp_widgets.engine.posterior.regions import side_of
from tgp_widgets.engine.posterior.slices import Slice, is_defined, slice_along, typical_rows
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.solution import Solution

ROWS = 24
_CANDIDATES = 600
_SWEEPS = 4


def representative_rows(problem: Problem) -> Floats:
    """Return a few rows that match each input's distribution, as so few at random would not.

    One row at a time gives way to the candidate that lowers the energy distance the most.
    """
    x = typical_rows(problem, _CANDIDATES)
    if len(x) <= ROWS:
        return x
    position = one_hot(x / np.ptp(x, axis=0).clip(1e-300), problem.rows.axis.categorical)
    distance = scipy.spatial.distance.cdist(position, position, "cityblock")
    # A little of the joint distance keeps the inputs from falling into step.
    distance += 0.5 * scipy.spatial.distance.cdist(position, position)
    to_all = distance.mean(axis=1)
    chosen = np.linspace(0, len(x) - 1, ROWS).astype(int)
    for slot in np.tile(np.arange(ROWS), _SWEEPS):
        chosen[slot] = np.argmin(to_all - distance[np.delete(chosen, slot)].sum(axis=0) / ROWS)
    return x[chosen]


@dataclass(frozen=True, eq=False)
class Cut(Slice):
    """A slice of f - M, with the side of zero on which its simultaneous band lies."""

    side: Floats  # 1 if the band is above zero, -1 if it is below, and otherwise 0


def other_inputs(solution: Solution, at: tuple[float, ...] | None) -> Floats:
    """Return values for the inputs that a panel does not run along, shape (rows, inputs).

    That is the single row `at`, with any carried columns as in a row nearby; or else representative
    rows of the data to average over.
    """
    if at is not None:
        rows = solution.problem.rows
        pairs = zip(rows.axis.named.parts, np.array(at, dtype=float), strict=True)
        # Round to the nearest level, since a saved file may hold any number.
        point = np.column_stack([part.at(part.shown(value[None])) for part, value in pairs])
        return rows.completed(point)[[rows.copies // 2]]
    return kept(solution.problem, "others", lambda: representative_rows(solution.problem))


def affordable(solution: Solution, rows: int) -> float:
    """Return how many positions a panel can afford, if each is averaged over `rows` rows."""
    sizes = np.array([len(latent.inducing_points) for latent in solution.discrepancy.members])
    # The cost is counted in kernel entries. A variance takes a triangular solve, and an average
    # needs pairs of rows.
    cost = np.sum(sizes * (rows + sizes / 200) + rows * (20 + 2 * rows))
    budget = 2e6 if solution.is_preview else 1.2e8
    return float(budget / cost)


def points_along(others: Floats, index: int, grid: Floats) -> Floats:
    """Return `others` with one input set to each value in turn, shape (grid × rows, inputs)."""
    is_moved = np.arange(others.shape[1]) == index
    return np.where(is_moved, grid[:, None, None], others).reshape(-1, others.shape[1])


def _members(posterior: Posterior) -> list[Posterior]:
    """Return each component of the mixture as a posterior of its own."""
    if len(posterior.members) == 1:
        return [posterior]
    return [
        replace(posterior, members=(latent,), weights=np.ones(1)) for latent in posterior.members
    ]


def cut_along(
    solution: Solution,
    index: int,
    grid: Floats,
    others: Floats,
    offset: Floats | float = 0.0,
    sd: float = 0.0,
) -> Cut:
    """Return f - M along the input `index`, averaged over the rows of `others`.

    An average of several rows is moved by `offset`, whose own error `sd` widens the band.
    """
    posterior = solution.discrepancy
    if len(others) == 1:
        line = slice_along(posterior, index, grid, others)
        x = points_along(others, index, grid)
        side = np.zeros(len(grid))
        defined = np.isfinite(line.mean)
        if defined.any():
            side[defined] = side_of(posterior.marginals(x[defined]), solution.score)
        return Cut(line.mean, line.lower, line.upper, side)
    # Each member's average is normal, so its band gives the mixture's at any level.
    parts = [slice_along(member, index, grid, others) for member in _members(posterior)]
    scores = np.array([*special.ndtri(LEVELS), -solution.score, solution.score])
    means = np.array([part.mean for part in parts])
    sds = np.array([part.upper - part.mean for part in parts]) / scores[1]
    means = means + offset
    sds = np.hypot(sds, sd)
    mixture = (np.nan_to_num(means), np.nan_to_num(sds), posterior.weights, scores)
    mean = posterior.weights @ means
    # Adding 0 * mean puts NaN back where the mean has it.
    lower, upper, least, most = array(mixture_quantiles(*map(tensor, mixture))) + 0 * mean
    rounding = solution.problem.scales.resolution
    return Cut(mean, lower, upper, (least > rounding).astype(np.float64) - (most < -rounding))


def draws_along(solution: Solution, index: int, grid: Floats, others: Floats, size: int) -> Floats:
    """Return joint draws of f - M, averaged over `others`, shape (size, grid)."""
    problem = solution.problem
    x = points_along(others, index, grid)
    defined = is_defined(problem, x)
    gaps = np.zeros((size, len(x)))
    if defined.any():
        joint = solution.discrepancy.joint(x[defined])
        f = joint.sample(size, np.random.default_rng(problem.seed))
        gaps[:, defined] = f - joint.marginals.model
    counts = defined.reshape(len(grid), -1).sum(axis=1)
    return gaps.reshape(size, len(grid), -1).sum(axis=2) / np.where(counts, counts, np.nan)
