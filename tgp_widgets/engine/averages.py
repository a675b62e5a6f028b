"""δ and u_δ: means over the domain."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tgp_widgets._types import Floats
from tgp_widgets.engine.domain import Cloud
from tgp_widgets.engine.evidence import FEW_SITES
from tgp_widgets.engine.marginals import Marginals
from tgp_widgets.engine.posterior import Posterior

_MAX_CELLS = 60_000


@dataclass(frozen=True, eq=False)
class Averages:
    """Taken over the midpoints of cells or, with several inputs, over a cloud of points."""

    posterior: Posterior
    marginals: Marginals
    cloud: Cloud | None = None

    @property
    def x(self) -> Floats:
        return self.marginals.x

    @cached_property
    def gaps(self) -> Floats:
        return np.abs(self.marginals.moments[0] - self.marginals.model)

    @cached_property
    def widths(self) -> Floats:
        return self.marginals.band[1] - self.marginals.band[0]

    def mean(self, values: Floats) -> float:
        return float(values.mean() if self.cloud is None else (values * self.cloud.weights).sum())

    @property
    def delta(self) -> float:
        return self.mean(self.gaps)

    @property
    def u_delta(self) -> float:
        return self.mean(self.widths)


def average(posterior: Posterior, refine: bool = True) -> Averages:
    """Triples the cells, which keeps the old midpoints, until δ and u_δ stop changing."""
    domain = posterior.problem.domain
    if isinstance(domain, Cloud):
        cloud = domain if refine else domain.sketch
        return Averages(posterior, posterior.marginals(cloud.x), cloud)
    wanted = 6 * (domain.high - domain.low) / posterior.finest_scale
    cells = int(np.clip(wanted, 162, _MAX_CELLS // 9)) * (3 if refine else 1)
    # Each cell costs the square of the number of anchors, for each member.
    cost = sum(
        len(latent.anchors) ** 2 + 2e4 * (len(posterior.members) > 1)
        for latent in posterior.members
    )
    affordable = min(_MAX_CELLS, (2e10 if len(posterior.members) == 1 else 1e9) / cost)
    # Compression leaves no detail between its points for finer cells to find.
    if FEW_SITES < len(posterior.members[0].anchors) < len(posterior.problem.sites):
        affordable = 0
    while True:
        found = Averages(posterior, posterior.marginals(domain.midpoints(cells)))
        width, cells = found.u_delta, 3 * cells
        if not refine or cells > affordable:
            return found
        # The error falls as the square of the cell, to a ninth of this difference or so.
        if math.isclose(found.widths[1::3].mean(), width, rel_tol=5e-4) and math.isclose(
            found.gaps[1::3].mean(), found.delta, rel_tol=5e-4, abs_tol=1e-9 * width
        ):
            return found
