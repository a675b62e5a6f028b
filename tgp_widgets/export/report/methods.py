"""The methods of one fit, in the words of a paper.

Every sentence is read off the solution, so it says what was done and not what was asked for.
"""

import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from tgp_widgets._notes import codes
from tgp_widgets._text import count, listing, number
from tgp_widgets.calibration.check import Calibration, statistics_of
from tgp_widgets.engine.arguments.outputs import is_uncoupled, read_coupling
from tgp_widgets.engine.model.transforms import Exp, Identity, Sigmoid
from tgp_widgets.engine.problem.domain import Interval
from tgp_widgets.engine.problem.record import Problem
from tgp_widgets.engine.solution import AnySolution, Solution
from tgp_widgets.export.report import references
from tgp_widgets.export.report.references import Bibliography

KERNEL_WORDS = {
    "rbf": "squared-exponential",
    "matern12": "Matérn 1/2",
    "matern32": "Matérn 3/2",
    "matern52": "Matérn 5/2",
    "rq": "rational quadratic",
    "periodic": "periodic",
    "linear": "linear",
}
LIKELIHOOD_WORDS = {
    "gaussian": "Gaussian",
    "student_t": "Student-t",
    "gamma": "gamma",
    "lognormal": "lognormal",
    "binomial": "binomial",
    "bernoulli": "Bernoulli",
    "poisson": "Poisson",
    "negative_binomial": "negative binomial",
    "beta_binomial": "beta-binomial",
}
_CENTRING = {
    "exact": "The prior mean of r was set so that the prior mean of f is M.",
    "analytic": "The prior mean of r was set by a closed form that keeps f near M.",
    "taylor": "A second-order Taylor term was subtracted, to keep the prior mean of f near M.",
    "none": "The prior mean of r was zero, so that of f is not exactly M.",
}
_MOST_NAMED = 8  # parameters in one sentence


def _curve_of_truth(problem: Problem) -> str:
    """Return how the true curve f is made of the model M and the Gaussian process r."""
    transform = problem.transform
    if isinstance(transform, Identity):
        return "f = M + r"
    if isinstance(transform, Exp):
        return "f = M exp(r)"
    if isinstance(transform, Sigmoid):
        h = f"a logistic function from {transform.low:g} to {transform.high:g}"
    else:
        h = f"the transform “{transform.name}”"
    return f"f = h(h⁻¹(M) + r), with h {h}"


def _kernel(problem: Problem) -> str:
    kernel = problem.kernel
    if kernel.is_users:
        said = f"a kernel of our own ({kernel.name})"
    elif kernel.name in KERNEL_WORDS:
        said = f"a {KERNEL_WORDS[kernel.name]} kernel"
    else:
        parts = re.sub(r"\w+", lambda name: KERNEL_WORDS.get(name[0], name[0]), kernel.name)
        said = f"the kernel {parts.replace('*', '×')}"
    axis = problem.rows.axis.named
    inputs = [f"log {part.name}" if part.is_log else part.name for part in axis.parts]
    used = [name for index, name in enumerate(inputs) if index not in axis.inputs.constant]
    said += f" over {listing(used)}"
    if kernel.envelope:
        said += ", multiplied by a given envelope"
    return said


def _scatter(output: Solution) -> str:
    """Return how one output's observations scatter, to follow "were taken as"."""
    problem = output.problem
    rows = problem.rows
    name = problem.likelihood.name
    mean = "a mean that combines f at several inputs" if rows.component else "mean f"
    said = f"{LIKELIHOOD_WORDS.get(name, name)} with {mean}"
    size = "scale" if problem.likelihood.has_heavy_tails else "standard deviation"
    if rows.correlation is not None:
        return f"{said} and a given covariance matrix"
    if problem.noise.is_given:
        return f"{said} and a given {size} for each row"
    if problem.noise.varies:
        return f"{said} and a {size} that varies smoothly, in a shape that was estimated first"
    if problem.likelihood.has_noise:
        return f"{said} and a constant {size}"
    given = problem.likelihood.per_row or ""
    if given in rows.per_row and (rows.per_row[given] != 1).any():
        return f"{said} times the row's {given}"
    return said


@dataclass(frozen=True, eq=False)
class Methods:
    """The writer of one fit's methods. Each of its generators yields sentences."""

    solution: AnySolution
    check: Calibration | None
    has_intervals: bool  # the parameters were weighed together with the discrepancy
    bibliography: Bibliography

    @property
    def _first(self) -> Solution:
        return next(iter(self.solution.outputs.values()))

    def _by_output(self, phrases: dict[str, str]) -> str:
        """Return the phrase that the outputs share, or else each with its output's name."""
        if len(set(phrases.values())) == 1:
            return next(iter(phrases.values()))
        return "; ".join(f"{phrase} for {name}" for name, phrase in phrases.items())

    def _data(self) -> Iterator[str]:
        outputs = self.solution.outputs.values()
        observed = [
            f"{count(len(each.rows), 'observation')} of {each.rows.y_name}" for each in outputs
        ]
        yield f"We compared a model M with {listing(observed)}."

    def _way_of_fitting(self) -> str:
        problem = self._first.problem
        if problem.jacobian and problem.jacobian.curve.random:
            return "as a mixed-effects model"
        if self.solution.rows.ties is not None:
            return "with standard errors that allow for the dependence between rows"
        if problem.sliding:
            cited = self.bibliography.cite(references.ORTHOGONAL)
            return f"by orthogonal distance regression {cited}"
        is_normal = problem.likelihood.is_gaussian and not problem.rows.is_censored
        if len(self.solution.outputs) > 1 or not is_normal:
            return "by maximum likelihood"
        is_weighted = problem.noise.is_given or problem.noise.varies
        return "by weighted least squares" if is_weighted else "by least squares"

    def _model(self) -> Iterator[str]:
        jacobian = self.solution.problem.jacobian
        problem = self._first.problem
        if simulator := problem.simulator:
            yield (
                f"M is the mean of a Gaussian process that was fitted to {len(simulator.points):,} "
                f"runs of a simulator alone {self.bibliography.cite(references.CALIBRATION)}."
            )
        if problem.own_error:
            yield (
                "The covariance of M's own error was a known term beside r, and is left out of δ, "
                "u_δ and the places where M was called off."
            )
        if jacobian is None:
            yield "M was taken as given: none of its parameters was fitted here."
            return
        formula = jacobian.curve.formula
        if formula.solver:
            yield "M is the numerical solution of ordinary differential equations."
        names = formula.names
        named = f" ({', '.join(names)})" if len(names) <= _MOST_NAMED else ""
        subject = f"Its {len(names)} parameters{named} were"
        if len(names) == 1:
            subject = f"Its parameter {names[0]} was"
        yield f"{subject} first fitted as if M were right, {self._way_of_fitting()}."
        roles = formula.declaration.roles
        for name, column in roles.by.items():
            yield f"The parameter {name} had its own value for each {column}."
        if held := [f"{name} at {value:g}" for name, value in roles.fixed.items()]:
            yield f"We held {listing(held)}."

    def _discrepancy(self) -> Iterator[str]:
        cite = self.bibliography.cite
        problems = {name: output.problem for name, output in self.solution.outputs.items()}
        truth = self._by_output({name: _curve_of_truth(each) for name, each in problems.items()})
        yield (
            "The discrepancy between M and the true curve f was estimated with a transformed "
            f"Gaussian process {cite(references.DISCREPANCY)}: {truth}."
        )
        yield (
            f"Here r is a Gaussian process {cite(references.GAUSSIAN_PROCESSES)} with "
            f"{_kernel(self._first.problem)}."
        )
        bent = (each for each in problems.values() if not isinstance(each.transform, Identity))
        yield from dict.fromkeys(_CENTRING[each.correction] for each in bent)
        if len(problems) > 1:
            yield from self._coupling()

    def _coupling(self) -> Iterator[str]:
        solution = self.solution
        terms = len(self._first.problem.kernel.terms)
        given = read_coupling(solution.arguments.coupling, list(solution.outputs), terms)
        if is_uncoupled(solution.problem.pinned_coupling or given):
            how = "independent"
        else:
            how = f"correlated, by {'an estimated' if given is None else 'a given'} matrix"
        yield f"The outputs' discrepancies were taken as {how}."
        if solution.problem.row_noise:
            yield "The noise that the outputs share within a row was estimated."

    def _observations(self) -> Iterator[str]:
        outputs = self.solution.outputs
        scatter = self._by_output({name: _scatter(output) for name, output in outputs.items()})
        rows = self.solution.rows
        is_independent = rows.ties is None and not self.solution.problem.row_noise
        yield f"Observations were taken as {'independent and ' if is_independent else ''}{scatter}."
        if rows.has_x_errors:
            yield (
                "The inputs had Gaussian errors of a given size. Each observation was moved along "
                "a first estimate of f to its most likely true input, where that error times the "
                f"slope joined its noise {self.bibliography.cite(references.MEASUREMENT_ERROR)}."
            )
        for name, value in self._first.problem.component_params.items():
            yield f"Meanwhile {name} was held at {number(value)}."
        if limits := sum(int((each.rows.censored != 0).sum()) for each in outputs.values()):
            yield (
                f"For {count(limits, 'censored observation')}, the likelihood was the probability "
                "of lying beyond the recorded limit."
            )
        if outliers := sum(len(each.outliers) for each in outputs.values()):
            said = f"{count(outliers, 'observation')} lay far from the neighbouring ones, and"
            if "bars_widened" in codes(self.solution.notes):
                yield f"{said} got a far wider error bar."
            elif not self.solution.problem.has_heavy_tails:
                yield f"{said} stayed in the fit, but not in the test for discrepancy."
        if rows.groups is not None:
            yield from self._groups()

    def _groups(self) -> Iterator[str]:
        groups = self.solution.rows.groups
        assert groups is not None
        yield (
            f"The rows fell into {count(groups.size, 'group')} by {groups.name}. Each group had "
            "its own random offset and smooth deviation from f, so the discrepancy is what they "
            "share."
        )
        problem = self._first.problem
        if len(problem.group_kernel.nesting.levels) > 1:
            yield "The groups were nested, and deviated at each level."
        cited = functools.partial(self.bibliography.cite, references.MIXED_EFFECTS)
        if problem.jacobian and (random := problem.jacobian.curve.formula.declaration.roles.random):
            kinds = listing([f"{name} ({kind})" for name, kind in random.items()])
            yield (
                f"Random effects on {kinds} were fitted by linearising at each group's own values "
                f"{cited()}, so M is the curve at the typical ones."
            )
        elif problem.group_kernel.shapes:
            how = "in M's parameters, to first order" if problem.jacobian else "in proportion to M"
            yield f"Groups also differed {how}."
            if problem.own_curves:
                yield (
                    f"Since M bends in those, each group's own curve was fitted too {cited()}, and "
                    "what averaging them adds to M was not counted as discrepancy."
                )

    def _hyperparameters(self) -> Iterator[str]:
        solution = self.solution
        pins = [f"{name} at {number(value)}" for name, value in solution.pins.items()]
        if pins:
            yield f"We fixed {listing(pins)}."
        if not solution.estimated:
            return
        subject = "The other hyperparameters" if pins else "The hyperparameters"
        if solution.is_averaged:
            parameters = solution.problem.parameters.values()
            own = [p.name for p in parameters if p.own_prior and p.name not in solution.pins]
            given = f"the kernel's own priors for {listing(own)}, and otherwise " if own else ""
            yield f"{subject} were integrated out numerically, under {given}broad priors."
            return
        evidence = "the marginal likelihood"
        if not solution.problem.is_gaussian:
            evidence = f"a lower bound on {evidence}"
        if "sampled_sites" in codes(solution.notes):
            evidence += " of a sample of the data"
        yield f"{subject} were set to maximise {evidence}, and were then taken as known."

    def _inference(self) -> Iterator[str]:
        solution = self.solution
        present = codes(solution.notes)
        if "sampled" in present:
            how = f"sampled by NUTS {self.bibliography.cite(references.NUTS)}"
        elif solution.problem.is_gaussian:
            how = "computed in closed form"
        else:
            how = "approximated by Gaussian variational inference"
        if present & {"approximate", "too_coarse"}:
            how += ", on a reduced set of points that stand for the data"
        yield f"Given the hyperparameters, the posterior of r was {how}."
        if solution.problem.jacobian is not None:
            allows = solution.posterior.members[0].kernel.curve_term is not None
            yield (
                "The bands allow, to first order, for the uncertainty of M's parameters."
                if allows
                else "The bands take M's fitted parameters as known."
            )

    def _domain(self) -> str:
        problem = self._first.problem
        domain = problem.domain
        if not isinstance(domain, Interval):
            return "a given box of the inputs" if domain.is_box else "the observed inputs"
        if len({str(each.problem.domain) for each in self.solution.outputs.values()}) > 1:
            return "each output's own range"
        axis = problem.rows.axis.named
        low, high = (axis.format(x, domain.high - domain.low) for x in (domain.low, domain.high))
        said = f"{axis.name} from {low} to {high}{' on a log scale' if axis.is_log else ''}"
        return f"{said}, less the stretches without data" if domain.voids else said

    def _measures(self) -> Iterator[str]:
        yield (
            "δ is the mean absolute difference between M and the posterior mean of f, and u_δ the "
            f"mean width of the pointwise 95% interval of f, both over {self._domain()}."
        )
        yield (
            "M was called off where it left the simultaneous 95% band of f, or if a Monte Carlo "
            "test on its residuals rejected it."
        )

    def _parameters(self) -> Iterator[str]:
        jacobian = self.solution.problem.jacobian
        if jacobian is None or not self.has_intervals:
            return
        prior = "flat priors within any bounds"
        if given := list(jacobian.curve.formula.declaration.priors):
            prior = f"given priors for {listing(given)}, and otherwise {prior}"
        cited = self.bibliography.cite(references.CALIBRATION, references.PARAMETERS)
        yield (
            "The parameters' intervals that allow for the discrepancy come from their joint "
            f"posterior with r {cited}, under {prior}."
        )

    def _checks(self) -> Iterator[str]:
        if (check := self.check) is None:
            yield "The predictions were not checked on held-out data."
            return
        cite = self.bibliography.cite
        statistics = statistics_of(check)
        yield (
            f"The predictions were checked on {count(check.dof, 'held-out point')}, by the χ² of "
            f"their errors under the full predictive covariance {cite(references.VALIDATION)}."
        )
        if check.status == "too_few":
            yield "Those were too few for a verdict."
            return
        further = {
            "the shape of the errors' distribution": statistics.beta_counts,
            "their correlation between neighbours": not math.isnan(check.correlation),
            "a change in their size along x": statistics.spread is not None,
            "their bias and their local sums": statistics.bias is not None,
            "whether a rougher kernel predicts better": statistics.roughness_counts,
            "each output alone": bool(statistics.of_parts),
        }
        yield f"We also tested {listing([what for what, was in further.items() if was])}."
        if statistics.simulated_chi2 is not None:
            sets = len(statistics.simulated_chi2)
            yield f"The reference for χ² was {sets:,} held-out sets simulated from the fit."
        yield f"Holm's procedure {cite(references.HOLM)} held the overall level at 5%."

    def paragraphs(self) -> list[str]:
        """Return the methods: what was assumed, and then what was computed."""
        parts = (
            (self._data, self._model, self._discrepancy, self._observations),
            (
                self._hyperparameters,
                self._inference,
                self._measures,
                self._parameters,
                self._checks,
            ),
        )
        return [" ".join(sentence for part in each for sentence in part()) for each in parts]
