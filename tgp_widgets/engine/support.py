"""Whether the rows support an estimated discrepancy at all."""

from collections.abc import Collection

from tgp_widgets.engine.posterior import Posterior
from tgp_widgets.engine.search import SKETCH, Search

# Under a right model, the search for the best amplitude and lengthscale seldom gains this much.
_NATS = 2.0


def is_supported(posterior: Posterior, estimated: Collection[str]) -> bool:
    """The best values are taken as known, so their band can exclude M for having fitted noise."""
    problem, values = posterior.problem, posterior.values
    amplitudes = {name: p.low for name, p in problem.parameters.items() if p.role == "amplitude"}
    if len(posterior.members) > 1 or not set(amplitudes) <= set(estimated):
        return True
    own = problem.likelihood.parameters(problem.scales, problem.rows)
    free = [parameter for parameter in own if parameter.name in estimated]
    pins = {p.name: values[p.name] for p in own if p not in free}
    known, key = problem.evidence_without, tuple(pins.items())
    if (without := known.get(key)) is None:
        start = problem.defaults | pins | amplitudes
        without = Search(problem, free, lambda: None).climb(start, SKETCH).log_evidence
        known.clear()
        known[key] = without
    return posterior.log_evidence - without > _NATS
