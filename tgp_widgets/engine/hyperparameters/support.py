"""Whether the rows support an estimated discrepancy at all."""

from collections.abc import Collection

from tgp_widgets._memo import kept
from tgp_widgets.engine.hyperparameters.search import SKETCH, Search
from tgp_widgets.engine.posterior.mixture import Posterior

# Under a right model, the search for the best amplitude and lengthscale seldom gains this much.
_NATS = 2.0


def is_supported(posterior: Posterior, estimated: Collection[str]) -> bool:
    """The best values are taken as known, so their band can exclude M for having fitted noise."""
    problem, values = posterior.problem, posterior.values
    amplitudes = {name: p.low for name, p in problem.parameters.items() if p.role == "amplitude"}
    if len(posterior.members) > 1 or not set(amplitudes) <= set(estimated):
        return True
    own = problem.scatter_parameters
    free = [parameter for parameter in own if parameter.name in estimated]
    pins = {p.name: values[p.name] for p in own if p not in free}

    def without() -> float:
        start = problem.defaults | pins | amplitudes
        return Search(problem, free, lambda: None).maximise(start, SKETCH).log_evidence

    return posterior.log_evidence - kept(problem, "no discrepancy", without, pins) > _NATS
