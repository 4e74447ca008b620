"""The HTML templates of evaluations and datasheets. Values are escaped, and there is no script."""

from pathlib import Path

import jinja2

from candidscan.bench.scoring.resampling import Figure

TOO_FEW = "too few to tell"
SMALLEST_P = 0.001

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def number(value: float, *, signed: bool = False) -> str:
    """Format a number with three decimals, or with one from 10 up."""
    return f"{value:{'+' if signed else ''}.{3 if abs(value) < 10 else 1}f}"


def p_value(p: float, name: str = "") -> str:
    """Format a p value as journals do: `0.012` or `< 0.001`, and with a name `p = 0.012`."""
    if p < SMALLEST_P:
        return f"{name} < {SMALLEST_P}".strip()
    return f"{name} = {p:.3f}" if name else f"{p:.3f}"


def interval(figure: Figure, *, signed: bool = False) -> str:
    """Return the figure's interval in words, or "" where there are too few patients."""
    if figure.low is None or figure.high is None:
        return ""
    return f"{number(figure.low, signed=signed)} to {number(figure.high, signed=signed)}"


def figure_words(figure: Figure) -> str:
    """The value with its interval and its number of patients."""
    if figure.value is None:
        return f"{TOO_FEW} ({figure.patients} patients)"
    median = "" if figure.median is None else f", median {number(figure.median)}"
    return f"{number(figure.value)} ({interval(figure)}; {figure.patients:,} patients){median}"


_templates.filters |= {"number": number, "interval": interval, "p": p_value, "count": "{:,}".format}


def render(template: str, **values: object) -> str:
    """A file of `templates`, filled in."""
    return _templates.get_template(template).render(too_few=TOO_FEW, **values)
