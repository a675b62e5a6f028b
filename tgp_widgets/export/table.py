"""The curves as CSV."""

from tgp_widgets._types import Floats
from tgp_widgets.engine.result import Fit
from tgp_widgets.engine.solution import Solution

_FORMULA_SIGNS = ("=", "+", "-", "@")


def _harmless(name: str) -> str:
    """A spreadsheet would calculate a heading that starts like a formula."""
    return f"'{name}" if name.lstrip().startswith(_FORMULA_SIGNS) else name


def curves_csv(solution: Solution, x: Floats) -> bytes:
    """`Fit.predict(x)`, with each input under its own name."""
    axis = solution.problem.rows.axis
    table = Fit(solution).predict(axis.to_user(x))
    if not axis.inputs:
        name = f"{axis.name} (x)" if axis.name in table.columns[1:] else axis.name
        table = table.rename(columns={"x": name})
    # The byte order mark tells Excel that this is UTF-8.
    return table.rename(columns=_harmless).to_csv(index=False).encode("utf-8-sig")
