"""The quantities that a row may have besides x and y."""

from dataclasses import dataclass

NOISE_SD = "noise_sd"  # error bars for each row, and also the hyperparameter that replaces them
CENSORED = "censored"  # below zero where the truth is below y, and above zero where it is above
X_SD = "x_sd"  # errors in x. With several inputs each has its own, such as "x_sd[load]"
WIDENING = "widening"  # no argument: the factor by which a row's error in x raises its noise


@dataclass(frozen=True)
class Quantity:
    """A per-row quantity, whose name is an argument of `fit` and of whatever takes more rows."""

    noun: str
    is_size: bool = False  # y has mean size·f
    is_whole: bool = False
    is_spread_of_y: bool = False  # so it is a difference, in the unit of y
    is_flag: bool = False  # zero unless given, whatever the likelihood; the others are positive


PER_ROW = {
    NOISE_SD: Quantity("error bars", is_spread_of_y=True),
    X_SD: Quantity("errors in x"),
    "trials": Quantity("trials", is_size=True, is_whole=True),
    "exposure": Quantity("exposure", is_size=True),
    CENSORED: Quantity("censoring", is_flag=True),
}
FLAGS = tuple(name for name, quantity in PER_ROW.items() if quantity.is_flag)
SIZES = tuple(name for name, quantity in PER_ROW.items() if quantity.is_size)
SPREADS = tuple(name for name, quantity in PER_ROW.items() if quantity.is_spread_of_y)


def is_x_error(key: str) -> bool:
    """Return whether this names the errors of one input."""
    return key.partition("[")[0] == X_SD


def quantity_of(key: str) -> Quantity:
    return PER_ROW[X_SD if is_x_error(key) else key]
