"""Sphinx's settings. `python3 start.py manual` builds the manual."""

import sys
from pathlib import Path

import loopscope

sys.path.insert(0, str(Path(__file__).with_name("generators")))

project, release = "Loopscope", loopscope.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "api_reference", "operator_lists", "search_ranking", "step_gallery"]
exclude_patterns = ["_build"]
default_role = "code"
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"
html_theme, html_title, html_show_copyright = "furo", "Loopscope", False
