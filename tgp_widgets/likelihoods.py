"""Likelihoods with a parameter of their own. Pass one as `likelihood=` to pin it."""

from dataclasses import dataclass

from tgp_widgets.engine.parameters import read_pin

__all__ = ["Gamma", "StudentT"]


@dataclass(frozen=True)
class StudentT:
    """Noise with heavy tails. `dof` must exceed 2, so that `noise_sd` exists; None estimates it."""

    dof: float | None = None

    def __post_init__(self) -> None:
        if self.dof is not None and read_pin("dof", self.dof) <= 2:
            raise ValueError(
                f"dof must be above 2, not {self.dof!r}: with fewer, the noise has no standard "
                "deviation. For very heavy tails, use 2.1."
            )


@dataclass(frozen=True)
class Gamma:
    """Positive observations with a standard deviation of f / √shape; None estimates `shape`."""

    shape: float | None = None

    def __post_init__(self) -> None:
        if self.shape is not None:
            read_pin("shape", self.shape)
