"""Links inline code such as `tgp.fit` or `fit.predict(x)` to its entry in the reference.

A name that has no entry is a warning, so a page cannot go on naming what is gone.
"""

import re

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.util.nodes import make_refnode

import tgp_widgets as tgp

CLASSES = [name for name in tgp.__all__ if name[0].isupper()]
# What the pages call an object of each class.
OWNERS = {
    "tgp": [""],
    "fit": ["Fit.", "JointFit."],
    "check": ["Calibration.", "calibration.check.JointCalibration."],
    "calibration": ["Calibration."],
    "explorer": ["Explorer."],
    "curve": ["Curve."],
    "emulator": ["Emulator.", "Curve."],
    "cohort": ["Cohort."],
    "monitor": ["Monitor."],
    "design": ["TargetedDesign."],
} | {name: [f"{name}."] for name in CLASSES}
FILE_TYPES = ("py", "png", "json")  # as in `fit.py`


def link_names(app: Sphinx, page: nodes.document, name_of_page: str) -> None:
    entries = app.env.domains.python_domain.objects
    for code in list(page.findall(nodes.literal)):
        text = code.astext()
        found = re.match(r"(\w+)\.([a-zA-Z]\w*)", f"tgp.{text}" if text in CLASSES else text)
        if not found or found[1] not in OWNERS or found[2] in FILE_TYPES:
            continue
        names = [f"tgp_widgets.{owner}{found[2]}" for owner in OWNERS[found[1]]]
        entry = next((entries[name] for name in names if name in entries), None)
        if entry is None:
            message = f"{found[0]} is not in the reference"
            logging.getLogger(__name__).warning(message, location=name_of_page)
        elif not isinstance(code.parent, nodes.reference | nodes.title):
            target = (name_of_page, entry.docname, entry.node_id)
            code.replace_self(make_refnode(app.builder, *target, code.deepcopy()))


def setup(app: Sphinx) -> None:
    app.connect("doctree-resolved", link_names)
