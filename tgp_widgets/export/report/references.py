"""The works that a report may cite, and the list of those that it did."""

from typing import NamedTuple


class Work(NamedTuple):
    cited_as: str
    entry: str


DISCREPANCY = Work(
    "Nioche et al. 2023",
    "Nioche, A., Tanskanen, V., Hartmann, M. and Klami, A. (2023). Transformed Gaussian processes "
    "for characterizing a model's discrepancy. Asian Conference on Machine Learning.",
)
GAUSSIAN_PROCESSES = Work(
    "Rasmussen and Williams 2006",
    "Rasmussen, C. E. and Williams, C. K. I. (2006). Gaussian Processes for Machine Learning. "
    "MIT Press.",
)
VALIDATION = Work(
    "Graziani 2025",
    "Graziani, C. (2025). Kernel model validation: how to do it, and why you should care. "
    "DATAWorks 2025, Alexandria, VA.",
)
HOLM = Work(
    "Holm 1979",
    "Holm, S. (1979). A simple sequentially rejective multiple test procedure. Scandinavian "
    "Journal of Statistics 6(2), 65 to 70.",
)
MIXED_EFFECTS = Work(
    "Lindstrom and Bates 1990",
    "Lindstrom, M. J. and Bates, D. M. (1990). Nonlinear mixed effects models for repeated "
    "measures data. Biometrics 46(3), 673 to 687.",
)
CALIBRATION = Work(
    "Kennedy and O'Hagan 2001",
    "Kennedy, M. C. and O'Hagan, A. (2001). Bayesian calibration of computer models. Journal of "
    "the Royal Statistical Society B 63(3), 425 to 464.",
)
PARAMETERS = Work(
    "Brynjarsdóttir and O'Hagan 2014",
    "Brynjarsdóttir, J. and O'Hagan, A. (2014). Learning about physical parameters: the importance "
    "of model discrepancy. Inverse Problems 30(11), 114007.",
)
ORTHOGONAL = Work(
    "Britt and Luecke 1973",
    "Britt, H. I. and Luecke, R. H. (1973). The estimation of parameters in nonlinear, implicit "
    "models. Technometrics 15(2), 233 to 247.",
)
MEASUREMENT_ERROR = Work("Fuller 1987", "Fuller, W. A. (1987). Measurement Error Models. Wiley.")
NUTS = Work(
    "Hoffman and Gelman 2014",
    "Hoffman, M. D. and Gelman, A. (2014). The No-U-Turn sampler: adaptively setting path lengths "
    "in Hamiltonian Monte Carlo. Journal of Machine Learning Research 15, 1593 to 1623.",
)
GPYTORCH = Work(
    "Gardner et al. 2018",
    "Gardner, J. R., Pleiss, G., Bindel, D., Weinberger, K. Q. and Wilson, A. G. (2018). GPyTorch: "
    "blackbox matrix-matrix Gaussian process inference with GPU acceleration. arXiv:1809.11165.",
)


class Bibliography:
    """The works that were cited so far."""

    def __init__(self) -> None:
        self._works: set[Work] = set()

    def cite(self, *works: Work) -> str:
        """Return the citation, in brackets."""
        self._works.update(works)
        return f"({'; '.join(work.cited_as for work in works)})"

    @property
    def entries(self) -> list[str]:
        return sorted(work.entry for work in self._works)
