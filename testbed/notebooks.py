"""Runs a notebook, or the code of a page of the manual, and records what each cell shows.

The tests check the names that a run leaves, and the manual shows its outputs. So that one run can
serve both, it happens in this process, and its outputs are kept until the code or the package
changes.
"""

import ast
import base64
import contextlib
import functools
import hashlib
import io
import json
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import ipywidgets
import matplotlib
import matplotlib.pyplot as plt
import nbformat
from IPython.core.formatters import DisplayFormatter
from matplotlib.figure import Figure
from nbformat import NotebookNode, v4

import tgp_widgets as tgp

ROOT = Path(__file__).parents[1]
KEPT = ROOT / "docs/_build/executed"
PICTURES = ROOT / "docs/pictures"
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)\n```$", re.DOTALL | re.MULTILINE)
VIEWS = tgp.Explorer | tgp.CohortExplorer | tgp.DesignExplorer
STILL = "*A still picture of a live widget.* `tgp-widgets tutorials` *opens the real ones.*"


def from_markdown(text: str) -> NotebookNode:
    """Return a page as a notebook, with a code cell for each block of Python."""
    parts = PYTHON_BLOCK.split(text)
    cells = [
        v4.new_code_cell(part) if index % 2 else v4.new_markdown_cell(part)
        for index, part in enumerate(parts)
        if part.strip()
    ]
    return v4.new_notebook(cells=cells, metadata={"language_info": {"name": "python"}})


def read(path: Path) -> NotebookNode:
    """Return the notebook, or the page of Markdown, that is in this file."""
    text = path.read_text("utf-8")
    return from_markdown(text) if path.suffix == ".md" else nbformat.reads(text, 4)


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@contextlib.contextmanager
def running(notebook: NotebookNode) -> Iterator[dict[str, Any]]:
    """Run every cell, fill in its outputs, and yield the names. Then close the widgets.

    Files are written to the working folder. The outputs are kept only if that was empty, as a new
    reader's is.
    """
    is_fresh = not any(Path().iterdir())
    matplotlib.use("agg")
    module = ModuleType("__main__")
    names, values = vars(module), []
    try:
        with _as_main(module), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
            for count, cell in enumerate(code_cells(notebook), 1):
                with contextlib.redirect_stdout(io.StringIO()) as printed:
                    values.append(_value_of(cell.source, names))
                cell.execution_count = count
                cell.outputs = _outputs(printed.getvalue(), values[-1], names, cell.metadata)
        if is_fresh:
            _keep(notebook)
        yield names
    finally:
        for value in [*names.values(), *values]:
            if isinstance(value, VIEWS):
                value.close()
        plt.close("all")


def restore(notebook: NotebookNode, *, of_any_version: bool = False) -> bool:
    """Fill in the outputs of an earlier run of the same code, and return whether there was one."""
    if not _file_of(notebook).exists():
        return False
    kept = json.loads(_file_of(notebook).read_text("utf-8"))
    if kept["package"] != _package_digest() and not of_any_version:
        return False
    for cell, outputs in zip(code_cells(notebook), kept["outputs"], strict=True):
        cell.outputs = nbformat.from_dict(outputs)
    return True


def _keep(notebook: NotebookNode) -> None:
    outputs = [cell.outputs for cell in code_cells(notebook)]
    KEPT.mkdir(parents=True, exist_ok=True)
    text = json.dumps({"package": _package_digest(), "outputs": outputs})
    _file_of(notebook).write_text(text, "utf-8")


def _file_of(notebook: NotebookNode) -> Path:
    code = json.dumps([cell.source for cell in code_cells(notebook)])
    return KEPT / f"{hashlib.sha256(code.encode()).hexdigest()[:20]}.json"


@functools.cache
def _package_digest() -> str:
    sources = sorted(Path(tgp.__file__).parent.rglob("*.py"))
    files = [*sources, *sorted(PICTURES.glob("*.png")), Path(__file__)]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@contextlib.contextmanager
def _as_main(module: ModuleType) -> Iterator[None]:
    """Let `to_code` find the cells' variables in `__main__`, as it does in Jupyter."""
    real = sys.modules["__main__"]
    sys.modules["__main__"] = module
    try:
        yield
    finally:
        sys.modules["__main__"] = real


def _value_of(source: str, names: dict[str, Any]) -> Any:
    """Run a cell, and return the value of its last line if that is an expression."""
    tree = ast.parse(source)
    last = tree.body[-1]
    if not isinstance(last, ast.Expr):
        exec(compile(tree, "<cell>", "exec"), names)
        return None
    tree.body.pop()
    exec(compile(tree, "<cell>", "exec"), names)
    return eval(compile(ast.Expression(last.value), "<cell>", "eval"), names)


def _outputs(
    printed: str, value: Any, names: dict[str, Any], metadata: NotebookNode
) -> list[NotebookNode]:
    outputs = [v4.new_output("stream", name="stdout", text=printed)] if printed else []
    bundles = [_picture(plt.figure(number)) for number in plt.get_fignums()]
    plt.close("all")
    if isinstance(value, ipywidgets.Widget):
        bundles += [_still(value, names, metadata), {"text/markdown": STILL}]
    elif isinstance(value, Figure):
        bundles.append(_picture(value))
    elif value is not None:
        bundles.append(DisplayFormatter().format(value)[0])
    return outputs + [v4.new_output("display_data", data=bundle) for bundle in bundles]


def _picture(figure: Figure) -> dict[str, str]:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100)
    return {"image/png": base64.b64encode(file.getvalue()).decode()}


def _still(
    widget: ipywidgets.Widget, names: dict[str, Any], metadata: NotebookNode
) -> dict[str, str]:
    """Return a picture of a widget: its own, the plot of what it views, or else a screenshot."""

    def latest(kind: type) -> Any:
        return next(value for value in reversed(names.values()) if isinstance(value, kind))

    if "screenshot" in metadata:
        file = PICTURES / metadata.screenshot
        return {"image/png": base64.b64encode(file.read_bytes()).decode()}
    if isinstance(widget, tgp.CohortExplorer):
        return _picture(latest(tgp.Cohort).plot())
    if isinstance(widget, tgp.DesignExplorer):
        return _picture(latest(tgp.TargetedDesign).plot())
    if not isinstance(widget, tgp.Explorer):
        raise TypeError("Name a picture of this widget as `screenshot` in the cell's metadata.")
    widget.wait()
    return {"image/png": widget._repr_mimebundle_()[0]["image/png"]}
