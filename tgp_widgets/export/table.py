"""The curves as CSV."""

from tgp_widgets._types import Floats
from tgp_widgets.engine.result import Fit

_FORMULA_SIGNS = ("=", "+", "-", "@")


def curves_csv(fit: Fit, x: Floats) -> bytes:
    """`fit.predict(x)`, with x under its own name."""
    axis = fit._problem.rows.axis
    table = fit.predict(axis.to_user(x))
    name = f"{axis.name} (x)" if axis.name in table.columns[1:] else axis.name
    if name.lstrip().startswith(_FORMULA_SIGNS):
        name = f"'{name}"  # or a spreadsheet would calculate it
    # The byte order mark tells Excel that this is UTF-8.
    return table.rename(columns={"x": name}).to_csv(index=False).encode("utf-8-sig")
