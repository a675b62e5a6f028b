"""What `groups` and `noise_cov` go with, and how many rows they take."""

from tgp_widgets.data.covariance import Correlation
from tgp_widgets.data.membership import Membership
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.arguments.methods import read_methods
from tgp_widgets.engine.arguments.pairing import is_conjugate
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.model.likelihoods import Likelihood
from tgp_widgets.engine.model.transforms import Bijector, Identity

MAX_GAUSSIAN_ROWS, MAX_OTHER_ROWS, MAX_EXACT_ROWS = 200_000, 20_000, 4_000  # in groups


def check_ties(
    arguments: Arguments, rows: Observations, transform: Bijector, likelihood: Likelihood
) -> None:
    if rows.ties is None:
        return
    name, inference = rows.ties.argument, read_methods(arguments)[1]
    if inference == "mcmc":
        raise ValueError(f"inference='mcmc' samples only independent rows, so not with {name}.")
    if arguments.noise_varies:
        raise ValueError(
            f"noise_sd='varying' is estimated from independent residuals, which {name} rules out. "
            "If the noise grows with y, use likelihood='lognormal' or 'gamma'."
        )
    if isinstance(rows.ties, Correlation) and not isinstance(transform, Identity):
        raise ValueError(
            f"noise_cov needs the identity transform: under {transform.name}, inference takes the "
            "rows one at a time, which correlated errors rule out."
        )
    if isinstance(rows.ties, Membership):
        limit, case = MAX_GAUSSIAN_ROWS, ""
        if inference == "exact":
            limit, case = MAX_EXACT_ROWS, " and inference='exact'"
        elif not is_conjugate(rows, transform, likelihood):
            limit, case = MAX_OTHER_ROWS, ", but for plain Gaussian noise under the identity,"
        if len(rows) > limit:
            raise ValueError(
                f"There are {len(rows):,} rows; with groups{case} the limit is {limit:,}. Take a "
                "sample of the groups."
            )
