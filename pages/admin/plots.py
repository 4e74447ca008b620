"""The site's own figures over time."""

from itertools import cycle

import pandas as pd
from plotly import express as px
from plotly.graph_objects import Bar, Figure

from candidscan.bench.charts import GREY, ORANGE
from candidscan.pages.transparency.plots import PALETTE, SHARE, finished, whiskers
from candidscan.review.statistics.drift import OTHER_GATE, Drift
from candidscan.service.intake.profiles import monday_of

GROUPS = {True: "This pattern", False: "All other uploads"}
WEEK_MS = 7 * 24 * 3600 * 1000
MOST_TICKS = 6
# Gate scores are ordered, so they get one scale, from light to dark.
ORDERED = {"ood_band": px.colors.sample_colorscale("Cividis_r", 11)}


def pattern_over_time(steps: pd.DataFrame) -> Figure:
    table = steps.assign(value=steps.rate, group=steps.inside.map(GROUPS))
    figure = px.line(
        table,
        x="from",
        y="value",
        color="group",
        symbol="group",
        color_discrete_map={GROUPS[True]: ORANGE, GROUPS[False]: GREY},
        hover_data=["confirmed", "uploads"],
        **whiskers(table, "y"),
    )
    figure.update_yaxes(SHARE, rangemode="tozero").update_xaxes(tickformat="%d %b %Y")
    finished(figure, "Four weeks from", "Confirmed reports per upload")
    return figure.update_layout(height=320)


def mix_over_time(drift: Drift, measure: str) -> Figure:
    cases, colours = drift.mix.loc[measure], cycle(ORDERED.get(measure, PALETTE))
    weeks, shares = list(map(monday_of, cases.columns)), cases / cases.sum()
    bars = [
        Bar(
            x=weeks,
            y=shares.loc[value],
            width=0.8 * WEEK_MS,
            name=value.replace("_", " "),
            marker_color=GREY if value == OTHER_GATE else next(colours),
        )
        for value in cases.index
    ]
    # Streamlit brings its own theme, and Plotly's takes longer to copy than the chart to draw.
    figure = Figure(bars, {"barmode": "stack", "showlegend": True, "template": {}})
    if drift.baseline:
        middle = pd.Timedelta(days=3.5)  # a week's bar is centred on its Monday
        first, last = (pd.Timestamp(monday_of(drift.baseline[end])) for end in (0, -1))
        span = {"x0": first - middle, "x1": last + middle, "y0": 0, "y1": 1.08}
        figure.add_shape(span, type="rect", line={"dash": "dot", "color": GREY})
        figure.add_annotation(
            x=first + (last - first) / 2, y=1.04, text="baseline", showarrow=False
        )
    alerted = list(map(monday_of, drift.alerts.week[drift.alerts.measure == measure].unique()))
    marker = {"symbol": "triangle-down", "color": ORANGE, "size": 10}
    figure.add_scatter(
        x=alerted, y=[1.04] * len(alerted), mode="markers", marker=marker, name="alert"
    )
    figure.update_xaxes(tickvals=weeks[:: 1 + len(weeks) // MOST_TICKS], tickformat="%d %b<br>%Y")
    figure.update_yaxes(SHARE, range=(0, 1.08))
    return finished(figure, "Week", "Share of cases").update_layout(height=340)
