"""Sphinx's settings for the manual's site, which `make docs` builds from the repository's root.

The pages are plain Markdown. What only a site needs, its menu and the two references, is added
here while each page is read.
"""

import re
from collections.abc import Iterator

import typer
from sphinx.application import Sphinx
from typer.core import TyperCommand, TyperGroup

import candidscan
from candidscan.cli import app as command_line

project = "CandidScan"
release = candidscan.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc"]
root_doc = "docs/index"
include_patterns = ["*.md", "docs/**.md", "models/atlas/CREDITS.md"]
exclude_patterns = [".*", "build", "dist", "runs"]
suppress_warnings = ["misc.highlighting_failure"]
myst_heading_anchors = 4
smartquotes = False
default_role = "literal"
highlight_language = "text"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "CandidScan manual"
html_extra_path = ["index.html"]
html_css_files = ["manual.css"]
html_static_path = ["manual.css"]
html_copy_source = html_show_copyright = html_show_sphinx = html_use_index = False
pygments_style, pygments_dark_style = "a11y-high-contrast-light", "a11y-high-contrast-dark"

START_PAGES = (root_doc, "docs/clinicians", "docs/admins", "docs/researchers", "CONTRIBUTING")
LISTED_PAGE = re.compile(r"^\| \[([^]]+)\]\(([^)#]+\.md)\) \|", re.MULTILINE)


def menu(start_page: str) -> str:
    """Return the menu entries under a start page: the pages that begin the rows of its tables."""
    entries = (f"{title} <{page}>" for title, page in LISTED_PAGE.findall(start_page))
    return "\n".join(["```{toctree}", ":hidden:", *entries, "```"])


def command_reference(group: TyperGroup, parent: typer.Context) -> Iterator[str]:
    """Yield a section for each command under `group`, from the texts of its `--help`."""
    for name, command in sorted(group.commands.items()):
        context = typer.Context(command, parent, info_name=name)
        if isinstance(command, TyperGroup):
            yield from command_reference(command, context)
        elif not command.hidden:
            yield _command_section(command, context)


def _command_section(command: TyperCommand, context: typer.Context) -> str:
    title = context.command_path.removeprefix("candidscan ")
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    options = [f"- `{spelling}` {_as_text(meaning)}" for spelling, meaning in records]
    return "\n".join([f"## {title}", _as_text(command.help or ""), "```", usage, "```", *options])


def _as_text(words: str) -> str:
    """Keep Markdown from reading a help text's `<` and `*` as its own."""
    return re.sub(r"(`[^`]*`)|([<*])", lambda found: found[1] or f"\\{found[2]}", words)


def python_reference() -> str:
    return """
```{eval-rst}
.. automodule:: candidscan
   :members:

.. autoclass:: candidscan.interface.evaluation.Options()
   :members:
   :undoc-members:
```"""


def complete_page(_: Sphinx, name: str, source: list[str]) -> None:
    if name in START_PAGES:
        source[0] += "\n" + menu(source[0])
    elif name == "docs/command-reference":
        root = typer.main.get_command(command_line)
        sections = command_reference(root, typer.Context(root, info_name="candidscan"))
        source[0] += "\n" + "\n\n".join(sections)
    elif name == "docs/python-reference":
        source[0] += python_reference()


def setup(app: Sphinx) -> None:
    app.connect("source-read", complete_page)
