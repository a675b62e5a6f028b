"""How r would move with the parameters of a fitted curve."""

from functools import cached_property

import numpy as np
from torch import Tensor

from tgp_widgets._types import Floats
from tgp_widgets.engine.corrections import slope_at
from tgp_widgets.engine.curve import FittedCurve
from tgp_widgets.engine.model import Model
from tgp_widgets.engine.moves import Move, effects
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
    def _basis(self) -> tuple[list[Move], Floats]:
        """Moves of the parameters, and the mixtures of them that are orthonormal."""
        moves = self._curve._moves(self._reference, self._model.axis)
        if not moves:
            return moves, np.empty((0, 0))
        norms = np.array([np.linalg.norm(move.change) for move in moves])
        _, sizes, directions = np.linalg.svd(effects(moves)[0], full_matrices=False)
        reach = np.linalg.norm(self._slope(self._reference))
        return moves, directions.T / sizes / norms[:, None] * reach

    def of_f(self, x: Floats) -> Floats:
        """Zero where the curve is not defined."""
        moves, whitener = self._basis
        at, axis = self._curve._at, self._model.axis
        changes = np.array([at(move.up, x, axis) - at(move.down, x, axis) for move in moves])
        return np.einsum("pn,pq->nq", np.nan_to_num(changes).reshape(-1, len(x)), whitener)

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
