"""Sphinx's settings for the site that `make docs` builds."""

import re

from sphinx.application import Sphinx

import dirconv_xr

project = "dirconv_xr"
release = dirconv_xr.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]

myst_heading_anchors = 3  # Links to sections are written as for plain Markdown files.
default_role = "py:obj"  # A docstring's `name` links to that name.
autodoc_typehints = "none"  # The docstrings give the types in words.
autodoc_member_order = "bysource"
napoleon_use_ivar = True
napoleon_use_rtype = False
add_module_names = False

html_theme = "furo"
html_title = project
html_theme_options = {"light_css_variables": {"code-font-size": "72%"}}  # 100 columns fit.
html_show_copyright = False


def _keep_bars(
    app: Sphinx, what: str, name: str, obj: object, options: object, lines: list
) -> None:
    """Keep |x| an absolute value, which reStructuredText would take for a substitution."""
    lines[:] = [re.sub(r"\|(\S+?)\|", r"\\|\1\\|", line) for line in lines]


def setup(app: Sphinx) -> None:
    """Register the hook above."""
    app.connect("autodoc-process-docstring", _keep_bars)
