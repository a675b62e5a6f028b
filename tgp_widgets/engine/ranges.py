"""Whether a model and a transform go together, and what to say when they do not."""

import numpy as np
import torch

from tgp_widgets._text import count, listing, number
from tgp_widgets._types import Floats
from tgp_widgets.data.axis import Axis
from tgp_widgets.engine.corrections import on_limit, outside_range, transformed
from tgp_widgets.engine.tensors import tensor, thinned
from tgp_widgets.engine.transforms import Exp, Sigmoid, Warp


class NeedsLimits(ValueError):
    """The sigmoid would do, with other limits."""


def check_range(warp: Warp, model: Floats, x: Floats, axis: Axis) -> None:
    if not outside_range(warp, model).any():
        return
    worst = int(np.argmax(np.maximum(warp.low - model, model - warp.high)))
    where = axis.locate(x, worst)
    allowed = (
        f"at or above {warp.low:g}"
        if warp.high == np.inf
        else f"between {warp.low:g} and {warp.high:g}"
    )
    others = "identity" if outside_range(Exp(), model).any() else "identity or exp"
    raise (NeedsLimits if isinstance(warp, Sigmoid) else ValueError)(
        f"The {warp.name} transform needs a model that stays {allowed}, but this one is "
        f"{number(model[worst])} at {where}. Use the {others} transform, or the sigmoid with "
        f"limits (low, high) that enclose {number(model.min())} to {number(model.max())}."
    )


def check_transform(warp: Warp, correction: str, model: Floats) -> None:
    """Catch a transform that can do nothing here, or a user's that is not what it must be."""
    free = model[~on_limit(warp, model)]
    if not len(free):
        raise ValueError(
            f"The model is on a limit of the {warp.name} transform at every x, so no discrepancy "
            "could move it. Use the identity transform."
        )
    free = thinned(free, 5_000)
    try:
        base = transformed(warp, free)
        back, slope = warp.forward(base), warp.derivatives(base)[0]
    except Exception as error:
        raise TypeError(
            f"transform: {warp.name!r} raised {type(error).__name__}: {error}. Write forward "
            "and inverse with torch functions."
        ) from error
    if not torch.allclose(back, tensor(free), rtol=1e-6, atol=1e-6 * np.abs(free).max()):
        raise ValueError(
            f"transform: forward(inverse(M)) is not M for {warp.name!r}. Check the two functions, "
            "and that limits is the range of forward."
        )
    if bool((slope < 0).any()):
        raise ValueError(f"transform: {warp.name!r} must be increasing. Negate its argument.")
    if correction == "analytic":
        warp.analytic_mean(base, torch.ones_like(base))


def pinned_note(warp: Warp, model: Floats, x: Floats, axis: Axis) -> tuple[str, ...]:
    pinned = np.flatnonzero(on_limit(warp, model))
    if not len(pinned):
        return ()
    if axis.inputs:
        where = f"{count(len(pinned), 'point')}, such as {axis.locate(x, pinned[0])}"
    else:
        first, last = (axis.format(end, float(np.ptp(x))) for end in x[pinned[[0, -1]]])
        where = (
            f"{axis.name} between {first} and {last}"
            if len(pinned) > 2
            else f"{axis.name} = {listing([first, last][: len(pinned)])}"
        )
    return (
        f"The model is on a limit of the {warp.name} transform at {where}, so f is pinned to it "
        "there and can show no discrepancy.",
    )
