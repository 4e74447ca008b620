"""Sizes over time, beside their error and RANO's thresholds."""

from itertools import accumulate

from plotly.graph_objects import Figure

from candidscan.bench.charts import BLUE, GREY, ORANGE
from candidscan.inference.follow.follow_up import FollowUp
from candidscan.inference.follow.words import RANO_PRODUCT, Thresholds, lesion_name
from candidscan.service.patients.timeline import Size

BAND = "rgba(0, 114, 178, 0.25)"
LAYOUT = {
    "legend": {"orientation": "h", "yanchor": "bottom", "y": 1.02},
    "margin": {"t": 30, "b": 50, "r": 20},
}


def course(days: list[int], sizes: list[Size], title: str, band: str, rano: Thresholds) -> Figure:
    """RANO measures a decrease from the first study, and an increase from the smallest so far."""
    figure = Figure()
    known = [(day, size) for day, size in zip(days, sizes, strict=True) if size.value is not None]
    x, y = [day for day, _ in known], [size.value or 0 for _, size in known]
    if any(size.band for _, size in known):
        low, high = zip(*(size.band or (size.value,) * 2 for _, size in known), strict=True)
        around = {"x": [*x, *x[::-1]], "y": [*high, *low[::-1]], "fillcolor": BAND}
        line = {"color": BAND, "width": 8 if len(set(x)) == 1 else 0}
        figure.add_scatter(
            **around, name=band, fill="toself", mode="lines", line=line, hoverinfo="skip"
        )
    if len(y) > 1 and y[0]:
        limits = [(1 + rano.increase) * smallest or None for smallest in accumulate(y[:-1], min)]
        name = f"RANO {rano.increase:+.0%} on the smallest so far"
        dashed = {"dash": "dash", "color": ORANGE, "shape": "vh"}
        figure.add_scatter(x=x, y=[limits[0], *limits], name=name, mode="lines", line=dashed)
        name, level = f"RANO {rano.decrease:+.0%} on the first", (1 + rano.decrease) * y[0]
        dotted = {"dash": "dot", "color": GREY}
        figure.add_scatter(x=x, y=[level] * len(x), name=name, mode="lines", line=dotted)
    figure.add_scatter(
        x=x, y=y, name="Outlined", mode="lines+markers", line_color=BLUE, marker_size=9
    )
    figure.update_yaxes(title=title, rangemode="tozero")
    return figure.update_xaxes(title="Days since the first study").update_layout(LAYOUT, height=360)


def product_changes(follow_up: FollowUp) -> Figure | None:
    """A dot for each matched lesion, on a bar as wide as its noise. None without such a lesion."""
    matched = [each for each in follow_up.lesions if each.product_change is not None]
    if not matched:
        return None
    figure, names = Figure(), list(map(lesion_name, matched))
    if floor := follow_up.floor:
        sizes = [each.earlier_product_mm2 or 1 for each in matched]
        bands = [[edge / mm2 - 1 for edge in floor.products_around(mm2)] for mm2 in sizes]
        bars = {"base": [low for low, _ in bands], "x": [high - low for low, high in bands]}
        figure.add_bar(
            **bars,
            y=names,
            orientation="h",
            name="Measurement noise",
            marker_color=BAND,
            hoverinfo="skip",
        )
    changes = [each.product_change for each in matched]
    figure.add_scatter(
        x=changes, y=names, mode="markers", name="Change", marker={"color": BLUE, "size": 11}
    )
    for share in (RANO_PRODUCT.decrease, RANO_PRODUCT.increase):
        label = {"annotation_text": f"RANO {share:+.0%}", "annotation_position": "top"}
        figure.add_vline(share, line={"dash": "dash", "color": GREY}, **label)
    figure.update_xaxes(title="Change in the product of diameters", tickformat="+.0%")
    figure.update_yaxes(autorange="reversed").update_layout(LAYOUT, height=170 + 34 * len(names))
    return figure.update_layout(legend_y=1.25)
