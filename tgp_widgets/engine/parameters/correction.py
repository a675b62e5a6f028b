"""Check a linearised posterior by importance weights on the true curve, and correct it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from tgp_widgets._types import Floats, Indices, Mask
from tgp_widgets.engine.numerics.adaptive_sampling import Mixture, Sampler, moments
from tgp_widgets.engine.numerics.progress import checkpoint
from tgp_widgets.engine.numerics.tensors import runs
from tgp_widgets.engine.parameters.distribution import ParameterPosterior
from tgp_widgets.engine.parameters.joint_model import JointModel, Member, Members, Quadratics
from tgp_widgets.engine.parameters.linear import Linear, Normals, quadratics_of

_CHECKED, _TOLERANCE = 64, 0.03  # draws, and the root mean square of their log weights
_MAX_ENTRIES = 20_000_000  # in the curves at hand, and in the members that are kept
_PICKS = 3  # members on which each draw gets the exact likelihood
_PARTS = 6
_REACH = 8.0  # half-widths of the linearised interval, beyond which a flat prior is cut off


def _features(linear: Linear, spreads: Floats) -> Iterator[Floats]:
    """Of the members, whose means matter."""
    weights, size = linear.weights, spreads.mean(axis=1)
    tilted, order = weights * (1 + size) / 2, np.argsort(size)
    rank = np.empty(len(size))
    rank[order] = 2 * np.cumsum(tilted[order]) - tilted[order] - 1
    yield np.ones(len(size))
    yield from ((1 + size) * special.eval_legendre(degree, rank) for degree in range(9))
    yield from spreads.T[:6]
    for values in (linear.normals.means[:, :6], linear.positions[:, :6]):
        mean, covariance = moments(values, weights)
        yield from ((values - mean) / np.sqrt(covariance.diagonal()).clip(1e-150)).T


def _few(linear: Linear, spreads: Floats) -> tuple[Indices, Floats]:
    """Some twenty of the members, with weights that keep those means."""
    features = np.array(list(_features(linear, spreads)))
    if len(linear.weights) <= len(features):
        return np.arange(len(linear.weights)), linear.weights
    scale = np.sqrt(linear.weights / linear.weights.max())
    found = scale * optimize.nnls(features * scale, features @ linear.weights, maxiter=5_000)[0]
    chosen = np.flatnonzero(found > 1e-12)
    chosen = chosen[np.argsort(spreads[chosen].mean(axis=1))]
    return chosen, found[chosen] / found[chosen].sum()


class Target:
    """The posterior density of the offsets, up to a constant, over a few members."""

    def __init__(
        self, joint: JointModel, members: Members, linear: Linear, is_linear: bool
    ) -> None:
        self._joint, self._members, self._is_linear = joint, members, is_linear
        self.tangent, self._kept = members.tangent, dict[int, Member]()
        spreads = linear.normals.spreads(linear.weights, self.tangent)
        chosen, self.weights = _few(linear, spreads)
        self._values = [linear.values(position) for position in linear.positions[chosen]]
        self.emphasis, self._is_exact = 1 + spreads[chosen].mean(axis=1), True
        each = [quadratics_of([self._member(row)], self.tangent) for row in range(len(chosen))]
        self._quadratics = Quadratics(
            *map(np.concatenate, zip(*(vars(one).values() for one in each), strict=True))
        )
        self.normals = Normals.of(self._quadratics, self.tangent, joint.beliefs)
        self._shares = (np.log(self.weights) - self.normals.log_mass)[:, None]

    def _member(self, row: int) -> Member:
        member = self._kept.get(row) or self._members.member(self._values[row])
        self._is_exact &= member.is_exact
        if (len(self._kept) + 1) * member.entries < _MAX_ENTRIES:
            self._kept[row] = member
        return member

    def _of_curves(self, curves: Floats) -> Floats:
        rough = np.array([self._member(row).roughly(curves) for row in range(len(self.weights))])
        heights = np.nan_to_num(rough + self._shares, nan=-np.inf, posinf=-np.inf).clip(-1e300)
        total = np.asarray(special.logsumexp(heights, axis=0))
        if self._is_exact:
            return total
        # The exact likelihood is dear, so a few members that are drawn by their say stand for all.
        says = np.cumsum(special.softmax(heights, axis=0), axis=0)[:-1]
        levels = (np.arange(_PICKS)[:, None] + np.arange(len(curves)) * 0.618034 % 1) / _PICKS
        picks, excess = (says[:, None] < levels).sum(0), np.empty(levels.shape)
        for row in np.unique(picks):
            pick, draw = np.nonzero(picks == row)
            own, again = np.unique(draw, return_inverse=True)
            excess[pick, draw] = (self._member(row).exactly(curves[own]) - rough[row, own])[again]
        excess = np.nan_to_num(excess, nan=-np.inf, posinf=-np.inf).clip(-1e300)
        return np.asarray(total + special.logsumexp(excess, axis=0))

    def __call__(self, offsets: Floats, is_wanted: Mask | bool = True) -> Floats:
        values = self.tangent.values(offsets)
        heights = self._joint.beliefs.log_density(values)
        heights[~np.broadcast_to(is_wanted, len(heights))] = -np.inf
        if self._is_linear:
            return heights + special.logsumexp(self._quadratics.at(offsets) + self._shares, axis=0)
        inside = np.flatnonzero(np.isfinite(heights))
        for run in runs(len(inside), max(_MAX_ENTRIES // 4 // len(self.tangent.curve), 1)):
            rows, curves = inside[run], []
            for row in rows:
                checkpoint()
                curves.append(self._joint.curve(values[row]))
            is_possible = np.isfinite(curves).all(axis=1)
            heights[rows[~is_possible]] = -np.inf
            if is_possible.any():
                with np.errstate(all="ignore"):
                    heights[rows[is_possible]] += self._of_curves(np.array(curves)[is_possible])
        return heights

    def mixture(self, weights: Floats) -> Mixture:
        return Mixture(weights / weights.sum(), self.normals.means, self.normals.covariances)


def is_close(target: Target) -> bool:
    """Whether the true posterior is the normal mixture, in its tails too."""
    offsets = target.mixture(target.weights * target.emphasis).draw(_CHECKED, 0)
    misses = target(offsets) - target.mixture(target.weights).log_density(offsets)
    return bool(np.isfinite(misses).all() and misses.clip(-1e100).std() < _TOLERANCE)


def _first_proposal(target: Target) -> Mixture:
    """The members, in order of their width, pooled into a few parts."""
    tilted, normals = target.weights * target.emphasis**0.5, target.normals
    if len(tilted) < _PARTS:
        # Parts that lie apart can each take to one stretch of a bent ridge.
        whole = target.mixture(tilted)
        means = whole.draw(_PARTS, 1)
        covariance = np.einsum("m,mij->ij", whole.weights, whole.covariances)
        means = whole.weights @ whole.means + (means - means.mean(axis=0)) / 2
        return Mixture.heavy_tailed(np.ones(_PARTS), means, np.tile(covariance, (_PARTS, 1, 1)))
    part = ((np.cumsum(tilted) - tilted / 2) / tilted.sum() * _PARTS).astype(int)
    found = []
    for index in np.unique(part):
        own = tilted * (part == index)
        mean, between = moments(normals.means, own / own.sum())
        within = np.einsum("m,mij->ij", own / own.sum(), normals.covariances)
        found.append((own.sum(), mean, within + between))
    return Mixture.heavy_tailed(*map(np.array, zip(*found, strict=True)))


@dataclass(frozen=True, eq=False)
class Corrected:
    values: Floats
    weights: Floats
    effective_size: float
    is_loose: Mask  # parameters whose figures depend on where their flat prior was cut off


def _distances(linearised: ParameterPosterior) -> Callable[[Floats], Floats]:
    """From the middle, as a share of the way to the cut. Zero where a bound or a prior limits."""
    beliefs, (lower, upper) = linearised.beliefs, linearised.interval()
    reach = np.maximum(_REACH * (upper - lower) / 2, _REACH * linearised.sd)

    def distances(values: Floats) -> Floats:
        offsets = np.nan_to_num((values - (lower + upper) / 2) / reach)
        is_open = np.isinf(np.where(offsets > 0, beliefs.high, beliefs.low)) & ~beliefs.has_prior
        return np.asarray(np.abs(offsets) * is_open)

    return distances


def corrected(target: Target, linearised: ParameterPosterior, is_costly: bool) -> Corrected | None:
    """None if no draw was possible."""
    size, most, enough = (128, 1_024, 200) if is_costly else (512, 6_144, 1_000)
    most = min(most, max(20 * _MAX_ENTRIES // len(target.tangent.curve) // 4, 4 * 64))
    sampler, distances = Sampler(_first_proposal(target)), _distances(linearised)
    size = min(size, most // 4)
    while len(sampler.points) < most:
        offsets = sampler.draw(size)
        is_within = distances(target.tangent.values(offsets)).max(axis=1) <= 1
        sampler.record(offsets, target(offsets, is_within))
        values, emphasis = target.tangent.values(sampler.points), np.ones(len(sampler.points))
        if sampler.effective_size > 10:
            squares = (values - sampler.weights @ values) ** 2
            shares = squares / (sampler.weights @ squares).clip(1e-300)
            emphasis += shares.mean(axis=1)
            # The relative error of each variance, by the delta method.
            error = np.linalg.norm(sampler.weights[:, None] * (shares - 1), axis=0)
            error = error[~target.tangent.is_unknown].max(initial=0)
            if sampler.effective_size > enough and error < 2 / np.sqrt(enough):
                break
        sampler.adapt(emphasis)
    if not sampler.weights.any():
        return None
    kept = sampler.weights > 1e-12
    values, weights = values[kept], sampler.weights[kept] / sampler.weights[kept].sum()
    squares, is_far = (values - weights @ values) ** 2, distances(values) > 0.5
    expected = linearised.sample(4_096, np.random.default_rng(0))
    usual = ((distances(expected) > 0.5) & (distances(expected) <= 1)).mean(axis=0)
    is_loose = weights @ (squares * is_far) > 0.25 * (weights @ squares)
    return Corrected(
        values, weights, sampler.effective_size, is_loose & (weights @ is_far > 3 * usual)
    )
