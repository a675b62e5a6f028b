"""What the explorer asks of its background thread, and what comes back."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

from tgp_widgets._text import number
from tgp_widgets.calibration.check import Calibration
from tgp_widgets.engine.arguments import Arguments
from tgp_widgets.engine.curve import Curve
from tgp_widgets.engine.pairing import likelihood_name
from tgp_widgets.engine.pins import TOP_LEVEL
from tgp_widgets.engine.result import Fit
from tgp_widgets.engine.transforms import Limits
from tgp_widgets.panels.description import Layer, Panel
from tgp_widgets.panels.inputs import InputView
from tgp_widgets.panels.readout import Reading
from tgp_widgets.widgets.held_out import HeldOut

_SHORTFALL_NATS = 3.0
_OF_THE_FIT = (*TOP_LEVEL, "kernel_params", "likelihood", "hyperparameters", "inference")

# By the name of a panel: the layers of the user's rows, and those of the added points.
Points = Mapping[str, tuple[list[Layer], list[Layer]]]


@dataclass(frozen=True, eq=False)
class Request:
    arguments: Arguments  # for all the user's rows
    held_out: HeldOut
    extent: tuple[float, float]
    limits: Limits | None  # even while another transform is chosen
    basis: str
    draws: int
    dragging: bool
    view: InputView | None  # with several inputs; None leaves the choice to the first result
    zoom: tuple[float, float] | None
    tab: str
    overlay: Fit | None
    model_name: str  # in the menu
    problem_names: tuple[str, ...]  # of a component's sites
    fit_caveats: tuple[str, ...]  # what only the explorer knows of how the result came about
    check_caveats: tuple[str, ...]

    @cached_property
    def likelihood(self) -> str:
        return likelihood_name(self.arguments.likelihood, self.held_out.rows)

    @cached_property
    def common(self) -> Hashable:
        """All that shapes a problem, but for its model, transform and kernel."""
        a = self.arguments
        shared = bool(self.held_out.rows.axis.inputs) and a.shares_lengthscale
        methods = (a.correction, a.inference == "exact", a.noise_varies, shared)
        return self.likelihood, methods, self.held_out.split.key

    @cached_property
    def family(self) -> Hashable:
        """Equal for requests that differ only in sliders and in what is shown."""
        a = self.arguments
        choices = (c if isinstance(c, str) else id(c) for c in (a.model, a.transform, a.kernel))
        return *choices, a.limits, self.common

    @cached_property
    def structure(self) -> Hashable:
        """Equal within a family if the model's own parameters come out the same too."""
        a = self.arguments
        is_robust = self.likelihood == "student_t"
        noise = a.noise_sd if is_robust and "noise_sd" not in a.per_row else None
        refitted = (a.likelihood, noise) if isinstance(a.model, Curve) else None
        return self.family, a.inverse_temperature, refitted

    def has_same_fit(self, other: "Request") -> bool:
        """Whether the two differ only in what is shown or checked."""
        mine, theirs = self.arguments, other.arguments
        names = [name for name in _OF_THE_FIT if name not in mine.per_row]
        is_alike = all(getattr(mine, name) == getattr(theirs, name) for name in names)
        return is_alike and self.structure == other.structure


@dataclass(frozen=True, eq=False)
class Tab:
    """What the open tab shows."""

    panels: tuple[Panel, ...] = ()
    readings: tuple[Reading, ...] = ()
    sentence: str = ""


@dataclass(frozen=True, eq=False)
class Outcome:
    request: Request
    fit: Fit
    calibration: Calibration | None
    is_thinned: bool  # the check took only a few of the held-out points
    curves: tuple[Panel, ...]
    overlay: tuple[Panel, ...]  # those of an earlier result
    points: Points  # with several inputs
    ruled_out: Mapping[str, str]
    shortfall: float  # nats below the best evidence, as far as that is known
    tab: Tab

    @property
    def is_preview(self) -> bool:
        return self.fit._is_preview or self.is_thinned

    @property
    def shortfall_warning(self) -> str:
        return (self.shortfall > _SHORTFALL_NATS) * (
            f"The pinned values lie {number(self.shortfall, 2)} nats below the best evidence, so "
            "the data speak against this δ and its band, whatever χ² says. Switch on auto to see "
            "the best."
        )

    @cached_property
    def noted_fit(self) -> Fit:
        """With all that the screen says of it."""
        said = (*self.request.fit_caveats, *filter(None, [self.shortfall_warning]))
        return self.fit._with_notes(said)
