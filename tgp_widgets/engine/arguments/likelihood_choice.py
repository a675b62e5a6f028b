"""The `likelihood` argument: choose one, and refuse what does not go with it.

The classes of `tgp.likelihoods` are made here, one for each likelihood that has parameters of its
own.
"""

from collections.abc import Mapping
from dataclasses import make_dataclass
from typing import Any, ClassVar

from tgp_widgets._refusals import refuse
from tgp_widgets._text import choice
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.per_row import FLAGS, SIZES, is_x_error
from tgp_widgets.data.ties import Correlation
from tgp_widgets.engine.model.likelihoods import LIKELIHOODS, Likelihood
from tgp_widgets.engine.model.transforms import Bijector, Identity


class PinnedLikelihood:
    """A likelihood with some of its parameters fixed by the user.

    It holds only those, so that the engine's own class stays out of the public surface.
    """

    _name: ClassVar[str]

    def __post_init__(self) -> None:
        for name, value in likelihood_pins(self).items():
            LIKELIHOODS[self._name].check_pin(name, value)


def _manual(likelihood: Likelihood) -> str:
    parameters = likelihood.own_parameters
    title = type(likelihood).__name__
    call = f"{title}({', '.join(f'{p.name}={p.start}' for p in parameters)})"
    arguments = [f"    {p.name}: {p.meaning} None estimates it." for p in parameters]
    return "\n".join(
        [
            f"{likelihood.__doc__}\n\nPass it as `likelihood=`, to pin its parameters.\n\nArgs:",
            *arguments,
            f"\nExample:\n    >>> tgp.likelihoods.{call}\n    {call}\n",
        ]
    )


def _class_for(likelihood: Likelihood) -> type:
    made = make_dataclass(
        type(likelihood).__name__,
        [(p.name, float | None, None) for p in likelihood.own_parameters],
        bases=(PinnedLikelihood,),
        namespace={"_name": likelihood.name, "__doc__": _manual(likelihood)},
        frozen=True,
    )
    made.__module__ = "tgp_widgets.likelihoods"
    return made


PIN_CLASSES = {name: _class_for(each) for name, each in LIKELIHOODS.items() if each.own_parameters}
OWN_PARAMETERS = {p.name: p for each in LIKELIHOODS.values() for p in each.own_parameters}


def name_of_pinned(given: PinnedLikelihood) -> str:
    return given._name


def likelihood_pins(given: Any) -> dict[str, float]:
    pins = vars(given) if isinstance(given, PinnedLikelihood) else {}
    return {name: value for name, value in pins.items() if value is not None}


def pinned_likelihood(name: str, pins: Mapping[str, float]) -> Any:
    """Return the `likelihood` argument for this name, with whichever of the pins are its own."""
    own_pins = {p.name: pins[p.name] for p in LIKELIHOODS[name].own_parameters if p.name in pins}
    return PIN_CLASSES[name](**own_pins) if own_pins else name


def likelihood_name(given: Any, rows: Observations) -> str:
    """Return the name of the likelihood that was given or, failing that, that the rows imply."""
    if isinstance(given, PinnedLikelihood):
        return name_of_pinned(given)
    if given is not None:
        return choice("likelihood", given, LIKELIHOODS)
    sizes = [name for name in SIZES if name in rows.per_row]
    implied = (name for name, candidate in LIKELIHOODS.items() if candidate.per_row in sizes)
    return next(implied, "bernoulli" if rows.gives_log_odds else "gaussian")


def read_likelihood(given: Any, rows: Observations) -> Likelihood:
    likelihood = LIKELIHOODS[likelihood_name(given, rows)]
    refuse(
        noise_cov=isinstance(rows.ties, Correlation),
        x_errors=rows.has_x_errors,
        other_noise=not likelihood.is_gaussian,
    )
    for name in rows.as_given.per_row:
        if name not in (likelihood.per_row, *FLAGS) and not is_x_error(name):
            takers = " or ".join(n for n, other in LIKELIHOODS.items() if other.per_row == name)
            raise ValueError(
                f"{name} is for the {takers} likelihood, not {likelihood.name}. Leave it out, "
                "or change the likelihood."
            )
    if rows.gives_log_odds and not likelihood.counts_successes:
        raise ValueError(
            f"x gives log-odds, so the likelihood must be bernoulli or binomial, not "
            f"{likelihood.name}. Leave it as None."
        )
    check_rows(likelihood, rows)
    return likelihood


def check_rows(likelihood: Likelihood, rows: Observations) -> None:
    has_matrix = isinstance(rows.ties, Correlation)
    refuse(censored=rows.is_censored, component=rows.component, noise_cov=has_matrix)
    refuse(censored=rows.is_censored, x_errors=rows.has_x_errors)
    likelihood.check(rows)


def support_of_f(likelihood: Likelihood, rows: Observations) -> tuple[float, float]:
    """Return the range that the likelihood allows f.

    A component's f is not the mean of an observation, so the likelihood does not bound it.
    """
    return Likelihood.support if rows.component else likelihood.support


def default_transform(likelihood: Likelihood, rows: Observations) -> str:
    return "identity" if rows.component else likelihood.default_transform


def respects(transform: Bijector, likelihood: Likelihood, rows: Observations) -> bool:
    """Return whether the transform keeps f within the range that the likelihood allows."""
    low, high = support_of_f(likelihood, rows)
    return low <= transform.low and transform.high <= high


def check_pairing(
    transform: Bijector, correction: str, likelihood: Likelihood, rows: Observations
) -> None:
    low, high = support_of_f(likelihood, rows)
    needs = f"The {likelihood.name} likelihood needs f " + (
        "between 0 and 1" if high == 1 else "to be positive"
    )
    if not respects(transform, likelihood, rows):
        remedy = "the sigmoid, with limits within 0 and 1" if high == 1 else "exp"
        raise ValueError(
            f"{needs}, which the {transform.name} transform does not ensure. Use {remedy}."
        )
    if correction == "taylor" and low == 0:
        raise ValueError(f"{needs}, which the taylor correction does not ensure. Use exact.")


def is_conjugate(rows: Observations, transform: Bijector, likelihood: Likelihood) -> bool:
    """Return whether the posterior and predictions are Gaussian, given the hyperparameters."""
    is_direct = rows.component is None and not rows.is_censored
    return likelihood.is_gaussian and isinstance(transform, Identity) and is_direct
