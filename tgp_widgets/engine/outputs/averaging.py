"""Average over several outputs' hyperparameters, which are too many for a lattice.

The points are fixed ones of a normal around the mode, with its own width on each side.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from tgp_widgets._types import Floats
from tgp_widgets.engine.hyperparameters.rule import position_of, short_path, values_at
from tgp_widgets.engine.hyperparameters.sampled_rule import inverse_curvature
from tgp_widgets.engine.hyperparameters.search import GLANCE
from tgp_widgets.engine.inference.latent import Latent, NumericalFailure
from tgp_widgets.engine.numerics.tensors import tensors
from tgp_widgets.engine.outputs.search import JointSearch

_PAIRS = 14
_MAX_ENTRIES = 25_000_000  # in all the members' factorised matrices
_PROBE = 1.5  # standard deviations out, at which each side's width is measured
_WIDTHS = (0.3, 1.8)


@dataclass(frozen=True, eq=False)
class Mixture:
    values: Mapping[str, float]  # in the middle
    members: tuple[Latent, ...]  # heaviest first
    weights: Floats
    log_evidence: float


def _normal_points(pairs: int, dimensions: int) -> Floats:
    """Antithetic, with each coordinate stratified and of unit variance."""
    random, sizes = np.random.default_rng(0), special.ndtri((np.arange(pairs) + 0.5) / pairs / 2)
    half = random.permuted(np.tile(sizes, (dimensions, 1)), axis=1).T / np.sqrt(np.mean(sizes**2))
    half *= random.choice([-1, 1], half.shape)
    return np.vstack([half, -half])


def _tempered(log_weights: Floats) -> Floats:
    """In many dimensions the full weights would leave one point, so keep half of them effective."""
    is_usable = np.isfinite(log_weights)
    if not is_usable.any():
        raise NumericalFailure("The hyperparameters could not be averaged over. Pin some of them.")

    def weights(power: float) -> Floats:
        scaled = power * np.where(is_usable, log_weights, 0)
        return np.asarray(special.softmax(np.where(is_usable, scaled, -np.inf)))

    def surplus(power: float) -> float:
        return float(1 / np.sum(weights(power) ** 2) - is_usable.sum() / 2)

    return weights(1.0 if surplus(1.0) >= 0 else optimize.brentq(surplus, 0, 1))


def averaged_together(search: JointSearch, mode: Mapping[str, float], size: int) -> Mixture:
    """`size` is the number of points in a member's factorisation."""
    free = search.setup.free
    centre = position_of(free, mode)
    low, high = (
        position_of(free, {p.name: getattr(p, end) for p in free}) for end in ("low", "high")
    )

    def at(position: Floats) -> dict[str, float]:
        return {
            **mode,
            **{n: float(v) for n, v in values_at(free, position.clip(low, high)).items()},
        }

    sizes, vectors = np.linalg.eigh(
        inverse_curvature(search.traced, free, mode, search.curvatures(mode))
    )
    # The symmetric root is unique, so the points move smoothly with a slider.
    root, top = vectors * np.sqrt(sizes) @ vectors.T, search.height(mode)
    drops = np.array(
        [
            [top - search.height(at(centre + side * _PROBE * a), GLANCE) for a in root]
            for side in (-1, 1)
        ]
    )
    widths = (_PROBE / np.sqrt(2 * drops.clip(1e-6))).clip(*_WIDTHS)
    z = _normal_points(int(np.clip(_MAX_ENTRIES // (4 * size**2), 5, _PAIRS)), len(free))
    stretch = np.where(z < 0, widths[0], widths[1])
    positions = (centre + (z * stretch) @ root).clip(low, high)
    log_weights, members = (z**2 / 2 + np.log(stretch)).sum(axis=1), dict[int, Latent]()
    for row in short_path(positions, centre):
        search.tick()
        values = tensors(at(positions[row]))
        try:
            members[row] = search.evidence.member(values)
            log_weights[row] += members[row].log_evidence + float(search.setup.log_prior(values))
        except NumericalFailure:
            log_weights[row] = -math.inf
    weights = _tempered(log_weights)
    kept = np.argsort(-weights, kind="stable")[: np.sum(weights > 1e-3)]
    volume = np.log(widths.mean(axis=0) * np.sqrt(math.tau * sizes)).sum()
    return Mixture(
        at(weights @ positions),
        tuple(members[row] for row in kept),
        weights[kept] / weights[kept].sum(),
        top + float(volume),
    )
