"""`Curve` against NIST's certified results."""

import re

import numpy as np
import pytest

import tgp_widgets as tgp
from tests.support import external

NAMES = [
    "Bennett5",
    "BoxBOD",
    "Chwirut1",
    "Chwirut2",
    "DanWood",
    "ENSO",
    "Eckerle4",
    "Hahn1",
    "Kirby2",
    "Misra1a",
    "Misra1b",
    "Misra1c",
    "Misra1d",
    "Rat42",
    "Rat43",
    "Roszman1",
    "Thurber",
]


def read(name):
    lines = external(f"nist/{name}.dat").read_text().splitlines()
    header = "\n".join(lines[:60])
    formula = re.search(r"^\s*y\s*=(.*?)\+\s*e\s*$", header, re.DOTALL | re.MULTILINE)[1]
    formula = " ".join(formula.replace("[", "(").replace("]", ")").split())
    rows = np.array(
        [row.split() for row in re.findall(r"^\s*b\d+\s*=(.*)$", header, re.MULTILINE)], float
    )
    squares = float(re.search(r"Residual Sum of Squares:\s*(\S+)", header)[1])

    def function(x, *b):
        names = {f"b{index}": value for index, value in enumerate(b, 1)}
        return eval(formula, vars(np) | names | {"x": x})

    return function, rows, squares, np.loadtxt(lines[60:])


@pytest.mark.parametrize("name", NAMES)
def test_certified_sum_of_squares_from_the_second_start(name):
    function, parameters, squares, data = read(name)
    y, x = data.T
    fitted = tgp.Curve(function, parameters[:, 1]).fit(x=x, y=y)
    assert np.sum((y - fitted(x)) ** 2) == pytest.approx(squares, rel=1e-6, abs=0)
    np.testing.assert_allclose(list(fitted.standard_errors.values()), parameters[:, 3], rtol=1e-3)
