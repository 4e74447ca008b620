"""Charts as SVG, in colours that colour-blind readers can tell apart (Okabe and Ito)."""

import base64
import io

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, PINK, GREY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#777777"


def new_chart(
    width: float, height: float, *, columns: int = 1, rows: int = 1
) -> tuple[Figure, list[Axes]]:
    """Return an empty figure and its axes. The size is in inches."""
    figure = Figure((width, height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def as_text(name: object) -> str:
    """Escape dollar signs, between which Matplotlib would read a formula."""
    return str(name).replace("$", r"\$")


def as_svg(figure: Figure) -> bytes:
    """Return the chart as SVG. The same chart always gives the same bytes."""
    with matplotlib.rc_context({"svg.hashsalt": "candidscan", "svg.fonttype": "none"}):
        content = io.BytesIO()
        figure.savefig(content, format="svg", metadata={"Date": None})
    return content.getvalue()


def svg_data_url(svg: bytes) -> str:
    """Return the SVG as a data URL, for an `img` in a page that loads nothing."""
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
