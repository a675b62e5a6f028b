"""Lets the docstrings be plain sentences, which napoleon and reStructuredText would misread."""

from typing import Any

from sphinx.application import Sphinx

COLON = "\N{MODIFIER LETTER COLON}"  # stands in for one that does not follow a type
INTERNAL = (":type:", "It may import")


def protect(app: Sphinx, what: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    """Keep "δ: the mean" from being read as a type, and |x| as a substitution."""
    for index, line in enumerate(lines):
        if index == 0 or lines[index - 1] == "Returns:":
            line = line.replace(":", COLON)
        lines[index] = line if ">>>" in line else line.replace("|", r"\|")


def restore(app: Sphinx, what: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    """Put the colons back, and drop the lines that are only for contributors."""
    lines[:] = [line.replace(COLON, ":") for line in lines if not line.strip().startswith(INTERNAL)]


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", protect, priority=400)  # napoleon's is 500
    app.connect("autodoc-process-docstring", restore, priority=600)
