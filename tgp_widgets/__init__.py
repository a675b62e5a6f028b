"""Where is my model wrong, and can I trust that answer?

Start with `fit` or `explore`. The examples in this package's help take these imports as read:

    import numpy as np
    import tgp_widgets as tgp
"""

from importlib.metadata import version as _version

from tgp_widgets import datasets, likelihoods, models
from tgp_widgets.calibration.check import Calibration
from tgp_widgets.calibration.external import validate
from tgp_widgets.data.components import Component, Lotteries
from tgp_widgets.data.files.read import read
from tgp_widgets.engine.api import fit
from tgp_widgets.engine.curves.curve import Curve
from tgp_widgets.engine.curves.ode import ODE
from tgp_widgets.engine.emulator import Emulator
from tgp_widgets.engine.joint_result import JointFit
from tgp_widgets.engine.model.transforms import Transform
from tgp_widgets.engine.result import Fit
from tgp_widgets.export.plotting import register_plots as _register_plots
from tgp_widgets.export.report.sections import register_reports as _register_reports
from tgp_widgets.export.to_gpytorch.models import register_gpytorch as _register_gpytorch
from tgp_widgets.studies.cohort import Cohort, fit_groups
from tgp_widgets.studies.comparison import compare
from tgp_widgets.studies.design.targeted import TargetedDesign
from tgp_widgets.studies.improvement.edited import Edited
from tgp_widgets.studies.improvement.result import register_improvements as _register_improvements
from tgp_widgets.studies.monitor import Monitor
from tgp_widgets.studies.quantities.hooks import register_quantities as _register_quantities
from tgp_widgets.widgets.cohort import CohortExplorer
from tgp_widgets.widgets.design_view import DesignExplorer
from tgp_widgets.widgets.explorer import Explorer
from tgp_widgets.widgets.exploring import explore

__version__ = _version("tgp-widgets")
_register_plots()
_register_reports()
_register_gpytorch()
_register_improvements()
_register_quantities()

__all__ = [
    "ODE",
    "Calibration",
    "Cohort",
    "CohortExplorer",
    "Component",
    "Curve",
    "DesignExplorer",
    "Edited",
    "Emulator",
    "Explorer",
    "Fit",
    "JointFit",
    "Lotteries",
    "Monitor",
    "TargetedDesign",
    "Transform",
    "compare",
    "datasets",
    "explore",
    "fit",
    "fit_groups",
    "likelihoods",
    "models",
    "read",
    "validate",
]
