"""Sphinx's settings. The site's source is the whole repository, so that its links work in both."""

import importlib
import logging
import re
from typing import Any

# ArviZ and PyTensor would comment on being imported.
logging.disable(logging.INFO)

project = html_title = "bayes_models"
root_doc = "docs/index"
include_patterns = [
    "README.md",
    "CHANGELOG.md",
    "docs/*.md",
    "docs/api/*",
    "notebooks/README.md",
    "notebooks/*.ipynb",
]
exclude_patterns = [".*", "build"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx-mathjax-offline"]

myst_enable_extensions = ["dollarmath", "deflist"]
myst_heading_anchors = 3
# `make notebooks` runs them.
nb_execution_mode = "off"

default_role = "code"
# scikit-learn adds these methods, and documents them itself.
autodoc_default_options = {
    "exclude-members": ", ".join(
        f"set_{name}_request" for name in ("fit", "predict", "predict_proba", "score")
    )
}
autodoc_typehints = "none"
autodoc_member_order = "alphabetical"
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_show_copyright = html_copy_source = False
html_static_path = ["site/style.css"]
html_css_files = ["style.css"]
html_extra_path = ["site/index.html"]

PUBLIC = [
    f"bayes_models{name}" for name in ("", ".exact", ".plots", ".datasets", ".targets", ".testing")
]


def keep_formulas_as_typed(
    app: Any, what: str, name: str, obj: Any, options: Any, lines: list
) -> None:
    """An indented formula becomes a literal block."""
    text = re.sub(r"(?<!:)\n\n(?=    \S)", "\n\n::\n\n", "\n".join(lines), count=1)
    # reStructuredText needs an escaped space between a name and its plural s.
    lines[:] = re.sub(r"(?<=\w)`s\b", r"`\\ s", text).split("\n")


def require_every_public_name(app: Any, env: Any) -> None:
    documented = env.domains["py"].objects
    names = [
        f"{module}.{name}" for module in PUBLIC for name in importlib.import_module(module).__all__
    ]
    if missing := [name for name in names if name not in documented]:
        raise LookupError(f"The API reference lacks {missing}.")


def setup(app: Any) -> None:
    app.connect("autodoc-process-docstring", keep_formulas_as_typed, priority=400)
    app.connect("env-check-consistency", require_every_public_name)
