"""What the rows alone give reason to say."""

import numpy as np

from tgp_widgets._text import listing
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.spacing import VOID
from tgp_widgets.engine.domain import Cloud, Interval
from tgp_widgets.engine.likelihoods import Likelihood

_FEW_LEVELS = 4


def spacing_notes(rows: Observations, domain: Interval | Cloud) -> list[str]:
    notes = []
    for axis, spacing in zip(rows.axis.parts, rows.spacings, strict=True):
        if len(strays := spacing.strays):
            where = listing([axis.format(x, spacing.core_span) for x in strays])
            notes.append(
                f"{axis.name} = {where} {'lies' if len(strays) == 1 else 'lie'} far from all the "
                "other rows. If that is a mistake, or a code for a missing value, drop it."
            )
    share = (
        rows.spacings[0].void_share(domain.low, domain.high) if isinstance(domain, Interval) else 0
    )
    if share > 0.5 and not rows.component:
        notes.append(
            f"Most of the domain holds no data: at least {int(100 * min(share, 0.999))}% of it "
            f"lies in gaps over {VOID} times the usual spacing of {rows.axis.name}. δ and u_δ are "
            "means over all of it, and so say little about the rows. Give domain= to choose a "
            "stretch."
        )
    return notes


def density_notes(rows: Observations, likelihood: Likelihood) -> list[str]:
    y = rows.y
    if likelihood.is_discrete or (y[:100] % 1).any() or y.min() < 0:
        return []
    if (y % 1).any() or not 1 < len(np.unique(y)) <= _FEW_LEVELS:
        return []
    return [
        f"{rows.y_name} takes only a few whole values, which the {likelihood.name} "
        "likelihood treats as continuous. Its log evidence and scores are of densities, and cannot "
        "be compared with the probabilities of likelihood='bernoulli' or 'poisson'."
    ]
