"""Takes limits and lists from the package, so that the manual cannot disagree with it.

The role {value}`data.reading.MAX_ROWS` gives a constant, and the directive `{from-code} NAME` one
of `TEXTS`.
"""

import importlib
import inspect
import re
from collections.abc import Iterable, Sequence

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective, SphinxRole

from tgp_widgets import _limits, _refusals, models
from tgp_widgets.engine.model.likelihoods import LIKELIHOODS
from tgp_widgets.formulas.nodes import FUNCTIONS


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("|".join(cell.replace("|", r"\|") for cell in line) for line in lines)


def as_code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def refused_sizes() -> str:
    """Return each size that is refused, with the words of its comment."""
    section = inspect.getsource(_limits).split("# Sizes ")[1]
    rows = []
    for comment, name in re.findall(r"((?:^# .*\n)+)(\w+) = ", section, re.MULTILINE):
        what, _, why = " ".join(comment.replace("# ", "").split()).partition(". ")
        rows.append((what.rstrip("."), f"{getattr(_limits, name):,}", why))
    return table(("What", "At most", "Why"), rows)


def unpooled_likelihoods() -> str:
    names = as_code(name for name, likelihood in LIKELIHOODS.items() if not likelihood.can_pool)
    return f"Rows **cannot be pooled** if any is censored, or under these likelihoods: {names}."


def refused_pairs() -> str:
    def marked(text: str) -> str:
        return re.sub(r"\w+='\w+'|\b[a-z.]+_[a-z]+\b|\b\w+=", r"`\g<0>`", text)

    rows = [
        (marked(_refusals.FEATURES[first]), marked(_refusals.FEATURES[second]), marked(reason))
        for (first, second), reason in _refusals.REASONS.items()
    ]
    return table(("This", "Cannot go with", "Because"), rows)


def library() -> str:
    about = dict(re.findall(r"^ +(\w+): (.+)", models.__doc__, re.MULTILINE))
    return "\n\n".join(
        f"**{field}**\n\n"
        + table(
            ("`tgp.models.`", "Formula", "Is"),
            [(f"`{name}`", f"`{getattr(models, name).formula}`", about[name]) for name in names],
        )
        for field, names in models.FIELDS.items()
    )


def functions() -> str:
    return f"The functions are {as_code(FUNCTIONS)}."


TEXTS = {
    text.__name__: text
    for text in (refused_sizes, unpooled_likelihoods, refused_pairs, library, functions)
}


class FromCode(SphinxDirective):
    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        return self.parse_text_to_nodes(TEXTS[self.arguments[0]]())


class Value(SphinxRole):
    """A constant of the package. One whose name ends in BYTES is given in megabytes."""

    def run(self) -> tuple[list[nodes.Node], list[nodes.system_message]]:
        module, name = self.text.rsplit(".", 1)
        value = getattr(importlib.import_module(f"tgp_widgets.{module}"), name)
        text = f"{value / 1e6:,.0f} MB" if name.endswith("BYTES") else f"{value:,}"
        return [nodes.Text(text)], []


def setup(app: Sphinx) -> None:
    app.add_directive("from-code", FromCode)
    app.add_role("value", Value())
