"""Quadrature rules for the posterior of a few hyperparameters: points, with weights.

A lengthscale, an amplitude and a Gaussian noise are integrated on a lattice. For any others, up to
three, the evidence is interpolated between few points. The log evidence is smooth and costly, and
the prior is cheap. So each round weighs many candidates by an interpolant, and measures it where
much weight lies far from any measurement.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from scipy import special

from tgp_widgets._limits import MAX_SPECTRAL_SITES
from tgp_widgets._types import Floats, Indices
from tgp_widgets.data.per_row import NOISE_SD
from tgp_widgets.engine.hyperparameters.profiles import (
    Spectrum,
    Terms,
    has_spectrum,
    is_scaled_kernel,
    log_grid,
)
from tgp_widgets.engine.hyperparameters.search import COARSEST, Search, log_prior, nats_for
from tgp_widgets.engine.inference.evidence import CompressedEvidence
from tgp_widgets.engine.model.parameters import Parameter
from tgp_widgets.engine.numerics.adaptive_sampling import effective_size, moments
from tgp_widgets.engine.numerics.tensors import Values, array, runs, tensor, tensors
from tgp_widgets.engine.problem.sites import Sites

_CALLS_IN_A_RUN = 16  # between two reports of progress


@dataclass(frozen=True, eq=False)
class Rule:
    """Weighted points, one in each row of `positions`. The weights add up to the evidence."""

    positions: Floats  # logarithms, for positive parameters
    log_weights: Floats
    is_reliable: bool = True
    is_sampled: bool = False

    @property
    def weights(self) -> Floats:
        return np.asarray(special.softmax(self.log_weights))


def values_at(free: Sequence[Parameter], positions: Floats) -> dict[str, Floats]:
    """Return the hyperparameters by name at these positions, which undoes `position_of`."""
    return {p.name: np.exp(v) if p.positive else v for p, v in zip(free, positions.T, strict=True)}


def position_of(free: Sequence[Parameter], values: Mapping[str, float]) -> Floats:
    """Return the free hyperparameters as a vector, with logarithms of the positive ones."""
    return np.array([math.log(values[p.name]) if p.positive else values[p.name] for p in free])


def bounds_of(free: Sequence[Parameter]) -> tuple[Floats, Floats]:
    """Return the positions of the lower bounds, and of the upper ones."""
    low, high = {p.name: p.low for p in free}, {p.name: p.high for p in free}
    return position_of(free, low), position_of(free, high)


def prior_at(free: Sequence[Parameter], values: Mapping[str, Floats]) -> Floats:
    return array(log_prior(free, {name: tensor(value) for name, value in values.items()}))


def short_path(positions: Floats, start: Floats) -> Indices:
    """Return an order in which each point is near the last, whose inference is its warm start."""
    left = list(range(len(positions)))
    order = []
    while left:
        order.append(left.pop(int(np.argmin(np.sum((positions[left] - start) ** 2, axis=1)))))
        start = positions[order[-1]]
    return np.array(order, dtype=np.intp)


def batch_at(free: Sequence[Parameter], values: Mapping[str, float], positions: Floats) -> Values:
    """Return the batch of hyperparameters at these positions. `values` gives those not free."""
    held = {name: np.full(len(positions), value) for name, value in values.items()}
    return {name: tensor(column) for name, column in (held | values_at(free, positions)).items()}


def log_evidences(
    search: Search, values: Mapping[str, float], positions: Floats, start: Floats
) -> Floats:
    """Return the log evidence at each position, to the 0.01 nats or so that a weight needs."""
    evidence = search.evidence
    heights = np.empty(len(positions))
    if evidence.batch_cost == 1:
        order = short_path(positions, start)
    else:
        # Sets that need as many inducing points then come together.
        is_length = [parameter.role == "lengthscale" for parameter in search.free]
        order = np.argsort(-positions[:, is_length].sum(axis=1), kind="stable")
    for run in runs(len(order), round(_CALLS_IN_A_RUN / evidence.batch_cost)):
        batch = batch_at(search.free, values, positions[order[run]])
        heights[order[run]] = evidence.of_batch(batch, nats_for(COARSEST))
        for _ in range(math.ceil((run.stop - run.start) * evidence.batch_cost)):
            search.tick()
    return heights


_DEPTH = 11.0  # nats below the peak, beyond which there is no mass to speak of
_NOISE_STEPS = np.arange(-4, 6) * 1.1  # in standard errors


def _heavy_part(grid: Floats, heights: Floats, size: int) -> Floats:
    """Return, for each row, a finer grid over the stretch that holds its mass."""
    heavy = heights >= heights.max(axis=1, keepdims=True) - _DEPTH
    positions = np.arange(len(grid))
    first = (heavy.argmax(axis=1) - 1).clip(0)
    last = (grid.shape[1] - heavy[:, ::-1].argmax(axis=1)).clip(max=grid.shape[1] - 1)
    return np.linspace(grid[positions, first], grid[positions, last], size, axis=1)


def _lattice(spectrum: Spectrum, free: Sequence[Parameter]) -> tuple[Floats, Floats]:
    """Return the lattice's positions and log weights, with a leading axis for the lengthscale."""
    names = [p.name for p in free]
    lengths = spectrum.lengthscales[:, None]

    def density(terms: Terms, noises: Floats) -> tuple[dict[str, Floats], Floats]:
        values = {"lengthscale": lengths + 0 * noises, "amplitude": terms.ratios * noises}
        values[NOISE_SD] = noises
        return values, spectrum.log_evidence(terms, noises) + prior_at(free, values)

    scales = len({"amplitude", NOISE_SD} & set(names))
    grid = spectrum.whole_range(48 if scales else 1)
    terms = spectrum.terms(grid)
    log_cell = np.zeros(1)
    steps = np.zeros(1)
    for _ in range(3 if scales else 0):
        grid = _heavy_part(grid, density(terms, terms.noises)[1], 28)
        terms = spectrum.terms(grid)
        log_cell = np.log(grid[:, 1:2] - grid[:, :1])
    if scales == 2:
        steps = _NOISE_STEPS / math.sqrt(2 * max(spectrum.rows, 2))
        log_cell = log_cell + math.log(steps[1] - steps[0])
    values, heights = density(terms, terms.noises * np.exp(steps)[:, None, None])
    positions = np.stack([np.log(values[name]) for name in names], axis=-1).swapaxes(0, 1)
    return positions, (heights + log_cell).swapaxes(0, 1)


def sites_for(search: Search, values: Mapping[str, float]) -> Sites:
    if not (search.is_large and search.problem.is_compressed):
        return search.sites
    return CompressedEvidence(search.problem).choose(tensors(values))[0]


def has_lattice(search: Search, values: Mapping[str, float]) -> bool:
    problem, free = search.problem, search.free
    return is_scaled_kernel(problem, free) and has_spectrum(
        problem, sites_for(search, values), free
    )


def _lattices(
    search: Search, values: Mapping[str, float], lengths: Floats
) -> tuple[Floats, Floats]:
    problem, free = search.problem, search.free
    search.tick()
    if not search.is_large:
        return _lattice(Spectrum(problem, search.sites, free, values, lengths), free)
    # The sites have to suit any amplitude that the data would not rule out.
    scales = problem.first.scales
    plausible = 3 * scales.amplitude / math.sqrt(scales.rows)
    amplitude = max(values["amplitude"], plausible)
    lattices = list[tuple[Floats, Floats]]()
    for length in lengths[::-1]:
        search.tick()
        sites = sites_for(search, {**values, "lengthscale": length, "amplitude": amplitude})
        if len(sites) > 2 * MAX_SPECTRAL_SITES and lattices:
            # The best lengthscale needs far fewer sites, so one this short has next to no weight.
            lattices.append((lattices[-1][0], lattices[-1][1] - np.inf))
        else:
            lattices.append(
                _lattice(Spectrum(problem, sites, free, values, np.array([length])), free)
            )
    positions, log_weights = zip(*lattices[::-1], strict=True)
    return np.concatenate(positions), np.concatenate(log_weights)


def spectral_rule(search: Search, values: Mapping[str, float]) -> Rule:
    """Return a quadrature rule on a lattice, which is refined around the posterior's mass."""
    length = next((p for p in search.free if p.name == "lengthscale"), None)
    stride = 2.5 if search.is_large else 1.6  # at first: a narrow peak gets a finer one
    lengths = (
        np.array([values.get("lengthscale", 1.0)]) if length is None else log_grid(length, stride)
    )
    for _ in range(3):
        positions, log_weights = _lattices(search, values, lengths)
        if length is None:
            break
        cells = np.full(len(lengths), math.log(lengths[1] / lengths[0]))
        cells[[0, -1]] /= 2
        log_weights = log_weights + np.log(cells)[:, None, None]
        heights = special.logsumexp(log_weights, axis=(1, 2))
        if np.sum(special.softmax(heights) ** 2) < 1 / 3.2:
            break
        lengths = np.exp(_heavy_part(np.log(lengths)[None], heights[None], 14)[0])
    return Rule(positions.reshape(-1, len(search.free)), log_weights.ravel())


_CANDIDATES = 1_024
_TAILS = 5  # degrees of freedom of the proposals
_SIZES = {1: (5, 2, 9), 2: (16, 4, 32), 3: (24, 6, 42)}  # the first round, a later one, the least
# Nats by which the interpolant may be too low, one SD from any measurement: a clear peak is nearly
# quadratic, and a faint one has plateaus.
_HOPE_CLEAR, _HOPE_FAINT = 1.0, 6.0
_SETTLED, _DOUBTFUL = 0.25, 1.0  # nats by which a round's measurements were missed
_DEEP = 8.0  # nats below the peak, from where depths are softened so that a cliff does not ring


@functools.cache
def _student_points(dimensions: int, size: int) -> Floats:
    """Return Sobol points of a standard multivariate Student's t, shape (size, dimensions).

    They have the directions of normal points, with other radii.
    """
    normal = special.ndtri(
        scipy.stats.qmc.Sobol(dimensions, scramble=False).random(size) + 0.5 / size
    )
    radii = (normal**2).sum(axis=1)
    stretched = dimensions * scipy.stats.f.ppf(special.chdtr(dimensions, radii), dimensions, _TAILS)
    return normal * np.sqrt(stretched / radii)[:, None]


def _refitted(rule: Rule, centre: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """Return the next proposal's centre and covariance, near the last if few points count."""
    mean, spread = moments(rule.positions, rule.weights)
    trust = 1 / (1 + 4 * len(centre) / effective_size(rule.weights))
    return centre + trust * (mean - centre), covariance + 0.8 * trust * (spread - covariance)


def _start(search: Search, best: Mapping[str, float], is_faint: bool) -> tuple[Floats, Floats]:
    """Return the first proposal's centre and covariance.

    A faint discrepancy leaves the kernel's values to their priors.
    """
    free = search.free
    start = dict(best)
    size = min(4 / math.sqrt(search.problem.first.scales.rows), 0.5)
    if is_faint:
        start |= {
            p.name: p.clip(p.starts[0] * (size if p.role == "amplitude" else 1))
            for p in free
            if p.role in ("amplitude", "lengthscale")
        }
    sds = (search.curvatures(free, start) / 2 + 0.5) ** -0.5
    is_wide = np.array([p.role in ("amplitude", "lengthscale") for p in free])
    sds = np.maximum(sds, is_wide * (1.6 if is_faint else 0.4))
    low, high = bounds_of(free)
    # A kernel of the user's may have constraints far narrower than that.
    return position_of(free, start), np.diag(np.minimum(sds, (high - low) / 3) ** 2)


def _softened(evidences: Floats, priors: Floats) -> Floats:
    heights = evidences + priors
    depths = np.minimum(heights.max() - heights, 1e3)
    soft = np.minimum(depths, _DEEP) + 3 * np.log1p((depths - _DEEP).clip(0) / 3)
    return heights.max() - soft - priors


def _farthest(candidates: Floats, heights: Floats, measured: Floats, size: int) -> Indices:
    """Return the indices of `size` high candidates, far from any that is measured or chosen."""
    # The square root of the density reaches into the tails, where an interpolant is worst.
    weights = np.exp((heights - heights.max()) / 2)
    distances = scipy.spatial.distance.cdist(candidates, measured).min(axis=1, initial=1e3)
    chosen = []
    for _ in range(size):
        chosen.append(int(np.argmax(weights * distances.clip(max=3) ** 2)))
        distances = np.minimum(
            distances, np.linalg.norm(candidates - candidates[chosen[-1]], axis=1)
        )
    return np.array(chosen)


def can_interpolate(free: Sequence[Parameter], is_faint: bool) -> bool:
    """Return whether there are few enough free hyperparameters for this rule.

    Where the discrepancy is faint, it trades off against a third parameter along a ridge.
    """
    return len(free) <= (2 if is_faint else 3)


def interpolated_rule(search: Search, best: Mapping[str, float], is_faint: bool) -> Rule:
    """Return a rule whose weights come from a radial-basis interpolant of the log evidence."""
    free = search.free
    first, later, least = _SIZES[len(free)]
    most = 2 * least
    # Beside a faint discrepancy's plateau there may be a narrow peak, which few points would cut
    # off. A component's ELBO is too rough for more of them to help.
    if is_faint and len(free) == 2 and search.problem.design.observes_f:
        least = most
    standard = _student_points(len(free), _CANDIDATES)
    densities = scipy.stats.multivariate_t(np.zeros(len(free)), df=_TAILS).logpdf(standard)

    def prior_of(positions: Floats) -> Floats:
        return prior_at(free, values_at(free, positions.clip(-600, 600)))

    centre, covariance = _start(search, best, is_faint)
    candidates = centre + standard @ np.linalg.cholesky(covariance).T
    allowed = np.where(np.isfinite(prior_of(candidates)), densities, -np.inf)
    measured = candidates[_farthest(standard, allowed, standard[:0], first)]
    # The peak may lie far out in the prior.
    measured[0] = position_of(free, {p.name: p.clip(best[p.name]) for p in free})
    evidences = log_evidences(search, best, measured, centre)
    miss = math.inf
    if not np.isfinite(evidences).any():
        return Rule(measured, evidences)
    while True:
        cholesky = np.linalg.cholesky(covariance)
        candidates = centre + standard @ cholesky.T
        seen = np.linalg.solve(cholesky, (measured - centre).T).T
        prior = prior_of(candidates)
        heights = _softened(evidences, prior_of(measured))
        surface = scipy.interpolate.RBFInterpolator(
            seen, heights, degree=1 if is_faint else 2, smoothing=1e-4
        )
        guess = surface(standard).clip(max=(ceiling := heights.max() + 0.5))
        volume = np.log(cholesky.diagonal()).sum() - math.log(_CANDIDATES)
        rule = Rule(candidates, guess + prior - densities + volume, miss < _DOUBTFUL)
        if len(measured) >= (least if miss < _SETTLED else most):
            return rule
        distances = scipy.spatial.distance.cdist(standard, seen).min(axis=1)
        hope = guess + (_HOPE_FAINT if is_faint else _HOPE_CLEAR) * distances
        chosen = _farthest(standard, hope.clip(max=ceiling) + prior, seen, later)
        new_heights = log_evidences(search, best, candidates[chosen], centre)
        measured = np.vstack([measured, candidates[chosen]])
        evidences = np.append(evidences, new_heights)
        depths = (
            np.maximum(new_heights, guess[chosen])
            + prior[chosen]
            - np.max(evidences + prior_of(measured))
        )
        miss = float(
            np.max(np.abs(new_heights - guess[chosen]).clip(max=_DEEP) * np.exp(depths.clip(max=0)))
        )
        centre, covariance = _refitted(rule, centre, covariance)
