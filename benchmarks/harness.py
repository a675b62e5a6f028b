"""Print a benchmark's table, and save it for the manual with the way in which it was measured.

    with Table("coverage", ["Case", "Covered"], note=f"{runs} runs for each row.") as table:
        table.add("Counts", f"{share:.1%}")

With SAVE_RESULTS=1 in the environment, a table that is complete replaces
`benchmarks/results/NAME.md`. A page of `docs/` shows it through MyST's `include` directive.
"""

import os
import platform
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Self

import psutil

import tgp_widgets as tgp

RESULTS = Path(__file__).with_name("results")


class Table:
    """A Markdown table whose rows are printed as they are measured.

    `name` is that of the saved file. `note` goes below the table, and says in whole sentences
    what this run alone knows, such as its number of runs.
    """

    def __init__(self, name: str, columns: Sequence[str], note: str = "") -> None:
        self.name = name
        self.columns = columns
        self.note = note
        self._lines: list[str] = []

    def __enter__(self) -> Self:
        self.add(*self.columns)
        self._write("|---" * len(self.columns) + "|")
        return self

    def add(self, *cells: object) -> None:
        """Add a row, with one cell for each column."""
        if len(cells) != len(self.columns):
            raise ValueError(f"{len(cells)} cells do not fit the columns {self.columns}.")
        texts = [str(cell).replace("|", r"\|") for cell in cells]
        self._write(f"| {' | '.join(texts)} |")

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        if error_type is not None:
            return  # Half a table must not replace a whole one.
        self._write("")
        self._write(f"{self.note} {_provenance()}".strip())
        print(flush=True)
        if os.environ.get("SAVE_RESULTS") == "1":
            RESULTS.mkdir(exist_ok=True)
            (RESULTS / f"{self.name}.md").write_text("\n".join(self._lines) + "\n", "utf-8")

    def _write(self, line: str) -> None:
        self._lines.append(line)
        print(line, flush=True)


def span(values: Iterable[float], style: str) -> str:
    """Return "least to greatest" in a format such as ".0%", or one figure if they look alike."""
    ordered = sorted(values)
    least, greatest = format(ordered[0], style), format(ordered[-1], style)
    return least if least == greatest else f"{least} to {greatest}"


def _provenance() -> str:
    """Return a sentence with the command, the versions and the hardware of this run."""
    software = (
        f"tgp_widgets {tgp.__version__}, Python {platform.python_version()}, "
        f"torch {version('torch')}"
    )
    return f"Measured by `{_command()}` on {date.today()} ({software}; {_hardware()})."


def _command() -> str:
    """Return the command of this run. A path is particular to one machine, so it is not kept."""
    module = sys.modules["__main__"].__spec__
    program = ["-m", module.name] if module else [Path(sys.argv[0]).name]
    arguments = ["PATH" if Path(word).is_absolute() else word for word in sys.argv[1:]]
    command = shlex.join(["python", *program, *arguments])
    threads = os.environ.get("OMP_NUM_THREADS")
    return f"OMP_NUM_THREADS={threads} {command}" if threads else command


def _hardware() -> str:
    """Return the processor, its cores, the memory and the operating system."""
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    processor = model[1] if model else platform.machine()
    gibibytes = psutil.virtual_memory().total / 2**30
    return f"{processor}, {os.cpu_count()} cores, {gibibytes:.0f} GiB, {platform.system()}"
