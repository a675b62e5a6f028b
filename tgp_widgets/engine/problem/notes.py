"""What there is reason to say of a problem, before it is solved."""

from collections.abc import Collection, Mapping

import numpy as np

from tgp_widgets._notes import Note, Notes
from tgp_widgets._text import listing, number
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.spacing import VOID
from tgp_widgets.engine.model.likelihoods import Likelihood
from tgp_widgets.engine.problem.domain import Domain

_FEW_LEVELS = 4


def spacing_notes(rows: Observations, domain: Domain) -> list[Note]:
    notes = []
    for axis, spacing in zip(rows.axis.parts, rows.spacings, strict=True):
        if len(strays := spacing.strays):
            where = listing([axis.format(x, spacing.core_span) for x in strays])
            text = (
                f"{axis.name} = {where} {'lies' if len(strays) == 1 else 'lie'} far from all the "
                "other rows. If that is a mistake, or a code for a missing value, drop it."
            )
            notes.append(Note("stray_x", text))
    share = domain.void_share(rows)
    if share > 0.5 and rows.is_plottable:
        text = (
            f"Most of the domain holds no data: at least {int(100 * min(share, 0.999))}% of it "
            f"lies in gaps over {VOID} times the usual spacing of {rows.axis.name}. δ and u_δ are "
            "means over all of it, and so say little about the rows. Give domain= to choose a "
            "stretch."
        )
        notes.append(Note("void_domain", text))
    return notes


def density_notes(rows: Observations, likelihood: Likelihood) -> list[Note]:
    y = rows.y
    if likelihood.is_discrete or (y[:100] % 1).any() or y.min() < 0:
        return []
    if (y % 1).any() or not 1 < len(np.unique(y)) <= _FEW_LEVELS:
        return []
    text = (
        f"{rows.y_name} takes only a few whole values, which the {likelihood.name} "
        "likelihood treats as continuous. Its log evidence and scores are of densities, and cannot "
        "be compared with the probabilities of likelihood='bernoulli' or 'poisson'."
    )
    return [Note("few_levels", text)]


def held_notes(held: Mapping[str, float], pins: Collection[str]) -> Notes:
    """On the parameters of a component."""
    return tuple(
        Note(
            "held_parameter",
            f"δ depends on {name} = {number(value)}, which was "
            f"{'pinned' if name in pins else 'fitted under the model and then held'}.",
        )
        for name, value in held.items()
    )
