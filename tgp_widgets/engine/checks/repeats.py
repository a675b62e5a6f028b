"""Tell rows that are given a second time from new ones that happen to have the same values.

Counts and rounded readings often equal an earlier one at the same x, and long numbers never do. A
row that equals a training row is called its *twin*. Two tests ask whether twins are chance:

- `Repeats` bounds the chance under the fitted noise. It is the keener, and guards the rows that a
  monitor or a design is about to absorb.
- `overlap_notes` guards a held-out check. It must hold where the fitted noise is wrong, so it also
  goes by how often the training rows equal each other. It runs in every frame of a drag, so it
  takes no pass over those rows.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from tgp_widgets._memo import kept
from tgp_widgets._notes import Note, Notes
from tgp_widgets._types import Floats, Indices, Mask
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.model.design import cell_design
from tgp_widgets.engine.posterior.mixture import Posterior
from tgp_widgets.engine.posterior.predictive import site_moments

BEYOND_CHANCE = 1e-4
REMEDY = "If they are new measurements that came out the same, say so with replicates=True."
_KEPT_BITS = 36  # about 11 digits, since a number that went through a file may differ in its last
_MAX_DECIMALS = 15
_COARSE = 0.05  # the share of readings that equal another, from which a scale is taken to be coarse
_MAX_WEIGHED = 500  # twins. Leaving the others out can only raise the chance
_NOTE_LEVEL = 0.01
_DIGITS = 12  # a y with more is taken as not rounded
_SLACK = 2  # each training row counts this many times, since its chance of a match is a guess

Hashes = NDArray[np.uint64]  # one for each row
Rounding = Callable[[Floats], Floats]
Hashing = Callable[[Observations], Hashes]


def without_last_digits(values: Floats) -> Floats:
    """Return the values rounded so that two which differ only by a file's rounding are equal."""
    mantissas, exponents = np.frexp(values)
    return np.ldexp(np.rint(np.ldexp(mantissas, _KEPT_BITS)), exponents - _KEPT_BITS) + 0.0


def last_place(values: Floats) -> float:
    """Return the unit of the last decimal place that the values use: 1 for whole numbers."""
    for decimals in range(_MAX_DECIMALS + 1):
        if np.allclose(values.round(decimals), values, rtol=1e-13, atol=0):
            return 10.0**-decimals
    return 0.0


def _hashed(*columns: Any) -> Hashes:
    table = pd.DataFrame(dict(enumerate(columns)))
    return np.asarray(pd.util.hash_pandas_object(table, index=False, categorize=False), np.uint64)


def _exactly(values: Floats) -> Floats:
    return values + 0.0  # which turns -0 into 0


def _sites(rows: Observations, rounded: Rounding = _exactly) -> Hashes:
    """Return a hash of all that tells rows apart besides y."""
    numbers = rounded(np.column_stack([rows.x, rows.covariates, rows.size]))
    groups = [] if rows.groups is None else [rows.groups.keys.astype(str)]
    return _hashed(*numbers.T, *groups)


def _readings(rows: Observations, rounded: Rounding = _exactly) -> Hashes:
    """Return a hash that is the same for a row and its twin."""
    return _hashed(_sites(rows, rounded), rounded(rows.y))


def _labels(rows: Observations) -> Hashes:
    assert rows.labels is not None
    return _hashed(rows.labels[rows.positions].to_flat_index().to_numpy())


def _labelled_readings(rows: Observations) -> Hashes:
    return _hashed(_labels(rows), _readings(rows))


def _resolution(seen: Floats, y: Floats) -> Floats:
    """Return the width of the interval that each reading y stands for, given all that were seen.

    A scale may be coarse although its numbers are long, as after a change of units.
    """
    step = np.full(len(y), last_place(y))
    values = np.unique(without_last_digits(seen))
    if len(values) == 1 or len(values) > (1 - _COARSE) * len(seen):
        return step
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    place = np.searchsorted(values, without_last_digits(y))
    return np.maximum(step, np.minimum(gaps[place], gaps[place + 1]))


def _log_chances(posterior: Posterior, rows: Observations, seen: Floats) -> Floats:
    """Return for each row the log chance that a new measurement there gives that very reading."""
    problem = posterior.problem
    design = cell_design(rows)
    f = site_moments(posterior, design)[0][design.of_row].clip(*problem.mean_limits)
    scatter = posterior.typical_settings(rows.per_row, rows.x)
    likelihood = problem.likelihood
    logs = likelihood.log_density(rows.y, f, scatter) + likelihood.log_normaliser(rows.y, scatter)
    if not likelihood.is_discrete:
        logs = logs + np.log(_resolution(seen, rows.y).clip(1e-300))
    # A limit is the same each time, and so is no evidence.
    return np.where((rows.censored != 0) | np.isnan(logs), 0.0, logs.clip(-700, 0))


def _stretches_like(earlier: Hashes, new: Hashes) -> Indices:
    """Return where each stretch of earlier rows starts that has the new ones, in any order."""
    sums = np.cumsum(np.append(np.uint64(0), earlier))
    return np.flatnonzero(sums[len(new) :] - sums[: -len(new)] == new.sum())


def _log_orders(hashes: Hashes) -> float:
    """Return the log of the number of permutations that leave this sequence as it is."""
    return float(special.gammaln(np.unique(hashes, return_counts=True)[1] + 1).sum())


@dataclass(frozen=True, eq=False)
class Repeats:
    """The new rows of one output that have the x and the y of a row that is already fitted."""

    is_twin: Mask  # for each new row
    originals: (
        Indices  # for each that is a twin, the position of the fitted row in the user's table
    )
    log_chance: float  # that new measurements would match so well; an upper bound
    shows_noise: bool  # whether any two rows at one x differ

    @classmethod
    def of(cls, posterior: Posterior, rows: Observations) -> Self:
        """Compare new rows with those that the posterior was fitted to."""
        training = posterior.problem.rows.as_given
        old_sites = _sites(training, without_last_digits)
        old_readings = _readings(training, without_last_digits)
        sites = _sites(rows, without_last_digits)
        readings = _readings(rows, without_last_digits)
        shows_noise = len(np.union1d(old_readings, readings)) > len(np.union1d(old_sites, sites))

        is_first = ~pd.Index(old_readings).duplicated()
        match = pd.Index(old_readings[is_first]).get_indexer(pd.Index(readings))
        is_twin = match >= 0
        originals = training.positions[is_first][match[is_twin]]
        if not is_twin.any():
            return cls(is_twin, originals, 0.0, shows_noise)
        weighed = np.flatnonzero(is_twin)[:_MAX_WEIGHED]
        # Without noise, equal readings at one x say nothing of how coarse the scale is.
        earlier = training.y if shows_noise else training.y[is_first]
        seen = np.append(earlier, rows.y[~is_twin])
        exactly = _log_chances(posterior, rows.take(weighed), seen)

        # The chance that some are twins: each had as many readings to match as there are at its x.
        rivals = pd.Series(old_sites[is_first]).value_counts().reindex(sites[weighed]).to_numpy()
        by_twin = np.sort(exactly + np.log(rivals))
        at_known_x = int(np.isin(sites, old_sites).sum())
        sizes = np.arange(1, len(by_twin) + 1)
        log_subsets = -math.log(at_known_x + 1) - special.betaln(at_known_x - sizes + 1, sizes + 1)
        log_chance = min(float((log_subsets + by_twin.cumsum()).min()), 0.0)

        # The chance that all repeat one earlier batch, which shows even if each twin is likely.
        if len(starts := _stretches_like(old_readings, readings)):
            whole = exactly.sum() + math.log(len(_stretches_like(old_sites, sites)))
            if not np.array_equal(old_readings[starts[-1] :][: len(rows)], readings):
                whole += _log_orders(sites) - _log_orders(readings)
            log_chance = min(log_chance, float(whole))
        return cls(is_twin, originals, log_chance, shows_noise)


def chance_of(outputs: Sequence[Repeats]) -> float:
    """Return the chance that new measurements would match earlier ones so well in every output."""
    return math.exp(sum(output.log_chance for output in outputs))


def refuse_repeats(outputs: Sequence[Repeats]) -> None:
    """Raise ValueError if the new rows match earlier ones too well for chance."""
    if chance_of(outputs) < BEYOND_CHANCE:
        twins = sum(int(output.is_twin.sum()) for output in outputs)
        total = sum(len(output.is_twin) for output in outputs)
        raise ValueError(
            f"Some of these rows were added before: {twins:,} of the {total:,} readings equal an "
            f"earlier one at the same x, which is beyond chance. Add only the new rows. {REMEDY}"
        )


def overlap_notes(rows: Observations, training: Observations, sd: Floats) -> Notes:
    """Return a note if the rows repeat training rows. `sd` is that of each row's prediction."""
    size = _count_repeats(rows, training, sd)
    if not size:
        return ()
    if size == len(rows):
        which = "Every held-out row is also a training row"
    else:
        verb = "is also a training row" if size == 1 else "are also training rows"
        which = f"{size:,} of the {len(rows):,} held-out rows {verb}"
    text = (
        f"{which}. Unless that is chance, this is no independent check, and a pass is not "
        "reliable. Leave such rows out of the training data or of the check."
    )
    return (Note("repeats_training", text),)


def _count_repeats(rows: Observations, training: Observations, sd: Floats) -> int:
    is_twin = _occurrences(rows, training, _readings) > 0
    twins = int(is_twin.sum())
    if not twins:
        return 0
    if len(rows) == len(training) and np.array_equal(
        np.sort(_readings(rows)), _sorted(training, _readings)
    ):
        return twins

    # Counts and rounded values are equal by chance, the more so the more rows share their x.
    rivals = _occurrences(rows, training, _sites)
    step, equal_pair, twin_share = kept(training, "coarseness of y", lambda: _coarseness(training))
    density = 1 / (np.sqrt(2 * np.pi) * sd.clip(1e-300))
    by_rival = np.maximum(step * density, equal_pair).clip(max=1)
    chances = 1 - (1 - by_rival[rivals > 0]) ** (_SLACK * rivals[rivals > 0])
    chance = max(chances.mean(), 1 - (1 - twin_share) ** _SLACK)
    if special.bdtrc(twins - 1, len(chances), chance) < _NOTE_LEVEL:
        return twins

    # The index tells, if every label that is on both sides marks the same row on both.
    if rows.labels is None or training.labels is None:
        return 0
    is_shared = _occurrences(rows, training, _labels) > 0
    is_same = _occurrences(rows, training, _labelled_readings) > 0
    return int(is_shared.sum()) if is_same[is_shared].all() else 0


def _sorted(training: Observations, hashes_of: Hashing) -> Hashes:
    """Return the training rows' hashes. They are kept, so that a drag takes no pass over them."""
    return kept(training, f"hashes{hashes_of.__name__}", lambda: np.sort(hashes_of(training)))


def _occurrences(rows: Observations, training: Observations, hashes_of: Hashing) -> Indices:
    """Return how many training rows have each row's hash."""
    known = _sorted(training, hashes_of)
    wanted = hashes_of(rows)
    return np.searchsorted(known, wanted, "right") - np.searchsorted(known, wanted, "left")


def _coarseness(training: Observations) -> tuple[float, float, float]:
    """Return the step of y, the chance that two y are equal, and the share of rows with a twin."""
    twin_share = float(np.mean(_occurrences(training, training, _readings) > 1))
    return _step(training.y), _chance_of_equal_pair(training.y), twin_share


def _step(y: Floats) -> float:
    """Return the step to which the values were rounded."""
    unit = 10 ** (np.ceil(np.log10(np.abs(y).max() or 1)) - _DIGITS)
    return float(unit * np.gcd.reduce(np.rint(y / unit).astype(np.int64)))


def _chance_of_equal_pair(y: Floats) -> float:
    """Return the chance that two of the values, taken at random, are equal."""
    repeats = np.unique(y, return_counts=True)[1]
    return float(repeats @ (repeats - 1.0)) / max(len(y) * (len(y) - 1), 1)
