"""`tgp.explore`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from gpytorch.kernels import Kernel

from tgp_widgets._errors import suggests_keywords
from tgp_widgets.engine.arguments.record import Arguments
from tgp_widgets.engine.model.transforms import Transform
from tgp_widgets.studies.cohort import Cohort
from tgp_widgets.studies.design.targeted import TargetedDesign
from tgp_widgets.widgets.cohort import CohortExplorer
from tgp_widgets.widgets.control.start import Start
from tgp_widgets.widgets.design_view import DesignExplorer
from tgp_widgets.widgets.explorer import Explorer
from tgp_widgets.widgets.session.origin import Origin
from tgp_widgets.widgets.session.session import Session


def _explorer(arguments: Arguments, path: Any, **options: Any) -> Explorer:
    """Return the explorer, which opens on its start screen unless x or y is given."""
    has_columns = arguments.x is not None or arguments.y is not None
    if has_columns and path is None:
        return Explorer(Session(arguments, **options))
    origin = None if arguments.data is None else Origin("table", content=arguments.data)
    if path is not None:
        origin = Origin.of_path(path)
    if has_columns and origin is not None:
        arguments = arguments.updated("explore", data=origin.read())
        return Explorer(Session(arguments, **options, origin=origin))
    start = Start(replace(arguments, data=None), origin, **options)
    explorer = Explorer(start)
    start.show()
    return explorer


@suggests_keywords
def explore(
    data: Any = None,
    *,
    x: Any = None,
    y: Any = None,
    model: Any = None,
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
    held_out: Any = None,
    split_by: Any = None,
    truth: Callable[..., Any] | None = None,
) -> Any:
    """Open the live `Explorer`. The arguments that are not listed here are those of `tgp.fit`.

    Without x and y it opens on a start screen, to choose the data, the columns and a formula.

    Args:
        data: A table, or the path of a file for `tgp.read`. A `Cohort` opens a `CohortExplorer`,
            and a `TargetedDesign` a `DesignExplorer`.
        model: As for `tgp.fit`, or a dict of models to switch between.
        held_out: A fraction of the rows, a boolean mask, or a table with the same columns.
        split_by: A column, columns or labels. Rows that share them are held out together. None
            takes the `groups`, if there are any.
        truth: A function that simulates y at an array of x, noise included. For several outputs
            it returns a column for each. It gets `trials` or `exposure` if it has such an argument.
            For a design, it may also take and return a table.

    Returns:
        The widget. End a cell with it, to show it.

    Example:
        >>> growth = tgp.datasets.growth()
        >>> tgp.explore(growth, x="age", y="height", model=tgp.models.linear, held_out=0.2)
        Explorer of height against age: 600 rows, 120 held-out points
        >>> tgp.explore()
        Explorer on its start screen
    """
    path = data if isinstance(data, str | os.PathLike) else None
    arguments = Arguments().updated(
        "explore",
        data=None if isinstance(data, Cohort | TargetedDesign | str | os.PathLike) else data,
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
    if isinstance(data, TargetedDesign):
        split = [n for n, v in (("held_out", held_out), ("split_by", split_by)) if v is not None]
        if refused := [*arguments.differing_from_default(), *split]:
            raise TypeError(
                f"{refused[0]} cannot be given with a design, which has its own settings. Only "
                "truth can."
            )
        return DesignExplorer(data, truth)
    if not isinstance(data, Cohort):
        return _explorer(arguments, path, held_out=held_out, split_by=split_by, truth=truth)
    refused = list(arguments.differing_from_default())
    if truth is not None:
        refused.append("truth")
    if refused:
        raise TypeError(
            f"{refused[0]} cannot be given with a cohort, which has its own settings. Only "
            "held_out and split_by can."
        )
    return CohortExplorer(data, held_out, split_by)
