"""Plotly figures as plain dictionaries, in one style. `report.js` adds the defaults."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

Figure = dict[str, Any]

# Okabe and Ito's colours, then Tol's: all tell apart under the common colour-blindnesses.
PALETTE = [
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"),
    *("#000000", "#999933", "#882255", "#332288", "#999999", "#44AA99"),
]
GREY = "#8a8f98"
BLUES = [[0, "#f1f6fb"], [0.5, "#7db8dd"], [1, "#08519c"]]


class Html(str):
    """Chart text that is ours alone, such as a hover template, and so is not escaped."""


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def axis(title: str = "", **settings: Any) -> dict[str, Any]:
    return {"title": {"text": title}, **settings}


def category_axis(labels: Sequence[str], title: str = "", **settings: Any) -> dict[str, Any]:
    """Labels in this order, as text even if they look like numbers or dates."""
    return axis(
        title, type="category", categoryorder="array", categoryarray=list(labels), **settings
    )


def figure(
    traces: Sequence[Mapping[str, Any]],
    x: Mapping[str, Any],
    y: Mapping[str, Any],
    height: int = 420,
    **layout: Any,
) -> Figure:
    return {"data": list(traces), "layout": {"xaxis": x, "yaxis": y, "height": height, **layout}}


def side_by_side(panels: Mapping[str, Figure], share_y: bool = True) -> Figure:
    """One figure, so one SVG, from several of one pair of axes each. The first gives the legend."""
    gap = 0.03 if share_y else 0.08
    width = (1 - gap * (len(panels) - 1)) / len(panels)
    traces, layout = [], {**next(iter(panels.values()))["layout"], "annotations": []}
    for index, (title, panel) in enumerate(panels.items()):
        suffix, left = str(index + 1) if index else "", index * (width + gap)
        y_suffix = "" if share_y else suffix
        domain = [left, min(left + width, 1)]
        layout[f"xaxis{suffix}"] = {
            **panel["layout"]["xaxis"],
            "domain": domain,
            "anchor": f"y{y_suffix}",
        }
        if not share_y:
            layout[f"yaxis{suffix}"] = {**panel["layout"]["yaxis"], "anchor": f"x{suffix}"}
        placed = {"xaxis": f"x{suffix}", "yaxis": f"y{y_suffix}"} | (
            {"showlegend": False} if index else {}
        )
        traces += [{**trace, **placed} for trace in panel["data"]]
        layout["annotations"].append(
            {"text": title, "x": left + width / 2, "y": 1, "xref": "paper", "yref": "paper"}
            | {"xanchor": "center", "yanchor": "bottom", "showarrow": False, "font": {"size": 15}}
        )
    return {"data": traces, "layout": layout}


def stars(p_values: np.ndarray) -> np.ndarray:
    return np.array(["***", "**", "*", ""])[np.searchsorted([0.001, 0.01, 0.05], p_values, "right")]


def correlation_dots(
    correlations: pd.DataFrame, p_values: pd.DataFrame, x_title: str = ""
) -> Figure:
    """Axes (the frames' rows) across and metadata columns down; a dot's area is the correlation."""
    values, p = correlations.to_numpy().ravel(), p_values.to_numpy().ravel()
    across, down = list(correlations.index), list(correlations.columns)
    dots = {
        "type": "scatter",
        "mode": "markers+text",
        "x": np.repeat(across, len(down)),
        "y": down * len(across),
        "text": stars(p),
        "textfont": {"size": 11, "color": np.where(values > 0.65, "white", "black")},
        "customdata": p,
        "hovertemplate": Html(
            "%{y}, %{x}<br>r = %{marker.color:.3f}, p = %{customdata:.2g}<extra></extra>"
        ),
        "marker": {
            "size": 3 + 25 * np.sqrt(values),
            "color": values,
            "coloraxis": "coloraxis",
            "opacity": 1,
            "line": {"width": 0.5, "color": GREY},
        },
    }
    scale = {
        "colorscale": BLUES,
        "cmin": 0,
        "cmax": 1,
        "colorbar": axis("Correlation", thickness=14),
    }
    return figure(
        [dots],
        category_axis(
            across, x_title, range=[-0.6, len(across) - 0.4], dtick=1, tickangle=-55, showgrid=False
        ),
        category_axis(down, range=[len(down) - 0.4, -0.6], dtick=1),
        height=max(190 + 32 * len(down), 280),
        coloraxis=scale,
        showlegend=False,
    )


def grouped_bars(
    values: pd.DataFrame, y_title: str, x_title: str = "", **y_settings: Any
) -> Figure:
    """A group of bars for each row, and a colour for each column."""
    traces = [
        {
            "type": "bar",
            "name": name,
            "x": values.index,
            "y": column,
            "marker": {"color": colour(index)},
        }
        for index, (name, column) in enumerate(values.items())
    ]
    x, y = category_axis(values.index, x_title), axis(y_title, **y_settings)
    return figure(traces, x, y, height=360, showlegend=len(traces) > 1)


def boxes(
    groups: Mapping[str, pd.Series], y_title: str, x_title: str = "", **y_settings: Any
) -> Figure:
    """A box for each group, with whiskers from 5% to 95%. Only the quantiles go into the page."""
    parts = {"lowerfence": 0.05, "q1": 0.25, "median": 0.5, "q3": 0.75, "upperfence": 0.95}
    trace = {part: [values.quantile(q) for values in groups.values()] for part, q in parts.items()}
    box = {"type": "box", "x": list(groups), "name": "", "line": {"width": 1.5}, **trace}
    x, y = category_axis(list(groups), x_title), axis(y_title, **y_settings)
    return figure([box], x, y, height=340, showlegend=False)


def lines(values: pd.DataFrame, y_title: str, x_title: str, markers: bool = True) -> Figure:
    """A line for each column, along the numeric index."""
    traces = [
        {
            "type": "scatter",
            "mode": "lines+markers" if markers else "lines",
            "name": name,
            "x": values.index,
            "y": column,
            "line": {"color": colour(index), "dash": "dash" if index >= len(PALETTE) else "solid"},
        }
        for index, (name, column) in enumerate(values.items())
    ]
    return figure(traces, axis(x_title), axis(y_title, rangemode="tozero"), showlegend=True)


def heatmap(values: pd.DataFrame, title: str, y_title: str, x_title: str, **scale: Any) -> Figure:
    cells = {
        "type": "heatmap",
        "x": values.columns,
        "y": values.index,
        "z": values.to_numpy(),
        "colorscale": BLUES,
        "colorbar": axis(title, thickness=14),
        "hoverongaps": False,
        **scale,
    }
    across = category_axis(values.columns, x_title, showgrid=False)
    down = category_axis(values.index, y_title, showgrid=False, autorange="reversed")
    return figure([cells], across, down, min(220 + 26 * len(values), 700))
