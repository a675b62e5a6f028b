"""Where rows read f, and how the mean of an observation follows from what they read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import special
from torch import Tensor

from tgp_widgets._types import Floats, Indices
from tgp_widgets.data.components import Component
from tgp_widgets.data.observations import Observations
from tgp_widgets.engine.tensors import array, tensor, tensors


@dataclass(frozen=True, eq=False)
class Design:
    """A site is a distinct x or, with a component, a distinct set of inputs and covariates."""

    x: Floats  # distinct and sorted; one row each, if there are several inputs
    reads: Indices  # (sites, inputs): positions in x
    of_row: Indices
    covariates: Tensor
    component: Component | None

    @classmethod
    def of(cls, rows: Observations) -> Self:
        first, of_row = rows.sites()
        x, reads = rows.x[first], np.arange(len(first))
        if rows.component:
            x, reads = np.unique(x, return_inverse=True)
        covariates = tensor(rows.covariates[first])
        return cls(x, reads.reshape(len(first), -1), of_row, covariates, rows.component)

    @property
    def log_odds(self) -> bool:
        return self.component is not None and self.component._log_odds

    def predictor(self, f: Tensor, parameters: Mapping[str, float]) -> Tensor:
        """From f of shape (..., sites, inputs): each site's mean, or its log-odds."""
        if self.component is None:
            return f[..., 0]
        try:
            result = self.component._combine(f, self.covariates, **tensors(parameters))
        except Exception as error:
            raise ValueError(
                f"combine raised {type(error).__name__}: {error}. It gets torch tensors: f of "
                f"shape {tuple(f.shape)} and covariates of shape {tuple(self.covariates.shape)}."
            ) from error
        if not isinstance(result, Tensor) or result.shape != f.shape[:-1]:
            found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
            raise ValueError(
                f"combine returned {found} for f of shape {tuple(f.shape)}. It must return a "
                "torch tensor without the last axis; index f as f[..., 0]."
            )
        return result.to(torch.float64)

    def predict(self, f: Floats, parameters: Mapping[str, float]) -> Floats:
        """The same, from f at each distinct x."""
        if self.component is None:
            return f
        reads = torch.from_numpy(self.reads.T.ravel())
        read = torch.from_numpy(f).index_select(-1, reads).unflatten(-1, self.reads.T.shape).mT
        return array(self.predictor(read, parameters))

    def mean(self, predictor: Floats) -> Floats:
        return special.expit(predictor) if self.log_odds else predictor
