"""How r would move with the parameters of a fitted curve."""

from functools import cached_property

import numpy as np
from torch import Tensor

from tgp_widgets._types import Floats
from tgp_widgets.engine.corrections import slope_at
from tgp_widgets.engine.curve import FittedCurve
from tgp_widgets.engine.model import Model
from tgp_widgets.engine.tensors import array, tensor
from tgp_widgets.engine.transforms import Warp


class Tangent:
    """Its columns are orthonormal over `reference`, so the curve's parameterisation has no say."""

    def __init__(self, curve: FittedCurve, model: Model, warp: Warp, reference: Floats) -> None:
        self._curve, self._model, self._warp, self._reference = curve, model, warp, reference
        self._known: dict[bytes, Tensor] = {}

    def _slope(self, x: Floats) -> Floats:
        f = np.nan_to_num(self._model.where_defined(x))
        return slope_at(self._warp, f.clip(self._warp.low, self._warp.high))

    @cached_property
    def _whitener(self) -> Floats:
        jacobian = self._curve._jacobian(self._reference, self._model.axis)
        norms = np.linalg.norm(jacobian, axis=0)
        norms[norms == 0] = np.inf
        _, sizes, directions = np.linalg.svd(jacobian / norms, full_matrices=False)
        kept = sizes > 1e-6
        reach = np.linalg.norm(self._slope(self._reference))
        return directions[kept].T / sizes[kept] / norms[:, None] * reach

    def of_f(self, x: Floats) -> Floats:
        return np.einsum("np,pq->nq", self._curve._jacobian(x, self._model.axis), self._whitener)

    def __call__(self, x: Tensor) -> Tensor:
        # Every member of a mixture asks for the same x.
        found = self._known.get(key := array(x).tobytes())
        if found is None:
            if len(self._known) > 64:
                self._known.clear()
            slope = self._slope(array(x))[:, None]
            moves = self.of_f(array(x)) / np.where(slope > 1e-100, slope, np.inf)
            if np.isfinite(self._warp.max_amplitude):
                # Next to a limit of the transform, a linearisation in r runs away.
                moves /= np.maximum(np.linalg.norm(moves, axis=1, keepdims=True) / 30, 1)
            found = self._known[key] = tensor(moves)
        return found
