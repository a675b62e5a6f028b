"""`tgp.explore`."""

from collections.abc import Callable, Mapping
from typing import Any

from gpytorch.kernels import Kernel

from tgp_widgets._keywords import suggests_keywords
from tgp_widgets.engine.arguments import Arguments
from tgp_widgets.engine.transforms import Transform
from tgp_widgets.widgets.explorer import Explorer


@suggests_keywords
def explore(
    data: Any = None,
    *,
    x: Any,
    y: Any,
    model: Any,
    transform: str | Transform | None = None,
    limits: tuple[float, float] | None = None,
    correction: str = "exact",
    kernel: str | Kernel = "rbf",
    kernel_params: Mapping[str, float | None] | None = None,
    lengthscale: Any = None,
    amplitude: float | None = None,
    noise_sd: Any = None,
    domain: Any = None,
    seed: int = 0,
    held_out: Any = None,
    truth: Callable[[Any], Any] | None = None,
) -> Explorer:
    """Open the live explorer. It takes the arguments of `tgp.fit`, and these.

    Args:
        model: As for `tgp.fit`, or a dict of models to switch between.
        held_out: A fraction of the rows, a boolean mask, or a table with the same columns.
        truth: A function that simulates y at an array of x, noise included.
    """
    given = {name: value for name, value in locals().items() if name not in ("held_out", "truth")}
    return Explorer(Arguments().updated("explore", **given), held_out, truth)
