"""Small data sets to try things on. Each call returns a new DataFrame.

It may import: nothing.
"""

from importlib import resources

import numpy as np
import pandas as pd

from tgp_widgets.datasets._choices import choices
from tgp_widgets.datasets._cpc18 import cpc18

__all__ = [
    "choices",
    "co2",
    "coal",
    "cpc18",
    "dnase",
    "growth",
    "lynx_hare",
    "menarche",
    "motors",
    "orange_trees",
    "pearson_york",
    "pinene",
    "puromycin",
    "rough_function",
]


def _read(name: str) -> pd.DataFrame:
    with resources.files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)


def growth() -> pd.DataFrame:
    """Simulated `height` (cm) of 100 children at each of six values of `age` (years).

    The design is that of Nioche, Tanskanen, Hartmann and Klami, from Finnish growth charts.

    Returns:
        A new table of 600 rows.

    Example:
        >>> tgp.datasets.growth().shape
        (600, 2)
    """
    ages = [0, 5, 10, 12, 15, 20]
    means = [50, 112, 141, 152, 172, 180]
    sds = [2, 4, 7, 7, 8, 6]
    heights = np.random.RandomState(123).normal(np.repeat(means, 100), np.repeat(sds, 100))
    return pd.DataFrame({"age": np.repeat(ages, 100), "height": heights})


def rough_function() -> pd.DataFrame:
    """A Matérn 3/2 draw (lengthscale 0.15, amplitude 1) with noise of SD 0.05, after Graziani.

    Columns `x`, `y` and `role`: 40 "train", 80 "held_out" and 80 "extrapolation" rows. The draw
    was picked because the RBF kernel fails on it while Matérn 5/2 passes.

    Returns:
        A new table of 200 rows.

    Example:
        >>> tgp.datasets.rough_function().shape
        (200, 3)
    """
    return _read("rough_function")


def puromycin() -> pd.DataFrame:
    """An enzyme's reaction `rate` by substrate `conc`; `state` is "treated" or "untreated".

    Treloar 1974, in Bates and Watts 1988.

    Returns:
        A new table of 23 rows.

    Example:
        >>> tgp.datasets.puromycin().shape
        (23, 3)
    """
    return _read("puromycin")


def co2() -> pd.DataFrame:
    """Weekly `co2` (ppm) at Mauna Loa by `date`, 1958 to 2001; 59 values are missing.

    Keeling and Whorf 2004; public domain.

    Returns:
        A new table of 2,284 rows.

    Example:
        >>> tgp.datasets.co2().shape
        (2284, 2)
    """
    table = _read("co2")
    return table.assign(date=pd.to_datetime(table["date"].astype(str), format="%Y%m%d"))


def menarche() -> pd.DataFrame:
    """Of `Total` Warsaw girls at each mean `Age`, the number who had reached `Menarche`.

    Milicer and Szczotka 1966.

    Returns:
        A new table of 25 rows.

    Example:
        >>> tgp.datasets.menarche().shape
        (25, 3)
    """
    return _read("menarche")


def coal() -> pd.DataFrame:
    """The `count` of British coal-mine disasters in each `year`, 1851 to 1962. Jarrett 1979.

    Returns:
        A new table of 112 rows.

    Example:
        >>> tgp.datasets.coal().shape
        (112, 2)
    """
    return _read("coal_yearly")


def orange_trees() -> pd.DataFrame:
    """The trunk `circumference` (mm) of each `Tree`, of five, at seven values of `age` (days).

    Draper and Smith 1998.

    Returns:
        A new table of 35 rows.

    Example:
        >>> tgp.datasets.orange_trees().shape
        (35, 3)
    """
    return _read("orange_trees")


def pearson_york() -> pd.DataFrame:
    """Ten points near a line, with errors in both coordinates: `x`, `y`, `x_sd` and `y_sd`.

    Pearson 1901, with the weights of York 1966.

    Returns:
        A new table of 10 rows.

    Example:
        >>> tgp.datasets.pearson_york().shape
        (10, 4)
    """
    table = _read("pearson_york")
    return table[["x", "y"]].assign(x_sd=table["weight_x"] ** -0.5, y_sd=table["weight_y"] ** -0.5)


def dnase() -> pd.DataFrame:
    """An assay's optical `density` at eight values of `conc` (ng/ml), twice in each `Run`, of 11.

    Davidian and Giltinan 1995.

    Returns:
        A new table of 176 rows.

    Example:
        >>> tgp.datasets.dnase().shape
        (176, 3)
    """
    return _read("dnase")


def motors() -> pd.DataFrame:
    """The `time` (hours) to failure of motor insulation at four values of `temp` (°C).

    Where `failed` is 0, in 23 rows, the motor was still running at that time. Nelson and Hahn, in
    Kalbfleisch and Prentice 1980.

    Returns:
        A new table of 40 rows.

    Example:
        >>> tgp.datasets.motors().shape
        (40, 3)
    """
    return _read("motors")


def lynx_hare() -> pd.DataFrame:
    """Thousands of `hare` and `lynx` pelts in each `year` from 1900 to 1920.

    The Hudson's Bay Company, in Hewitt 1921.

    Returns:
        A new table of 21 rows.

    Example:
        >>> tgp.datasets.lynx_hare().shape
        (21, 3)
    """
    return _read("lynx_hare")


def pinene() -> pd.DataFrame:
    """Five species, in percent, after eight spans of `minutes` of α-pinene's isomerisation.

    They are `pinene`, `dipentene`, `alloocimene`, `pyronene` and `dimer`. Fuguitt and Hawkins 1947,
    in Box, Hunter, MacGregor and Erjavec 1973.

    Returns:
        A new table of 8 rows.

    Example:
        >>> tgp.datasets.pinene().shape
        (8, 6)
    """
    return _read("pinene")
