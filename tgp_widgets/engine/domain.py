"""Where δ and u_δ are averaged."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats import qmc

from tgp_widgets._text import listing
from tgp_widgets._types import Floats, Indices
from tgp_widgets.data.neighbours import nearest
from tgp_widgets.data.observations import MAX_JOINT, Observations
from tgp_widgets.engine.tensors import seeded_sample

_BOX_POWER = 12


@dataclass(frozen=True)
class Interval:
    low: float
    high: float

    def midpoints(self, cells: int) -> Floats:
        return self.low + (np.arange(cells) + 0.5) / cells * (self.high - self.low)

    @property
    def x(self) -> Floats:
        return self.midpoints(243)


@dataclass(frozen=True, eq=False)
class Cloud:
    """With several inputs: the observed ones, or points that fill a box."""

    x: Floats
    weights: Floats
    notes: tuple[str, ...] = ()

    @cached_property
    def neighbours(self) -> Indices:
        """Each point's nearest, in order; column 0 is the point itself."""
        return nearest(self.x, 2 * self.x.shape[1] + 5)

    @cached_property
    def sketch(self) -> "Cloud":
        """Enough points for a preview."""
        kept = seeded_sample(len(self.x), 600)
        return Cloud(self.x[kept], self.weights[kept] / self.weights[kept].sum())


def _ends(given: Any, rows: Observations, index: int) -> Floats:
    axis = rows.axis.parts[index]
    # One at a time, since a pair may spell its dates in two ways.
    each = list(given) if isinstance(given, list | tuple) and len(given) == 2 else [given]
    ends = np.concatenate([axis.read_complete(end, "domain") for end in each])
    if len(ends) != 2 or ends[0] >= ends[1]:
        along = f" for {axis.name}" if rows.axis.inputs else ""
        raise ValueError(
            f"domain must be (start, end){along}, with start below end, not {given!r}."
        )
    return ends


def read_domain(domain: Any, rows: Observations) -> Interval | Cloud:
    names = rows.axis.inputs
    if not names:
        ends = (rows.x.min(), rows.x.max()) if domain is None else _ends(domain, rows, 0)
        return Interval(float(ends[0]), float(ends[1]))
    if domain is None:
        first, site = rows.sites()
        kept = seeded_sample(len(first), MAX_JOINT)
        counts = np.bincount(site)[kept]
        note = f"δ and u_δ average over a sample of {len(kept):,} of the observed inputs."
        return Cloud(rows.x[first[kept]], counts / counts.sum(), (note,) * (len(kept) < len(first)))
    if isinstance(domain, Mapping) and set(map(str, domain)) == set(names):
        by_name = {str(name): ends for name, ends in domain.items()}
        domain = [by_name[name] for name in names]
    is_listed = np.iterable(domain) and not isinstance(domain, Mapping)
    if not is_listed or len(domain) != len(names) or not all(map(np.iterable, domain)):
        raise ValueError(
            f"domain must give (start, end) for each of {listing(names)}: a list in that order, "
            "or a dict by name."
        )
    low, high = np.array([_ends(ends, rows, index) for index, ends in enumerate(domain)]).T
    unit = qmc.Sobol(len(names), scramble=False).random_base2(_BOX_POWER) + 0.5 / 2**_BOX_POWER
    return Cloud(low + unit * (high - low), np.full(len(unit), 1 / len(unit)))
