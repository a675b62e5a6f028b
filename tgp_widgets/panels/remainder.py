"""What an average over a few typical rows misses of the average over them all.

The band needs pairs of rows, so it can afford only a few. A mean alone is cheap, and is taken over
many rows at a few positions, between which the difference changes slowly.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import interpolate

from tgp_widgets._types import Floats
from tgp_widgets.engine.numerics.tensors import array, tensor
from tgp_widgets.engine.posterior.slices import is_defined, typical_rows
from tgp_widgets.engine.solution import Solution

_ROWS = 2_000
_NODES = {1: 9, 2: 4}  # along each input that moves


@dataclass(frozen=True, eq=False)
class Remainder:
    offset: Callable[[Floats], Floats]  # of the values of the moving inputs
    sd: float  # of what is left


NOTHING = Remainder(lambda x: np.zeros(len(x)), 0.0)


def _gaps(solution: Solution, x: Floats) -> Floats:
    """f - M at the mean of r, where M is defined."""
    problem, latent = solution.problem, solution.posterior.members[0]
    x = x[is_defined(problem, x)]
    if not len(x):
        return np.zeros(1)
    prior = problem.prior(latent.values, tensor(x), problem.model_at(x))
    return array(prior.f(prior.mean + latent.means(tensor(x))) - prior.model)


def remainder(solution: Solution, moving: Sequence[int], few: Floats) -> Remainder:
    problem, size = solution.problem, 2 if solution.is_preview else _NODES[len(moving)]
    many, offsets, spreads = typical_rows(problem, _ROWS), [], []
    seen = [problem.rows.spacings[index].x for index in moving]
    axes = [np.linspace(values[0], values[-1], size) for values in seen]
    for node in itertools.product(*axes):
        moved = [rows.copy() for rows in (many, few)]
        for rows in moved:
            rows[:, moving] = node
        gaps, of_few = (_gaps(solution, rows) for rows in moved)
        offsets.append(gaps.mean() - of_few.mean())
        spreads.append(gaps.var())
    grid = np.reshape(offsets, [size] * len(moving))
    sampling = np.mean(spreads) * (1 / len(many) - 1 / len(problem.rows))
    between = np.mean([np.mean(np.diff(grid, axis=axis) ** 2) for axis in range(grid.ndim)]) / 4
    offset = interpolate.RegularGridInterpolator(
        tuple(axes), grid, bounds_error=False, fill_value=None
    )
    return Remainder(offset, float(np.sqrt(sampling + between)))
