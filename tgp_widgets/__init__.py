"""Where is my model wrong, and can I trust that answer?"""

from tgp_widgets import datasets, models
from tgp_widgets.calibration.check import Calibration
from tgp_widgets.calibration.external import validate
from tgp_widgets.engine.curve import Curve
from tgp_widgets.engine.fitting import fit
from tgp_widgets.engine.result import Fit
from tgp_widgets.engine.transforms import Transform
from tgp_widgets.widgets.explorer import Explorer
from tgp_widgets.widgets.exploring import explore

__all__ = [
    "Calibration",
    "Curve",
    "Explorer",
    "Fit",
    "Transform",
    "datasets",
    "explore",
    "fit",
    "models",
    "validate",
]
