"""Is there any discrepancy? A test against "M is right", with a simulated reference.

The statistic is a Bayes factor for a small Gaussian-process discrepancy, averaged over a fixed
ladder of lengthscales and amplitudes, so no slider can tune it. Whatever a fitted curve could
have absorbed is projected out first, in the data and in every simulation.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import spatial, special
from torch import Tensor

from tgp_widgets._memo import Memo
from tgp_widgets._notes import Note
from tgp_widgets._text import html_report, probability, text_report
from tgp_widgets._types import Floats, Indices, totals
from tgp_widgets.calibration.check import simulated_tail
from tgp_widgets.calibration.verdict import LEVEL
from tgp_widgets.data.neighbours import one_hot
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.spacing import Spacing
from tgp_widgets.engine.checks.linearisation import Linearisation
from tgp_widgets.engine.model.kernels import read_kernel
from tgp_widgets.engine.model.likelihoods.base import of_rows
from tgp_widgets.engine.numerics.progress import checkpoint
from tgp_widgets.engine.numerics.tensors import array, seeded_sample, tensor, tensors
from tgp_widgets.engine.posterior.predictive import SIMULATIONS
from tgp_widgets.engine.problem.record import Problem

_MAX_GROUPS = 400
_MAX_SIMULATED_ROWS = 3_000  # beyond, sums over a group are normal enough
_COMPLETIONS = 200
_SIGNALS = np.geomspace(1, 1e3, 8)  # the discrepancy's total variance, in that of one residual


@dataclass(frozen=True, eq=False, repr=False)
class DiscrepancyTest:
    """The result of `Fit.test_discrepancy`.

    Attributes:
        p_value: The chance of residuals as patterned as these, if the model were right.
        verdict: The same, as a sentence.
        notes: Caveats, in sentences.

    Example:
        >>> fit = tgp.fit(tgp.datasets.growth(), x="age", y="height", model=tgp.models.linear)
        >>> fit.test_discrepancy().verdict
        'The model is off: chance seldom gives such residuals (p = 5.0e-4).'
    """

    p_value: float
    verdict: str
    notes: tuple[str, ...]

    def _report(self) -> tuple[str, list[tuple[str, str]], list[str]]:
        notes = [f"Note: {note}" for note in self.notes]
        return "Test for discrepancy", [("p", probability(self.p_value))], [self.verdict, *notes]

    def __repr__(self) -> str:
        return text_report(*self._report())

    def _repr_html_(self) -> str:
        return html_report(*self._report())


def _evened(x: Floats, spacings: Sequence[Spacing]) -> Floats:
    """Each input from 0 to 1; by rank, if its values are unevenly spread."""
    columns = [
        spacing.rank_of(each) if spacing.is_uneven else (each - each.min()) / (np.ptp(each) or 1)
        for each, spacing in zip(x.T, spacings, strict=True)
    ]
    return np.column_stack(columns)


def _groups(problem: Problem) -> tuple[Indices, Floats, Indices]:
    """Neighbouring sites share one r: each row's group, some x, and which each group reads."""
    design = problem.design
    if not design.can_thin or len(design.x) <= _MAX_GROUPS:
        return design.of_row, design.x, design.reads
    x, categorical = design.x.reshape(len(design.x), -1), problem.rows.axis.categorical
    if design.x.ndim == 1:
        group = np.arange(len(x)) * _MAX_GROUPS // len(x)
    else:
        position = one_hot(_evened(x, problem.rows.spacings), categorical)
        sites = replace(problem.sites, x=tensor(position), orders=Memo(1))
        centres = array(sites.spread_out(_MAX_GROUPS, np.ones(position.shape[1])))
        group = np.asarray(spatial.KDTree(centres).query(position)[1])
    centres = np.column_stack([totals(group, column) / np.bincount(group) for column in x.T])
    # Levels have no mean, so a group takes those of its first site.
    first = np.unique(group, return_index=True)[1]
    centres[:, list(categorical)] = x[first][:, list(categorical)]
    return group[design.of_row], centres, np.arange(len(centres))[:, None]


def _alternatives(x: Floats, rows: Observations) -> Iterator[Tensor]:
    """Kernel matrices: for all the inputs together, and for each of several alone.

    On uneven x, lengthscales in ranks follow the local spacing, however crowded or sparse.
    """
    x, spacings, categorical = x.reshape(len(x), -1), rows.spacings, rows.axis.categorical
    unit = (x - x.min(axis=0)) / np.ptp(x, axis=0).clip(1e-300)
    kernel = read_kernel("matern52", np.zeros(1))
    shortest = np.clip(len(x) ** (-1 / x.shape[1]), 1 / 200, 1 / 12)
    even, lengths = _evened(x, spacings), np.geomspace(0.5, shortest, 6)
    # Levels are near enough for the longest lengthscale to join them, and the others to part them.
    choices = [(one_hot(even, categorical, 0.3), length) for length in lengths]
    if any(spacing.is_uneven for spacing in spacings):
        choices += [(one_hot(unit, categorical, 0.3), length) for length in lengths[::2]]
    for index in range(x.shape[1] * (x.shape[1] > 1)):
        alone = one_hot(even[:, [index]], [0] * (index in categorical))
        choices += [(alone, length) for length in (0.3, 0.06)]
    for inputs, length in choices:
        yield kernel.matrix(
            tensors({"lengthscale": length, "amplitude": 1}), tensor(inputs), tensor(inputs)
        )


def _bayes_factors(
    u: Tensor, squares: Tensor | None, dof: int, signals: Iterator[Tensor]
) -> Floats:
    """For each row of u. `squares` is the whole sum of squares, if the scale is unknown."""
    each = []
    for signal in signals:
        checkpoint()
        sizes, vectors = torch.linalg.eigh(signal)
        gains = sizes.clamp_min(0)[:, None] / sizes.sum().clamp_min(1e-300) * tensor(_SIGNALS)
        explained = (u @ vectors).square() @ (gains / (1 + gains))
        fit = explained if squares is None else -dof * (-explained / squares[:, None]).log1p()
        each.append((fit - gains.log1p().sum(0)) / 2)
    return array(torch.cat(each, dim=1).logsumexp(1))


def _p_value(linear: Linearisation, random: np.random.Generator) -> float | None:
    problem, rows = linear.problem, linear.problem.rows
    group, x, reads = _groups(problem)
    jacobian = tensor(linear.along_parameters)
    jacobian, sizes, _ = torch.linalg.svd(
        jacobian / jacobian.norm(dim=0).clamp_min(1e-300), full_matrices=False
    )
    jacobian = jacobian[:, sizes > 1e-6]

    # Each group's residuals add up to one of unit variance, weighted by what they say about r.
    reach = np.linalg.norm(linear.along_r, axis=1) + 1e-150
    shares = reach / np.sqrt(totals(group, reach**2))[group]

    def pooled(columns: Tensor) -> Tensor:
        sums = columns.new_zeros(len(reads), columns.shape[1])
        return sums.index_add_(0, torch.from_numpy(group), columns * tensor(shares)[:, None])

    absorbed = pooled(jacobian)
    left, vectors = torch.linalg.eigh(
        torch.eye(len(reads), dtype=torch.float64) - absorbed @ absorbed.T
    )
    vectors, left = vectors[:, left > 0.05], left[left > 0.05].sqrt()
    if not len(left):
        return None
    along_x = torch.zeros(len(reads), len(x), dtype=torch.float64)
    along_x = (vectors * left).T @ along_x.scatter_add_(
        1, torch.from_numpy(reads), pooled(tensor(linear.along_r))
    )

    y, dof, order = rows.y[None], len(rows) - jacobian.shape[1], rows.order()
    own = of_rows(linear.settings, order)
    if rows.is_censored:
        means = np.tile(linear.mean[order], (min(_COMPLETIONS, 1 + 2_000_000 // len(rows)), 1))
        y = problem.likelihood.completed(rows.y[order], means, own, random)[:, np.argsort(order)]
    seen = len(y)
    is_normal = problem.likelihood.is_gaussian or len(rows) > _MAX_SIMULATED_ROWS
    if not is_normal:
        simulated = problem.likelihood.simulate(
            np.tile(linear.mean[order], (SIMULATIONS, 1)), own, random
        )
        y = np.vstack([y, simulated[:, np.argsort(order)]])
    z = tensor(linear.residuals(y))
    z = z - z @ jacobian @ jacobian.T
    u, squares = pooled(z.T).T @ (vectors / left), z.square().sum(1)
    if is_normal:
        # Drawn for the groups, so that an arbitrary choice of eigenvectors has no say.
        normal = tensor(random.standard_normal((SIMULATIONS, len(reads)))) @ vectors
        rest = tensor(2 * random.standard_gamma(max(dof - len(left), 0) / 2, SIMULATIONS))
        u, squares = torch.cat([u, normal]), torch.cat([squares, normal.square().sum(1) + rest])
    if float(squares[0]) <= 1e-24 * float(np.sum((linear.mean / linear.sd) ** 2)):
        return 1.0  # the data lie on the model, to rounding
    signals = (along_x @ gram @ along_x.T for gram in _alternatives(x, problem.rows))
    factors = _bayes_factors(u, None if linear.is_scale_known else squares, dof, signals)
    # The Bayes factor of censored rows is the mean of that of their completions.
    return simulated_tail(factors[seen:], float(special.logsumexp(factors[:seen], b=1 / seen)))


def discrepancy_test(
    problem: Problem, pins: Mapping[str, float], fitted: list[str]
) -> DiscrepancyTest:
    notes, sites = [], len(problem.design.reads)
    if not problem.design.can_thin and sites > 2 * _MAX_GROUPS:
        problem = problem.on_sites(seeded_sample(sites, 2 * _MAX_GROUPS))
        text = f"The test uses a sample of {2 * _MAX_GROUPS} of the {sites:,} distinct rows."
        notes.append(Note("sampled_test", text))
    p = _p_value(Linearisation.of(problem, pins, fitted), np.random.default_rng(problem.seed))
    if p is None:
        return DiscrepancyTest(
            1.0, "The model can pass through all these x, so they cannot test it.", ()
        )
    text = (
        f"p comes from {SIMULATIONS:,} simulations of the model, and cannot fall below "
        f"{1 / (1 + SIMULATIONS):.1g}. It takes the likelihood to be right."
    )
    notes.append(Note("simulated", text))
    if p > LEVEL:
        verdict = (
            f"No evidence against the model (p = {probability(p)}), which does not prove it right."
        )
    else:
        verdict = f"The model is off: chance seldom gives such residuals (p = {probability(p)})."
    return DiscrepancyTest(p, verdict, tuple(notes))
