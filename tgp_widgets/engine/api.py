"""The public entry point, `tgp.fit`, which gathers its arguments and runs the pipeline."""

from collections.abc import Callable, Mapping
from typing import Any, TypedDict, Unpack, overload

import pandas as pd
from gpytorch.kernels import Kernel

from tgp_widgets._errors import suggests_keywords
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.cell_progress import cell_progress
from tgp_widgets.engine.fit import solve
from tgp_widgets.engine.joint_result import JointFit, as_fit
from tgp_widgets.engine.model.transforms import Transform
from tgp_widgets.engine.result import Fit


class _Options(TypedDict, total=False):
    """The optional arguments of `fit`, for the overloads that give its return type."""

    transform: str | Transform | Mapping[str, str | Transform] | None
    limits: tuple[float, float] | Mapping[str, tuple[float, float]] | None
    correction: str
    kernel: str | Kernel
    kernel_params: Mapping[str, float | None] | None
    lengthscale: Any
    amplitude: Any
    noise_sd: Any
    likelihood: Any
    trials: Any
    exposure: Any
    censored: Any
    inverse_temperature: float | None
    hyperparameters: str
    inference: str
    domain: Any
    seed: int
    x_scale: str | Mapping[str, str]
    groups: Any
    noise_cov: Any
    x_sd: Any
    envelope: Callable[[Any], Any] | None
    coupling: Any


@overload
def fit(
    data: Any = None, *, x: Any, y: str | pd.Series, model: Any, **options: Unpack[_Options]
) -> Fit: ...
@overload
def fit(
    data: Any = None, *, x: Any, y: list[str], model: Any, **options: Unpack[_Options]
) -> JointFit: ...
@overload
def fit(data: Any = None, *, x: Any, y: Any, model: Any, **options: Unpack[_Options]) -> Any: ...
@suggests_keywords
def fit(
    data: Any = None,
    *,
    x: Any,
    y: Any,
    model: Any,
    transform: str | Transform | Mapping[str, str | Transform] | None = None,
    limits: tuple[float, float] | Mapping[str, tuple[float, float]] | None = None,
    correction: str = "exact",
    kernel: str | Kernel = "rbf",
    kernel_params: Mapping[str, float | None] | None = None,
    lengthscale: Any = None,
    amplitude: Any = None,
    noise_sd: Any = None,
    likelihood: Any = None,
    trials: Any = None,
    exposure: Any = None,
    censored: Any = None,
    inverse_temperature: float | None = None,
    hyperparameters: str = "auto",
    inference: str = "auto",
    domain: Any = None,
    seed: int = 0,
    x_scale: str | Mapping[str, str] = "linear",
    groups: Any = None,
    noise_cov: Any = None,
    x_sd: Any = None,
    envelope: Callable[[Any], Any] | None = None,
    coupling: Any = "estimate",
) -> Fit | JointFit:
    """Fit the discrepancy between a model M and data: f = h(h⁻¹(M) + r), with r a Gaussian process.

    Bad input raises `ValueError` or `TypeError`, which names the argument, the cause and the
    remedy. In a notebook, a slow call shows its progress, and interrupting the kernel cancels it.

    Args:
        data: A table. Optional when x and y are arrays.
        x: One input, numbers or dates: a column name or an array. Several: a list of columns or
            an (n, d) array. Or `Lotteries`, or another `Component`, when each observation depends
            on f at several places. Text and Categorical columns may be among several; the model
            then gets a DataFrame.
        y: The observations: a column name or an array. Several outputs: a list of columns or an
            (n, k) array, in which cells may be empty. The model then returns a column for each,
            and the arguments that describe an output take one value or a dict by output. Numbers
            of the `uncertainties` package bring their error bars.
        model: A formula as text, or a `Curve`, which is fitted first. Or one that is taken as it
            is: a function of an array of shape (n,), or (n, d) for several inputs; an lmfit
            result; or an object with `predict`, which gets shape (n, d), or a table if it was
            fitted on one.
        transform: h: "identity", "exp", "sigmoid", or a `Transform`. None suits the likelihood.
        limits: The range of the sigmoid, if not (0, 1).
        correction: How E[f] is kept at M: "exact", "analytic", "taylor" or "none".
        kernel: "rbf", "matern12", "matern32", "matern52", "rq", "periodic", "linear", sums and
            products of these, such as "(rbf + linear) * periodic"; or a GPyTorch kernel.
        kernel_params: Pins other kernel parameters, such as {"periodic.period": 1.0}, by the
            names in `Fit.kernel_params`. Brackets name one input or output, as in
            "periodic.period[hour]"; without them a pin holds for all.
        lengthscale: In the units of x, or in days for dates. None estimates it. Several
            inputs take a list or a dict; one number or "shared" gives them one between them.
        amplitude: The prior standard deviation of r. None estimates it.
        noise_sd: In the units of y: a number, or error bars for each row. None estimates it,
            and "varying" estimates a smooth level along x.
        likelihood: "gaussian", "student_t", "gamma", "lognormal", "bernoulli", "binomial",
            "beta_binomial", "poisson", "negative_binomial", or an object of `tgp.likelihoods`.
            None is Gaussian unless other arguments imply another.
        trials: For binomial counts: how many trials each is out of.
        exposure: For counts of events: f is the rate for one unit of it.
        censored: For rows whose y is only a limit: "left" or -1 where the truth is below it,
            "right", 1 or True where it is above, and "none", 0 or False elsewhere. Text in y,
            such as "<1.5", says the same; so does "truth is above where failed is 0", of a column.
        inverse_temperature: β, for choices. None fits it under the model.
        hyperparameters: "average" integrates over them, and over the parameters of a `Curve`.
            "optimize" takes the best values as known. "auto" averages wherever that matters.
        inference: "auto" approximates large data; "exact" does not; "mcmc" samples, with Pyro.
        domain: (start, end), over which δ is averaged; for several inputs, one such pair each.
            The default is the range of one input, less any stray x or wide void that a note
            names; or the observed values of several.
        seed: For draws and for simulated p-values.
        x_scale: "linear" or "log"; for several inputs, a dict by name. Under "log" the lengthscale
            is in decades and δ is a mean over log x. The model always gets x itself.
        groups: Subjects, batches or runs, whose rows deviate together: a column, labels, or nested
            columns from the outermost. The discrepancy is then what all the groups share.
        noise_cov: The (n, n) covariance of Gaussian errors, in the units of y squared.
        x_sd: The standard deviations of errors in measuring x: a column, an array or a number; for
            several inputs, a dict by name. They are in the units of x, also on a log scale, and
            durations or days for dates. Zero marks an exact x. Predictions are for an exact x.
        envelope: A function of x that multiplies r. Where it is zero, the model is known to be
            right. Only its shape matters. It gets what the model does, and must be finite on the
            rows and the domain. The groups' own deviations and `Fit.test_discrepancy` ignore it.
        coupling: For several outputs, the correlation of their discrepancies: "estimate",
            "independent", or a matrix, which pins it. A DataFrame is read by its labels. A kernel
            of several terms also takes a list of matrices.

    Returns:
        The `Fit`: δ and u_δ, the bands, the stretches where M is off, and the checks. For several
        outputs, a `JointFit`.

    Example:
        >>> growth = tgp.datasets.growth()
        >>> fit = tgp.fit(growth, x="age", y="height", model=lambda age: 67.4 + 6.5 * age)
        >>> round(fit.delta)
        7
    """
    arguments = Arguments().updated(
        "fit",
        data=data,
        x=x,
        y=y,
        model=model,
        transform=transform,
        limits=limits,
        correction=correction,
        kernel=kernel,
        kernel_params=kernel_params,
        lengthscale=lengthscale,
        amplitude=amplitude,
        noise_sd=noise_sd,
        likelihood=likelihood,
        trials=trials,
        exposure=exposure,
        censored=censored,
        inverse_temperature=inverse_temperature,
        hyperparameters=hyperparameters,
        inference=inference,
        domain=domain,
        seed=seed,
        x_scale=x_scale,
        groups=groups,
        noise_cov=noise_cov,
        x_sd=x_sd,
        envelope=envelope,
        coupling=coupling,
    )
    with cell_progress("Fitting") as tasks:
        return as_fit(solve(arguments, tasks=tasks))
