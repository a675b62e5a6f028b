"""Choose the likelihood, and refuse what does not go with it."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from tgp_widgets import likelihoods as public
from tgp_widgets._text import choice
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.likelihoods import LIKELIHOODS, Binomial, Likelihood
from tgp_widgets.engine.transforms import Warp

PINNABLE = {"student_t": public.StudentT, "gamma": public.Gamma}
OWN_PARAMETERS = {"student_t": "dof", "gamma": "shape"}


def pinned_likelihood(name: str, pins: Mapping[str, float]) -> Any:
    """The argument that stands for this likelihood, with whichever of the pins is its own."""
    own = OWN_PARAMETERS.get(name, "")
    return PINNABLE[name](pins[own]) if own in pins else name


def likelihood_name(given: Any, rows: Observations) -> str:
    if given is None:
        if "trials" in rows.per_row:
            return "binomial"
        if "exposure" in rows.per_row:
            return "poisson"
        return "bernoulli" if rows.component and rows.component._log_odds else "gaussian"
    for name, kind in PINNABLE.items():
        if isinstance(given, kind):
            return name
    return choice("likelihood", given, LIKELIHOODS)


def likelihood_pins(given: Any) -> dict[str, float]:
    pins = asdict(given) if isinstance(given, public.StudentT | public.Gamma) else {}
    return {name: value for name, value in pins.items() if value is not None}


def read_likelihood(given: Any, rows: Observations) -> Likelihood:
    likelihood = LIKELIHOODS[likelihood_name(given, rows)]
    for name in rows.per_row:
        if name != likelihood.per_row:
            takers = " or ".join(n for n, other in LIKELIHOODS.items() if other.per_row == name)
            raise ValueError(
                f"{name} is for the {takers} likelihood, not {likelihood.name}. Leave it out, "
                "or change the likelihood."
            )
    if rows.component and rows.component._log_odds and not isinstance(likelihood, Binomial):
        raise ValueError(
            f"x gives log-odds, so the likelihood must be bernoulli or binomial, not "
            f"{likelihood.name}. Leave it as None."
        )
    likelihood.check(rows)
    return likelihood


def support_of_f(likelihood: Likelihood, rows: Observations) -> tuple[float, float]:
    """A component's f is not the mean of an observation, so the likelihood does not bound it."""
    return Likelihood.support if rows.component else likelihood.support


def default_transform(likelihood: Likelihood, rows: Observations) -> str:
    return "identity" if rows.component else likelihood.default_transform


def respects(warp: Warp, likelihood: Likelihood, rows: Observations) -> bool:
    low, high = support_of_f(likelihood, rows)
    return low <= warp.low and warp.high <= high


def check_pairing(warp: Warp, correction: str, likelihood: Likelihood, rows: Observations) -> None:
    low, high = support_of_f(likelihood, rows)
    needs = f"The {likelihood.name} likelihood needs f " + (
        "between 0 and 1" if high == 1 else "to be positive"
    )
    if not respects(warp, likelihood, rows):
        remedy = "the sigmoid, with limits within 0 and 1" if high == 1 else "exp"
        raise ValueError(f"{needs}, which the {warp.name} transform does not ensure. Use {remedy}.")
    if correction == "taylor" and low == 0:
        raise ValueError(f"{needs}, which the taylor correction does not ensure. Use exact.")
