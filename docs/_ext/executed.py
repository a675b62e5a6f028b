"""Hands myst-nb each notebook and page with its code run, by `testbed.notebooks`.

Every block of Python in a page is a cell, so a page reads the same on GitHub, less its outputs.
"""

import contextlib
import io
import tempfile

import nbformat
from nbformat import NotebookNode
from sphinx.application import Sphinx
from sphinx.config import ENUM, Config

from testbed import notebooks


def read(text: str, *, is_markdown: bool, run_code: str) -> NotebookNode:
    """Return the notebook in this text, with the outputs of a kept run or of a new one."""
    notebook = notebooks.from_markdown(text) if is_markdown else nbformat.reads(text, 4)
    if not notebooks.code_cells(notebook) or notebook.metadata.get("needs_network"):
        return notebook
    if notebooks.restore(notebook, of_any_version=run_code != "stale") or run_code == "none":
        return notebook
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stderr(io.StringIO()),  # progress bars
        notebooks.running(notebook),
    ):
        return notebook


def add_readers(app: Sphinx, config: Config) -> None:
    config.nb_custom_formats = {
        suffix: (f"{__name__}.read", {"is_markdown": suffix == ".md", "run_code": config.run_code})
        for suffix in (".md", ".ipynb")
    }


def setup(app: Sphinx) -> None:
    # "stale" runs whatever has changed, or ran on another version of the package. For a quick
    # look, "edited" runs only code that has changed, and "none" nothing.
    app.add_config_value("run_code", "stale", "env", ENUM("stale", "edited", "none"))
    app.connect("config-inited", add_readers, priority=100)  # before myst-nb reads its settings
