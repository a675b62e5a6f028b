"""A rule for the posterior of the hyperparameters: points, with weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from tgp_widgets._types import Floats
from tgp_widgets.engine.hyperparameters.priors import log_prior
from tgp_widgets.engine.model.parameters import Parameter
from tgp_widgets.engine.numerics.tensors import array, tensor


@dataclass(frozen=True, eq=False)
class Rule:
    """A row for each point. The weights add up to the evidence."""

    positions: Floats  # logarithms, for positive parameters
    log_weights: Floats

    @property
    def weights(self) -> Floats:
        return np.asarray(special.softmax(self.log_weights))


def values_at(free: Sequence[Parameter], positions: Floats) -> dict[str, Floats]:
    return {p.name: np.exp(v) if p.positive else v for p, v in zip(free, positions.T, strict=True)}


def prior_at(free: Sequence[Parameter], values: Mapping[str, Floats]) -> Floats:
    return array(log_prior(free, {name: tensor(value) for name, value in values.items()}))
