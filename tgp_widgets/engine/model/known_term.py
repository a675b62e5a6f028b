"""The covariance of a model's own error, as a term of the kernel that has no hyperparameters."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from tgp_widgets._memo import Memo
from tgp_widgets._types import Floats
from tgp_widgets.engine.numerics.progress import checkpoint
from tgp_widgets.engine.numerics.tensors import array, runs, tensor

# Of two sets of x: the matrix; or, if they are paired, its diagonal.
KnownTerm = Callable[[Tensor, Tensor, bool], Tensor]

_AT_ONCE = 4_000  # points
_SMALL, _LARGE = 2**17, 2**23  # entries of the matrices of which many, and a few, are kept
_JITTER = 1e-7  # of a variance, which outweighs the rounding in a difference of covariances


class OwnErrorTerm:
    """The error of M, linearised on the scale of r. `gain` gives dr/df at some x."""

    def __init__(
        self, covariance: Callable[[Floats, Floats, bool], Floats], gain: Callable[[Floats], Floats]
    ) -> None:
        self.covariance = covariance
        self._gain = gain
        self._small = Memo[Tensor](64)
        self._large = Memo[Tensor](2)
        self._sds = Memo[Floats](8)

    def sd(self, x: Floats) -> Floats:
        """Return the SD of the error at each x, in the units of f."""

        def whole() -> Floats:
            parts = [x[run] for run in runs(len(x), _AT_ONCE)]
            return np.sqrt(np.concatenate([self.covariance(p, p, True) for p in parts]).clip(0))

        return self._sds.get(x.tobytes(), whole).copy()

    def _part(self, x1: Floats, x2: Floats, is_paired: bool) -> Floats:
        checkpoint()
        x2 = x1 if np.array_equal(x1, x2) else x2
        left, right = x1.reshape(len(x1), -1), x2.reshape(len(x2), -1)
        gain = self._gain(x1)
        if not is_paired:
            left, gain = left[:, None], gain[:, None]
        covariance = self.covariance(x1, x2, is_paired) * gain * self._gain(x2)
        is_same = (left == right).all(axis=-1)
        return np.where(is_same, np.abs(covariance) * (1 + _JITTER), covariance)

    def __call__(self, x1: Tensor, x2: Tensor, is_paired: bool) -> Tensor:
        first, second = array(x1), array(x2)
        if not (len(first) and len(second)):
            return x1.new_zeros((0,) if is_paired else (len(first), len(second)))

        def whole() -> Tensor:
            parts = [
                self._part(first[run], second[run] if is_paired else second, is_paired)
                for run in runs(len(first), _AT_ONCE)
            ]
            return tensor(np.concatenate(parts))

        # Every set of hyperparameters in a search or a mixture asks for the same x.
        entries = len(first) * (1 if is_paired else len(second))
        if entries > _LARGE:
            return whole()
        known = self._small if entries <= _SMALL else self._large
        return known.get((first.tobytes(), second.tobytes(), is_paired), whole)


def known_by_output(
    terms: Sequence[KnownTerm],
    unstacked: Callable[[Tensor], Tensor],
    x1: Tensor,
    x2: Tensor,
    is_paired: bool,
) -> Tensor:
    """Return the outputs' terms as one, at stacked x. Their errors are independent."""
    whole = x1.new_zeros((len(x1),) if is_paired else (len(x1), len(x2)))
    for index, own in enumerate(terms):
        first, second = x1[:, -1] == index, x2[:, -1] == index
        if is_paired:
            both = first & second
            whole[both] = own(unstacked(x1[both]), unstacked(x2[both]), True)
        else:
            block = own(unstacked(x1[first]), unstacked(x2[second]), False)
            whole[torch.outer(first, second)] = block.flatten()
    return whole
