"""The explorer's settings as a page offers them: their table, their help, and their menus.

The traits, `controls()` and the saved file all follow the table. What a menu offers or rules out
depends on the rows.
"""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from tgp_widgets._refusals import FEATURES, refusal
from tgp_widgets._text import suggestion
from tgp_widgets._types import Floats
from tgp_widgets.calibration.whitening import BASES
from tgp_widgets.data.axis import Axis
from tgp_widgets.data.censoring import read_flags
from tgp_widgets.data.headers import FlagPhrase, is_yes_or_no
from tgp_widgets.data.observations import Observations
from tgp_widgets.data.per_row import NOISE_SD
from tgp_widgets.engine.arguments.likelihood_choice import read_likelihood, respects
from tgp_widgets.engine.arguments.reader import column_names
from tgp_widgets.engine.arguments.record import HYPERPARAMETERS, INFERENCE
from tgp_widgets.engine.model.corrections import CORRECTIONS, outside_range
from tgp_widgets.engine.model.likelihoods import LIKELIHOODS
from tgp_widgets.engine.model.noise import read_noise_model
from tgp_widgets.engine.model.transforms import TRANSFORMS, Limits, read_transform
from tgp_widgets.engine.solution import Solution
from tgp_widgets.panels.description import input_scale
from tgp_widgets.widgets.session.rows import BY_ROW, Reading, Rows

MAX_DRAWS = 50
_MAX_SEARCHED_CELLS = 2_000_000
_MAX_OFFERED = {"groups": 30, "censored": 60}
_MAX_FLAGS = 10  # distinct values in a column of flags


@dataclass(frozen=True)
class Setting:
    """One row of the table of settings."""

    meaning: str
    # The kind of its control.
    kind: Literal["menu", "pin", "lengths", "noise", "pins", "pair", "count", "scales", "switch"]
    label: str = ""  # a pin has its slider's
    default: Any = None


# In the order in which a saved file sets them: a later one may depend on an earlier one.
SETTINGS = {
    "x_scale": Setting(
        "'linear' or 'log'; a dict by name for several inputs.", "scales", default="linear"
    ),
    "groups": Setting(
        "A column, columns or labels: the rows that deviate together.", "menu", "Groups"
    ),
    "censored": Setting("A column or flags: the rows whose y is only a limit.", "menu", "Censored"),
    "model": Setting(
        "The model: a name in the dict that `explore` got, a formula, or any other.",
        "menu",
        "Model",
    ),
    "likelihood": Setting(
        "How observations scatter around f, by name.", "menu", "Likelihood", "gaussian"
    ),
    "transform": Setting("h: 'identity', 'exp', 'sigmoid', or a `Transform`.", "menu", "Transform"),
    "kernel": Setting("A name, a sum or product of names, or a GPyTorch kernel.", "menu", "Kernel"),
    "lengthscale": Setting(
        "In the units of x; by name or 'shared' for several. None estimates it.", "lengths"
    ),
    "amplitude": Setting(
        "The prior SD of r; each transform keeps its own. None estimates it.", "pin"
    ),
    "noise_sd": Setting("In the units of y, or 'varying'. None estimates it.", "noise"),
    "inverse_temperature": Setting("β, for choices. None fits it under the model.", "pin"),
    "likelihood_params": Setting(
        "Pins of the likelihood's parameters, such as {'dof': 4}.", "pins"
    ),
    "kernel_params": Setting("Pins of the kernel's other parameters, by name.", "pins"),
    "limits": Setting("(low, high) of the sigmoid. None is (0, 1).", "pair", "Sigmoid limits"),
    "correction": Setting(
        "How E[f] is kept at M: 'exact', 'analytic', 'taylor' or 'none'.",
        "menu",
        "Correction",
        "exact",
    ),
    "hyperparameters": Setting(
        "'average' allows for not knowing them; 'optimize' does not; 'auto' does where it matters.",
        "menu",
        "Hyperparameters",
        "auto",
    ),
    "inference": Setting(
        "'auto' approximates large data; 'exact' does not; 'mcmc' samples.",
        "menu",
        "Inference",
        "auto",
    ),
    "basis": Setting(
        "Of the held-out residuals: 'symmetric', 'eigen' or 'cholesky'.",
        "menu",
        "Residual basis",
        "symmetric",
    ),
    "draws": Setting(
        f"How many curves to draw from the posterior, up to {MAX_DRAWS}.",
        "count",
        "Posterior draws",
        0,
    ),
    "group_curves": Setting(
        "Whether to draw each group's curve, with one input.", "switch", "Group curves", False
    ),
}
_KINDS_OF_PIN = ("pin", "lengths", "noise", "pins")
PINS = tuple(name for name, setting in SETTINGS.items() if setting.kind in _KINDS_OF_PIN)
# Each output has these for itself, and shares the others.
OWN = (
    "censored",
    "likelihood",
    "transform",
    "amplitude",
    "noise_sd",
    "likelihood_params",
    "kernel_params",
    "limits",
    "correction",
)
# These are traits too, but mean something only with several outputs.
OF_OUTPUTS = {
    "coupling": Setting(
        "Of several outputs' discrepancies: 'estimate', 'independent', or a correlation matrix.",
        "menu",
        default="estimate",
    ),
    "focus": Setting("Of several outputs, the one that the large panels show.", "menu"),
}
TRAITS = SETTINGS | OF_OUTPUTS


COMPOSITE_KERNELS = ("rbf + periodic", "rbf * periodic", "rbf + linear")
NOTHING = "(none)"  # in the menus of groups and censored
_NEEDS_INDEPENDENCE = "needs independent errors, and noise_cov is given"
FIXED_MENUS = {
    "correction": CORRECTIONS,
    "basis": BASES,
    "likelihood": LIKELIHOODS,
    "hyperparameters": HYPERPARAMETERS,
    "inference": INFERENCE,
}

HELP = {
    "model": "The theory under test. One with free parameters is fitted to the training rows. The "
    "menu has the models that you have tried, and a library of common curves.",
    "transform": "How the correction acts on the model. identity adds to it; exp multiplies "
    "it, so it stays positive; sigmoid keeps it between two limits.",
    "kernel": "What kind of curve the correction may be. rbf is very smooth; matern52, 32 "
    "and 12 are ever rougher; rq mixes scales; periodic repeats; linear is a tilt.",
    "likelihood": "How observations scatter around the true curve. "
    + "; ".join(f"{name} {likelihood.summary}" for name, likelihood in LIKELIHOODS.items())
    + ".",
    "correction": "Keeps the corrected curve centred on the model where there are no data. "
    "exact always does; analytic and taylor approximate it; none shows the bias.",
    "basis": "Errors at nearby points go together, so the check first untangles them. This "
    "says how. χ² is the same in each way; symmetric keeps one error for each "
    "point.",
    "hyperparameters": "The data do not fix the sliders on auto exactly. This averages over "
    "all their plausible values, instead of taking the best ones as "
    "known. Without it the bands are too narrow, most of all on small "
    "data.",
    "inference": "How the fit is computed. auto takes short cuts on large data, and says so "
    "in a note. exact never does. mcmc uses random sampling, to check the "
    "others; it is slow, and needs Pyro.",
    "varying": "Estimate a noise level that changes smoothly along x. The Training fit tab shows "
    "whether the data need it.",
    "shared": "Give all the inputs one lengthscale. That suits inputs with the same units.",
    "limits": "The lowest and the highest value that y can take on average, for the sigmoid. The "
    "model must lie between them.",
    "x_scale": "Use a logarithmic axis, and let the discrepancy vary by factors of x. That suits "
    "doses and other values that span decades. The model still gets x itself.",
    "groups": "The column of subjects, batches or runs, whose rows deviate together. The "
    "discrepancy is then what they all share.",
    "censored": "Which rows have only a limit as y. The truth is above y for a unit that outlasted "
    "its test, and below y for a value too low to detect.",
    "group_curves": "Draw each group's own curve as a thin line. Point at one for its name.",
    "group.spread": "How much groups differ in ways that the model's own parameters could "
    "describe, such as their slopes. It multiplies the first estimate, and zero leaves it out.",
    "group.offset": "How far a whole group typically lies above or below the rest. Zero leaves "
    "that out.",
    "group.amplitude": "How much a group's curve typically differs from the rest in shape. Zero "
    "makes the groups parallel.",
    "group.lengthscale": "How far along x a group's own deviation stays much the same.",
    "coupling": "Whether the outputs' discrepancies may be correlated. If so, one output's data "
    "inform the others, and fill their gaps.",
    "draws": "How many curves to show, drawn at random from those that fit the data.",
    "expression": "Any sum or product of the named kernels, such as matern32 + rbf * periodic.",
    "lengthscale": "How far along x the discrepancy stays much the same. Short allows quick "
    "wiggles; long, only slow bends.",
    "amplitude": "How large a discrepancy to expect before seeing the data. Near zero trusts the "
    "model completely.",
    NOISE_SD: "How far single observations scatter around the true curve, as a standard deviation.",
    "period": "The distance along x after which the discrepancy repeats.",
    "shape": "The detail within one period. Small allows sharp features; large gives a sine wave.",
    "alpha": "How much the rq kernel mixes lengthscales. Large makes it the same as rbf.",
}


class Choices:
    """The options of one menu: built-in names, and the user's objects under names of their own."""

    def __init__(self, built_in: Iterable[str], label: Callable[[Any], str]) -> None:
        self.options: dict[str, Any] = {name: name for name in built_in}
        self._label = label

    def name_of(self, value: Any) -> str:
        """Return the value's name in the menu, and add it to the menu if it is new."""
        if isinstance(value, str):
            self.options.setdefault(value, value)
            return value
        for name, option in self.options.items():
            if option is value:
                return name
        name = self._label(value)
        while name in self.options:
            name += "′"
        self.options[name] = value
        return name

    def copy(self) -> "Choices":
        other = Choices((), self._label)
        other.options = dict(self.options)
        return other

    def option(self, setting: str, name: Any) -> Any:
        """Return the option of this name, which comes from a file or a control."""
        if not isinstance(name, str):
            raise TypeError(f"{setting} must be a name, not {name!r}.")
        if name not in self.options:
            raise ValueError(
                f"Its {setting} is {name!r}, but this explorer has only {list(self.options)}. Give "
                f"tgp.explore the same {setting}."
            )
        return self.options[name]

    def resolve(self, argument: str, value: Any) -> Any:
        """Return the option that an assigned value names, or else the value itself."""
        if isinstance(value, str) and value not in self.options:
            raise ValueError(
                f"{argument}={value!r} is not known. {suggestion(value, self.options)}"
            )
        return self.options[value] if isinstance(value, str) else value


def by_row_menu(noun: str, columns: list[str], reading: Reading) -> Choices:
    """Return the menu of groups or censored, in which values for each row are called `noun`."""

    def label(value: Any) -> str:
        if not reading.names_columns(value):
            return noun
        return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)

    menu = Choices((), label)
    menu.options = {NOTHING: None} | {name: name for name in columns if name != NOTHING}
    return menu


def ruled_out(solution: Solution, limits: Limits | None) -> dict[str, str]:
    """Return a short reason for each named transform that the model or likelihood rules out."""
    problem = solution.problem
    values = np.append(problem.sites.model, solution.means.marginals.model)
    model = np.array([values.min(), values.max()])
    reasons = {"exp": "the model goes below zero", "sigmoid": "needs limits around the model"}
    excluded = {}
    for name in TRANSFORMS:
        transform = read_transform(name, limits)
        if problem.rows.correlation is not None and name != "identity":
            excluded[name] = _NEEDS_INDEPENDENCE
        elif not respects(transform, problem.likelihood, problem.rows):
            excluded[name] = f"could leave the range of {problem.likelihood.name} data"
        elif outside_range(transform, model).any():
            excluded[name] = reasons.get(name, "the model leaves its range")
    return excluded


def noise_can_vary(likelihood: str, rows: Observations) -> bool:
    """Return whether noise_sd may be "varying" for one output's rows under this likelihood."""
    return read_noise_model(rows, LIKELIHOODS[likelihood].has_noise).can_vary and not rows.per_row


def unsuited_inference(rows: Rows) -> dict[str, str]:
    """Return a short reason for each kind of inference that these rows rule out."""
    if rows.ties is not None and refusal([rows.ties.argument, "mcmc"]):
        return {"mcmc": f"not with {FEATURES[rows.ties.argument]}"}
    return {}


def unsuited_likelihoods(rows: Observations) -> dict[str, str]:
    """Return a short reason for each likelihood that one output's rows rule out."""
    reasons = {}
    for name in LIKELIHOODS:
        try:
            read_likelihood(name, rows)
        except ValueError:
            is_tied = rows.correlation is not None
            otherwise = "not with errors in x" if rows.has_x_errors else "not for these data"
            reasons[name] = _NEEDS_INDEPENDENCE if is_tied else otherwise
    return reasons


def log_switches(rows: Observations) -> list[dict[str, Any]]:
    """Describe a switch for each input that can have a log scale."""
    if rows.component:
        return []
    rows = rows.named
    least = rows.x.reshape(len(rows), -1).min(axis=0)
    return [
        {"input": index, "name": part.name, "is_on": part.is_log}
        for index, part in enumerate(rows.axis.parts)
        if part.is_log or (least[index] >= 0 and not (part.levels or part.is_time))
    ]


def _groupings(name: str, values: pd.Series, distinct: pd.Series) -> list[str]:
    """Return the column's name, if it could put the rows into groups."""
    is_label = values.dtype.kind != "f" or not (distinct % 1).any()
    return [name] if is_label and 2 <= len(distinct) <= len(values) / 2 else []


def _censorings(name: str, values: pd.Series, distinct: pd.Series) -> list[str]:
    """Return each way to read the column as flags.

    Yes and no say neither which rows are limits nor on which side, so each choice is spelt out.
    """
    if len(distinct) > _MAX_FLAGS or len(distinct) + values.hasnans < 2:
        return []
    if is_yes_or_no(distinct):
        marks = sorted(distinct, key=str, reverse=True)
        return [str(FlagPhrase(side, name, mark)) for mark in marks for side in (1, -1)]
    sides = np.nan_to_num(read_flags(distinct))
    return [name] if sides.any() and (not sides.all() or values.hasnans) else []


def offered_columns(reading: Reading) -> dict[str, list[str]]:
    """Return the options of the menus of groups and censored, from the table's unused columns."""
    arguments = reading.arguments
    rows = reading.rows.long
    data = arguments.data
    offered = {name: list[str]() for name in BY_ROW}
    if data is None or data.size > _MAX_SEARCHED_CELLS or len(data) != arguments.given_rows:
        return offered
    if rows.component or rows.correlation is not None or rows.has_x_errors:
        return offered
    used = set[Any]()
    for of_output in reading.by_output.values():
        names = column_names(replace(of_output, censored=None))
        used.update(rows.input_columns(names.pop("x")), names.values())
    for name, values in data.loc[:, ~data.columns.duplicated(keep=False)].items():
        if isinstance(name, str) and name not in used:
            for setting, options in zip(BY_ROW, (_groupings, _censorings), strict=True):
                with contextlib.suppress(TypeError, ValueError):  # lists, say; or not flags
                    offered[setting] += options(name, values, values.dropna().drop_duplicates())
    return {setting: options[: _MAX_OFFERED[setting]] for setting, options in offered.items()}


def _described(part: Axis, values: Floats) -> dict[str, Any]:
    """Return one input's range, typical value and scale, as js/src/protocol.ts has them."""
    ends = float(values.min()), float(values.max())
    typical = float(np.quantile(values, 0.5, method="lower"))
    scale = input_scale(part, ends)
    levels = []
    if part.levels:
        commonest = np.bincount(part.shown(values).astype(int)).argmax()
        typical = float(part.levels.codes[commonest])
        levels = list(zip(part.levels.names, part.levels.codes, strict=False))
    start = ends[0] if part.is_time else 0  # local midnights are whole days apart
    return {
        "name": part.name,
        "range": ends,
        "typical": typical,
        "whole": not part.log and not ((values - start) % 1).any(),
        "log": part.log and {"zero": scale.zero},
        "levels": levels,
        "time": {"utc_offset_days": scale.utc_offset_days} if part.is_time else None,
    }


def describe_inputs(rows: Observations) -> list[dict[str, Any]]:
    """Describe each named input for the page's menus and sliders.

    The list is empty for one input, unless the model reads other columns too.
    """
    return list(map(_described, rows.axis.named.parts, rows.x.T)) if rows.axis.inputs else []
