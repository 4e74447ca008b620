"""Putting text on a page safely: escaped inside Markdown, or through templates that escape it."""

import re
import string
from pathlib import Path

import streamlit as st
from jinja2 import Environment, FileSystemLoader, StrictUndefined

PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parents[1] / "assets" / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
)


def escaped(text: str) -> str:
    """On one line, and with no mark that could start a picture, link, formula or colour."""
    return PUNCTUATION.sub(r"\\\g<0>", " ".join(text.split()))


def show_template(name: str, **values: object) -> None:
    """Draws `assets/templates/NAME.html`, whose styles are in `assets/app.css`."""
    st.html(TEMPLATES.get_template(f"{name}.html").render(values))
