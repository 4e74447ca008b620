"""Stored tables as Plotly figures."""

import textwrap
from typing import Any

import pandas as pd
from plotly import express as px
from plotly.graph_objects import Figure

from candidscan.bench.cards.evidence import confidence
from candidscan.bench.charts import GREEN, GREY, ORANGE, PINK
from candidscan.bench.running.damage import Damage
from candidscan.bench.running.stress_curves import CLEAN, COLOURS
from candidscan.bench.scoring.metrics import MetricDefinition
from candidscan.bench.stored_results import ANSWERS, GAP, dice_matrix
from candidscan.data.vocabulary import Label

HEIGHT_PX, ROW_PX, MARGINS_PX = 460, 26, 130
# So many letters fit across a phone's screen, and beside a plot on it.
LINE_LETTERS, LABEL_LETTERS = 50, 24
BLUE = "#2b8ad0"  # lighter than on paper, to show on the dark theme too
WHISKER = "#999999"
PALETTE = [BLUE, ORANGE, GREEN, PINK, "#e69f00", GREY, "#bbbbbb"]
SHARE = {"tickformat": ".0%"}
SAMPLE = ["patients", "cases"]


def subgroups(metric: MetricDefinition, table: pd.DataFrame) -> Figure:
    own = table[table.metric == metric.key]
    own = own.assign(group=(own.group + own.patients.map(" ({})".format)).map(_wrapped))
    figure = px.scatter(
        own,
        x="value",
        y="group",
        color="stands_out",
        symbol="stands_out",
        color_discrete_map={False: BLUE, True: ORANGE},
        symbol_map={False: "circle", True: "diamond"},
        category_orders={"group": list(own.group)},
        hover_data=["low", "high", *SAMPLE],
        **whiskers(own, "x"),
    )
    for group in own.group[own.value.isna()]:
        place = {"xref": "paper", "x": 0, "xanchor": "left", "y": group}
        figure.add_annotation(place, text="too few to tell", showarrow=False, font_color=WHISKER)
    if own.value.notna().iloc[0]:
        figure.add_vline(own.value.iloc[0], line_dash="dot", line_color=GREY)
    figure.update_layout(showlegend=False).update_yaxes(range=(-1, len(own)))
    return finished(figure, metric.name, "Group (patients)", rows=round(1.25 * len(own)))


def reliability(cases: pd.DataFrame) -> Figure:
    figure = px.scatter(
        confidence.reliability(cases),
        x="stated",
        y="right",
        size="cases",
        color="curve",
        symbol="curve",
        hover_data=SAMPLE,
        color_discrete_sequence=PALETTE,
    )
    figure.update_traces(mode="lines+markers", marker_sizemin=4)
    figure.add_shape(type="line", x0=0, y0=0, x1=1, y1=1, line={"dash": "dot", "color": GREY})
    figure.update_xaxes(SHARE).update_yaxes(SHARE)
    return finished(figure, "Stated chance of being right", "Answers that were right")


def risk_and_coverage(cases: pd.DataFrame) -> Figure:
    figure = px.line(
        confidence.risk_and_coverage(cases),
        x="coverage",
        y="risk",
        color="curve",
        line_dash="curve",
        hover_data=["patients"],
        color_discrete_sequence=[BLUE, BLUE, ORANGE, ORANGE],
        line_dash_sequence=["solid", "dot"],
        render_mode="svg",
    )
    figure.update_xaxes(SHARE).update_yaxes(SHARE)
    return finished(figure, "Answers kept (coverage)", "Wrong among them (risk)")


def stress(damage: Damage, table: pd.DataFrame) -> Figure:
    own = table[(table.damage == damage.name) & table.measure.isin(COLOURS)]
    figure = px.line(
        own,
        x="level",
        y="value",
        color="measure",
        symbol="measure",
        color_discrete_map=COLOURS,
        hover_data=["low", "high", *SAMPLE],
        **whiskers(own, "y"),
    )
    ticks = [CLEAN, *(f"{strength:g}" for strength in damage.strengths)]
    figure.update_xaxes(tickvals=list(range(len(ticks))), ticktext=ticks)
    figure.update_traces(error_y_thickness=0.7).update_yaxes(range=(-0.03, 1.03))
    return finished(figure, damage.unit, "Share of slices, or Dice")


def diseases(table: pd.DataFrame) -> Figure:
    words: dict[str, str] = {Label.NONE: "no lesion marked", Label.TUMOUR: "tumour, type unknown"}
    answers = [words.get(each, str(each)) for each in ANSWERS]
    figure = px.bar(
        table.rename(columns=words),
        x=answers,
        y="diagnosis",
        labels={"variable": "answer", "value": "images"},
        color_discrete_sequence=PALETTE,
    )
    return _named_above(figure, list(table.diagnosis), "Images")


def shortcuts(table: pd.DataFrame) -> Figure:
    return _bars(table, "Share of test slices").update_xaxes(SHARE)


def location(table: pd.DataFrame) -> Figure:
    return _bars(table, "Share of cases").update_xaxes(SHARE)


def fusion(measure: str, table: pd.DataFrame) -> Figure:
    own = table[table.measure == measure]
    return _bars(own.assign(measure=own.tier.str.capitalize(), given=own.reading), measure)


def _bars(table: pd.DataFrame, across: str) -> Figure:
    figure = px.bar(
        table,
        x="value",
        y=table.measure + ": " + table.given,
        color="measure",
        hover_data=[name for name in ("low", "high", *SAMPLE) if name in table],
        color_discrete_sequence=PALETTE,
        **whiskers(table, "x"),
    )
    figure.update_layout(showlegend=False)
    return _named_above(figure, list(table.measure + ": " + table.given), across)


def leakage(table: pd.DataFrame) -> Figure:
    own = table[table.split != GAP].rename(columns={"dice": "value"})
    own = own.assign(trial=own.dataset + ", trained on " + own.labels)
    figure = px.bar(
        own,
        x="value",
        y="trial",
        color="split",
        barmode="group",
        hover_data=["low", "high", "patients", "slices"],
        color_discrete_sequence=[ORANGE, BLUE],
        **whiskers(own, "x"),
    )
    figure = _named_above(
        figure.update_xaxes(range=(0, 1)), list(own.trial.unique()), "Dice by slice"
    )
    return figure.update_layout(height=HEIGHT_PX)


def matrix(design: list[str], table: pd.DataFrame) -> Figure:
    """Draw Dice as a matrix. Networks go across, since there are fewer of them than test sets."""
    dice = dice_matrix(table, design).T
    figure = px.imshow(
        dice.rename(index=lambda name: _wrapped(name, 14), columns=lambda name: _wrapped(name, 20)),
        text_auto=".2f",
        aspect="auto",
        range_color=(0, 1),
        color_continuous_scale=["white", "#5aa9e6"],
        labels={"color": "Dice"},
    )
    figure.update_coloraxes(showscale=False).update_traces(textfont={"size": 12, "color": "black"})
    figure.update_xaxes(tickangle=90)
    figure = finished(figure, "Trained on", "Tested on", rows=round(1.6 * len(dice)) + 4)
    return figure.update_layout(margin={"t": 10, "r": 0})


def _wrapped(text: str, letters: int = LABEL_LETTERS) -> str:
    return "<br>".join(textwrap.wrap(text, letters, break_long_words=False))


def _named_above(figure: Figure, names: list[str], across: str) -> Figure:
    """Each bar's name stands over it, where a long one takes no width from the bars."""
    lines = max(len(textwrap.wrap(name, LINE_LETTERS)) for name in names)
    row_px = 28 + 16 * lines
    for index, name in enumerate(names):
        figure.add_annotation(
            text=_wrapped(name, LINE_LETTERS),
            x=0,
            y=index - 11 / row_px,
            xanchor="left",
            yanchor="bottom",
            align="left",
            showarrow=False,
        )
    figure.update_yaxes(visible=False, categoryarray=names, range=(len(names) - 0.6, -0.9))
    figure.update_traces(error_x={"color": WHISKER, "thickness": 1.5})
    height = MARGINS_PX + row_px * len(names)
    return finished(figure, across, "").update_layout(height=height, bargap=1 - 20 / row_px)


def whiskers(table: pd.DataFrame, axis: str) -> dict[str, Any]:
    reach = table.high - table.value, table.value - table.low
    return dict(zip((f"error_{axis}", f"error_{axis}_minus"), reach, strict=True))


def finished(figure: Figure, across: str, down: str, *, rows: int = 0) -> Figure:
    return figure.update_layout(
        height=MARGINS_PX + ROW_PX * rows if rows else HEIGHT_PX,
        xaxis_title=across,
        yaxis_title=down,
        legend={"title": None, "orientation": "h", "yanchor": "bottom", "y": 1.02},
        margin={"t": 40, "b": 50, "l": 0, "r": 30},
        dragmode=False,  # a finger on a chart scrolls the page
    )
