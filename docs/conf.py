"""The manual, which `make docs` builds.

Its source is the whole repository, so that a relative link works both here and on GitHub.
"""

import sys
from importlib.metadata import version as installed_version
from pathlib import Path

DOCS = Path(__file__).parent
sys.path[:0] = [str(DOCS / "_ext"), str(DOCS.parent)]

project = "tgp_widgets"
release = installed_version("tgp-widgets")

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
    "docstrings",
    "executed",
    "from_code",
    "linked_names",
    "mathml",
]
root_doc = "docs/index"
include_patterns = ["docs/**", "notebooks/**", "CHANGELOG.md", "CONTRIBUTING.md"]
exclude_patterns = ["docs/_*", "**/.*", ".*", "js"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # `executed` has run the code by then
nb_render_markdown_format = "myst"

smartquotes_action = "D"  # dashes only, since "rbf" in a docstring is there to be copied
default_role = "literal"
add_module_names = False
autodoc_default_options = {"members": True}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"
copybutton_exclude = ".gp, .go"

html_theme = "furo"
html_title = f"{project} {release}"
html_math_renderer = "mathml"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_extra_path = ["_root"]
html_copy_source = False
html_show_copyright = False
