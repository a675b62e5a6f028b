"""The discrepancy over a pair of inputs, in the cells that have data nearby."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from tgp_widgets._types import Floats, Mask
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.numerics.tensors import array, seeded_sample, tensor
from tgp_widgets.engine.posterior.marginals import Marginals
from tgp_widgets.engine.posterior.regions import side_of
from tgp_widgets.engine.posterior.slices import is_defined, typical_rows
from tgp_widgets.engine.solution import Solution
from tgp_widgets.panels.curves import typical_gap
from tgp_widgets.panels.cuts import affordable, cut_along, other_inputs
from tgp_widgets.panels.description import CLEAR, NO_DATA, UNCERTAIN, Layer

_MAX_SITES = 20_000  # the most rows that are used to find the cells with data nearby
_MAX_LEVELS = 200  # of an input that takes evenly spaced values, such as whole numbers


def drawn_range(values: Floats) -> tuple[float, float]:
    """Return the least and the greatest value; for a constant input, the ends of its one cell."""
    low, high = float(values.min()), float(values.max())
    return (low, high) if low < high else (low - 0.5, high + 0.5)


def spans_of(points: Floats) -> Floats:
    """Return the length of each column's `drawn_range`."""
    return np.array([np.ptp(drawn_range(values)) for values in points.T])


def _edges(values: Floats, size: int, levels: int) -> Floats:
    """Return the edges of the cells along one input.

    Each value gets a cell if they lie on a lattice of at most `levels` points. Otherwise there are
    `size` cells.
    """
    distinct = np.unique(values)
    low, high = distinct[0], distinct[-1]
    step = np.diff(distinct).min() if high > low else 1.0
    steps = (distinct - low) / step
    if steps[-1] < levels and np.allclose(steps, np.rint(steps), rtol=0, atol=1e-6):
        return np.linspace(low - step / 2, high + step / 2, round(steps[-1]) + 2)
    return np.linspace(low, high, size + 1)


@dataclass(frozen=True, eq=False)
class Cells:
    """The cells of a map of two inputs, and which of them have data nearby."""

    x: Floats  # edges
    y: Floats
    centres: Floats  # (cells, 2), row by row
    has_data: Mask

    @classmethod
    def over(
        cls, points: Floats, size: int, most: float, levels: Sequence[int] = (0, 0)
    ) -> "Cells":
        """Return a grid of `size` cells each way, or fewer if over `most` would have data.

        A categorical input has a cell for each of its `levels`.
        """
        ends = np.append(points.argmin(axis=0), points.argmax(axis=0))
        points = np.unique(points[np.append(seeded_sample(len(points), _MAX_SITES), ends)], axis=0)
        spans = np.where(levels, 1, spans_of(points))
        tree = scipy.spatial.KDTree(points / spans)
        # Far enough to bridge the usual gaps between observations, and no further.
        spacing = tree.query(tree.data, [min(5, len(points))])[0]
        reach = min(1.15 * float(np.quantile(spacing, 0.8)), 0.25)

        def grid(size: int, lattice: int) -> "Cells":
            x, y = (
                np.linspace(-0.5, count - 0.5, count + 1)
                if count
                else _edges(values, size, lattice)
                for values, count in zip(points.T, levels, strict=True)
            )
            middles = np.meshgrid((x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2)
            centres = np.column_stack([middle.ravel() for middle in middles])
            is_near = np.isfinite(tree.query(centres / spans, distance_upper_bound=reach)[0])
            is_hit = np.histogram2d(points[:, 1], points[:, 0], [y, x])[0].ravel() > 0
            return cls(x, y, centres, is_near | is_hit)

        cells = grid(size, _MAX_LEVELS)
        while cells.has_data.sum() > most and size > 10:
            size = max(int(size * min(np.sqrt(most / cells.has_data.sum()), 0.9)), 10)
            cells = grid(size, size)
        return cells


_ROWS = 2_000
_NODES = {1: 9, 2: 4}  # along each input that moves


@dataclass(frozen=True, eq=False)
class Remainder:
    """What an average over a few typical rows misses of the average over them all.

    The band needs pairs of rows, so it can afford only a few. A mean alone is cheap, and is taken
    over many rows at a few positions, between which the difference changes slowly.
    """

    offset: Callable[[Floats], Floats]  # what to add, given the values of the moving inputs
    sd: float  # of the error that is left after adding it


NOTHING = Remainder(lambda x: np.zeros(len(x)), 0.0)


def _gaps(solution: Solution, x: Floats) -> Floats:
    """Return f - M at the posterior mean of r, for those x at which M is defined."""
    problem = solution.problem
    latent = solution.discrepancy.members[0]
    x = x[is_defined(problem, x)]
    if not len(x):
        return np.zeros(1)
    # With some inputs moved to one place, many rows may coincide.
    x, of_row = np.unique(x, axis=0, return_inverse=True)
    prior = problem.prior(latent.values, tensor(x), problem.model_at(x))
    return array(prior.f(prior.mean + latent.means(tensor(x))) - prior.model)[of_row.ravel()]


def _nodes(rows: Observations, index: int, size: int) -> Floats:
    if levels := rows.axis.parts[index].levels:
        return np.arange(float(levels.used))
    return np.linspace(*drawn_range(rows.spacings[index].x), size)


def remainder(solution: Solution, moving: Sequence[int], few: Floats) -> Remainder:
    """Return what an average over the rows `few` misses, as the inputs `moving` vary."""
    problem = solution.problem
    size = 2 if solution.is_preview else _NODES[len(moving)]
    axes = [_nodes(problem.rows, index, size) for index in moving]
    share = min(2 * size ** len(moving) / math.prod(map(len, axes)), 1)
    many = typical_rows(problem, max(int(share * _ROWS), len(few)))
    offsets = []
    spreads = []
    for node in itertools.product(*axes):
        moved = [rows.copy() for rows in (many, few)]
        for rows in moved:
            rows[:, moving] = node
        gaps, of_few = (_gaps(solution, rows) for rows in moved)
        offsets.append(gaps.mean() - of_few.mean())
        spreads.append(gaps.var())
    grid = np.reshape(offsets, list(map(len, axes)))
    sampling = np.mean(spreads) * (1 / len(many) - 1 / len(problem.rows))
    # Every level is a node, so only between numbers is there anything to interpolate.
    numeric = [
        position for position, i in enumerate(moving) if i not in problem.rows.axis.categorical
    ]
    between = sum(np.mean(np.diff(grid, axis=axis) ** 2) for axis in numeric) / (4 * grid.ndim)
    offset = scipy.interpolate.RegularGridInterpolator(
        tuple(axes), grid, bounds_error=False, fill_value=None
    )
    return Remainder(offset, float(np.sqrt(sampling + between)))


_PREVIEW_VARIANCES = 300  # the fewest cells whose variance a preview computes


def _previewed(solution: Solution, x: Floats, size: int) -> Marginals:
    """Return quick marginals at x, in which only `size` points have their variance computed.

    Means are cheap and variances costly, so the other points borrow the nearest one's.
    """
    problem = solution.problem
    latent = solution.discrepancy.members[0]
    inputs = tensor(x)
    known = seeded_sample(len(x), size)
    position = x / spans_of(x)
    nearest = np.asarray(scipy.spatial.KDTree(position[known]).query(position)[1])
    prior = problem.prior(latent.values, inputs, problem.model_at(x))
    variance = latent.marginals(tensor(x[known]))[1][nearest.tolist()]
    return Marginals(x, prior, prior.mean + latent.means(inputs), variance)


def _cells(solution: Solution, pair: list[int], size: int, most: float) -> Cells:
    """Return the cells, with edges as the map shows them and centres in the engine's units."""
    x = solution.problem.design.x
    parts = [solution.problem.rows.axis.parts[i] for i in pair]
    shown = np.column_stack([part.shown(x[:, i]) for part, i in zip(parts, pair, strict=True)])
    cells = Cells.over(
        shown, size, most, [part.levels.used if part.levels else 0 for part in parts]
    )
    centres = [part.at(column) for part, column in zip(parts, cells.centres.T, strict=True)]
    return replace(cells, centres=np.column_stack(centres))


def _held(solution: Solution, pair: list[int], others: Floats) -> tuple[Cells, Floats, Floats]:
    """Return the cells, f - M in each, and its band's side of zero, with the other inputs held."""
    most = affordable(solution, 1)
    cells = _cells(solution, pair, 60, 6_000 if solution.is_preview else most)
    x = np.tile(others, (len(cells.centres), 1))
    x[:, pair] = cells.centres
    gap = np.full(len(x), np.nan)
    side = np.zeros(len(x))
    shown = cells.has_data.copy()
    shown[shown] = is_defined(solution.problem, x[shown])
    if shown.any():
        size = max(int(most), _PREVIEW_VARIANCES)
        is_rushed = solution.is_preview and shown.sum() > size
        at = (
            _previewed(solution, x[shown], size)
            if is_rushed
            else solution.discrepancy.marginals(x[shown])
        )
        gap[shown] = at.moments[0] - at.model
        side[shown] = side_of(at, solution.score)
    return cells, gap, side


def _averaged(solution: Solution, pair: list[int], others: Floats) -> tuple[Cells, Floats, Floats]:
    """Return the same as `_held`, but averaged over the rows of `others`."""
    size = 12 if solution.is_preview or len(solution.discrepancy.members) > 1 else 30
    most = min(affordable(solution, len(others)), size**2)
    cells = _cells(solution, pair, size, most)
    gap = np.full(len(cells.centres), np.nan)
    side = np.zeros(len(cells.centres))
    rest = remainder(solution, pair, others)
    for height in np.unique(cells.centres[cells.has_data, 1]):
        row = cells.has_data & (cells.centres[:, 1] == height)
        moved = np.where(np.arange(others.shape[1]) == pair[1], height, others)
        cut = cut_along(
            solution,
            pair[0],
            cells.centres[row, 0],
            moved,
            rest.offset(cells.centres[row]),
            rest.sd,
        )
        gap[row] = cut.mean
        side[row] = cut.side
    return cells, gap, side


def map_layer(solution: Solution, pair: tuple[int, int], at: tuple[float, ...] | None) -> Layer:
    """Return the map of f - M, with the other inputs held at `at`, or averaged over the data."""
    problem = solution.problem
    others = other_inputs(solution, at)
    if at is None and others.shape[1] > 2:
        cells, gap, side = _averaged(solution, list(pair), others)
    else:
        cells, gap, side = _held(solution, list(pair), others[:1])
    limit = float(np.nanmax(np.append(np.abs(gap), typical_gap(problem.scales))))
    states = np.where(np.isnan(gap), NO_DATA, np.where(side == 0, UNCERTAIN, CLEAR))
    return Layer(
        "map",
        "map",
        f"{problem.rows.f_name} − model",
        cells.x,
        cells.y,
        values=gap,
        states=states.astype(np.float64),
        colour_range=(-limit, limit),
    )
