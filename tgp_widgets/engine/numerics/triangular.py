"""Solves with a Cholesky factor."""

import torch
from torch import Tensor


def solve_lower(cholesky: Tensor, right: Tensor) -> Tensor:
    solution: Tensor = torch.linalg.solve_triangular(cholesky, right, upper=False)
    return solution


def solve_transposed(cholesky: Tensor, right: Tensor) -> Tensor:
    solution: Tensor = torch.linalg.solve_triangular(cholesky.mT, right, upper=True)
    return solution
