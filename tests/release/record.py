"""Writes what the tests compare with. It is run once, in a checkout of the release.

python -m tests.release.record
"""

import contextlib
import inspect
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

import tgp_widgets as tgp
from tests.release.explorers import OPENED, edit
from tests.release.programs import PROGRAMS, TRAITS, members, of_explorer

HERE = Path(__file__).parent.resolve()
RECORD = HERE / "55ab5d8.json"


def plain(value):
    if isinstance(value, pd.DataFrame | Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, pd.Series | np.ndarray | list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, float):
        return float(f"{value:.8g}") if np.isfinite(value) else str(value)
    if isinstance(value, pd.Timestamp):
        return value.round("s").isoformat()
    return "an object" if callable(value) or isinstance(value, tgp.Curve) else value


def state(explorer):
    return plain(members(explorer, TRAITS) | of_explorer(explorer))


def signatures():
    """By callable: the arguments that it takes by position, and those that it takes by name."""
    found = {name: getattr(tgp, name) for name in tgp.__all__}
    for module in ("datasets", "likelihoods"):
        found |= {f"{module}.{n}": getattr(found[module], n) for n in found[module].__all__}
    for owner, value in list(found.items()):
        if inspect.isclass(value):
            found |= {f"{owner}.{n}": m for n, m in vars(value).items() if not n.startswith("_")}
    # Users are handed these, and do not build them.
    for name in ("Calibration", "Cohort", "CohortExplorer", "Explorer", "Fit"):
        del found[name]
    return {
        name: {
            kind: [p.name for p in inspect.signature(value).parameters.values() if p.kind in kinds]
            for kind, kinds in {"position": (0, 1), "name": (1, 3)}.items()
        }
        for name, value in found.items()
        if callable(value)
    }


def main():
    record = {"signatures": signatures(), "programs": {}, "saved": {}}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, run in PROGRAMS.items():
            record["programs"][name] = plain(run())
    for name, opened in OPENED.items():
        edit(name, explorer := opened())
        explorer.save(HERE / "saved" / f"{name}_v1.json")
        record["saved"][name] = state(explorer)
        explorer.close()
    parts = [
        f'"{part}": {{\n' + ",\n".join(f'"{n}": {json.dumps(v)}' for n, v in each.items()) + "\n}"
        for part, each in record.items()
    ]
    RECORD.write_text("{" + ",\n".join(parts) + "}\n")


if __name__ == "__main__":
    main()
