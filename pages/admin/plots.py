"""The site's own figures over time."""

from datetime import datetime
from itertools import cycle

import pandas as pd
from plotly import express as px
from plotly.graph_objects import Bar, Figure

from candidscan.bench.charts import GREEN, GREY, ORANGE, PINK

BLUE = "#2b8ad0"  # lighter than on paper, to show on the dark theme too
PALETTE = [BLUE, ORANGE, GREEN, PINK, "#e69f00", GREY, "#bbbbbb"]
SHARE = {"tickformat": ".0%"}
GROUPS = {True: "This pattern", False: "All other studies"}
WEEK_MS = 7 * 24 * 3600 * 1000
MOST_TICKS = 6
# Gate scores are ordered, so they get one scale, from light to dark.
ORDERED = {"ood_band": px.colors.sample_colorscale("Cividis_r", 11)}


def pattern_over_time(steps: pd.DataFrame, rate_name: str) -> Figure:
    table = steps.assign(value=steps.rate, group=steps.inside.map(GROUPS))
    figure = px.line(
        table,
        x="from",
        y="value",
        color="group",
        symbol="group",
        color_discrete_map={GROUPS[True]: ORANGE, GROUPS[False]: GREY},
        hover_data=["confirmed", "uploads"],
        error_y=table.high - table.value,
        error_y_minus=table.value - table.low,
    )
    figure.update_yaxes(SHARE, rangemode="tozero").update_xaxes(tickformat="%d %b %Y")
    return _finished(figure, "Four weeks from", rate_name, height_px=320)


def mix_over_time(counts: pd.DataFrame, measure: str, alarms: list[datetime]) -> Figure:
    """Draw `Stream.weekly_mix` as stacked shares, with a marker where drift began."""
    colours, shares = cycle(ORDERED.get(measure, PALETTE)), counts / counts.sum()
    weeks = list(counts.columns)
    bars = [
        Bar(
            x=weeks,
            y=shares.loc[value],
            width=0.9 * WEEK_MS,
            offset=0,
            name=value.replace("_", " "),
            marker_color=next(colours),
        )
        for value in counts.index
    ]
    # Streamlit brings its own theme, and Plotly's takes longer to copy than the chart to draw.
    figure = Figure(bars, {"barmode": "stack", "showlegend": True, "template": {}})
    marker = {"symbol": "triangle-down", "color": ORANGE, "size": 10}
    figure.add_scatter(
        x=alarms, y=[1.04] * len(alarms), mode="markers", marker=marker, name="drift"
    )
    figure.update_xaxes(tickvals=weeks[:: 1 + len(weeks) // MOST_TICKS], tickformat="%d %b<br>%Y")
    figure.update_yaxes(SHARE, range=(0, 1.08))
    return _finished(figure, "Week from", "Share of cases", height_px=340)


def _finished(figure: Figure, across: str, down: str, *, height_px: int) -> Figure:
    return figure.update_layout(
        height=height_px,
        xaxis_title=across,
        yaxis_title=down,
        legend={"title": None, "orientation": "h", "yanchor": "bottom", "y": 1.02},
        margin={"t": 40, "b": 50, "l": 0, "r": 30},
        dragmode=False,  # a finger on a chart scrolls the page
    )
