"""Lets the docstrings be plain sentences, which napoleon and reStructuredText would misread."""

from typing import Any

from sphinx.application import Sphinx

COLON = "\N{MODIFIER LETTER COLON}"  # stands in for one that does not follow a type


def protect(app: Sphinx, what: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    """Keep "δ: the mean" from being read as a type, and |x| as a substitution."""
    for index, line in enumerate(lines):
        if index == 0 or lines[index - 1] == "Returns:":
            line = line.replace(":", COLON)
        lines[index] = line if ">>>" in line else line.replace("|", r"\|")


def restore(app: Sphinx, what: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    lines[:] = [line.replace(COLON, ":") for line in lines]


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", protect, priority=400)  # napoleon's is 500
    app.connect("autodoc-process-docstring", restore, priority=600)
