"""The factors of bias, as the reports of correct and plot-bias draw them."""

import numpy as np

from ..core.methods.bias.estimates import Estimates
from ..core.runtime.errors import counted
from . import charts
from .page import Report

Z = 1.96
LONGEST_NAME = 45
TICKS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100]


def _short(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"…{name[1 - LONGEST_NAME :]}"


def _chart(estimates: Estimates, levels: list[int]) -> charts.Figure:
    names, traces = list(estimates.feature_ids), []
    for place, level in enumerate(levels):
        logs, margins = estimates.logs[level], Z * estimates.errors[level]
        low, factors, high = np.exp(logs - margins), np.exp(logs), np.exp(logs + margins)
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": estimates.levels[level],
                "x": factors,
                "y": np.arange(len(names)) + 0.6 * ((place + 0.5) / len(levels) - 0.5),
                "error_x": {"array": high - factors, "arrayminus": factors - low, "width": 0},
                "marker": {"color": charts.colour(level), "size": 7},
                "text": names,
                "customdata": np.column_stack([low, high]),
                "hovertemplate": charts.Html(
                    "%{text}<br>%{x:.3g} (%{customdata[0]:.3g} to %{customdata[1]:.3g})"
                ),
            }
        )
    across = charts.axis("Factor: above 1, the feature is overcounted", type="log", tickvals=TICKS)
    down = charts.axis(
        tickvals=np.arange(len(names)),
        ticktext=list(map(_short, names)),
        range=[len(names) - 0.5, -0.5],
        zeroline=False,
    )
    one = {"type": "line", "x0": 1, "x1": 1, "yref": "paper", "y0": 0, "y1": 1}
    height = 160 + max(22, 7 * len(levels)) * len(names)
    return charts.figure(
        traces, across, down, height, showlegend=True, shapes=[one | {"line": {"width": 1}}]
    )


def add_factors_of_bias(report: Report, largest: Estimates) -> None:
    """Up to four levels are drawn together, and any level can be chosen alone."""
    every = list(range(len(largest.levels)))
    figures = {"All": _chart(largest, every)} if len(every) <= 4 else {}
    if len(every) > 1:
        figures |= {name: _chart(largest, [level]) for level, name in enumerate(largest.levels)}
    report.charts(
        "bias",
        figures,
        "Level",
        f"The factors of the {len(largest.feature_ids)} most abundant features, with 95% "
        f"intervals, in the {counted(len(every), 'level')} where bias is largest. Each level's "
        "factors have a geometric mean of 1. A feature with no point had no evidence there.",
    )


def bias_report(estimates: Estimates) -> Report:
    largest = estimates.largest()
    sizes = np.nan_to_num(np.abs(largest.logs))
    level, feature = np.unravel_index(sizes.argmax(), sizes.shape)
    finding = "No bias was estimated."
    if sizes.any():
        finding = (
            f"Among the most abundant features, the largest bias is that of "
            f"'{largest.feature_ids[feature]}' in {largest.levels[level]}, which is counted "
            f"{np.exp(largest.logs[level, feature]):.2g} times as well as the typical feature."
        )
    report = Report("Bias", finding)
    add_factors_of_bias(report, largest)
    report.table(largest.to_frame(), "The factors above. An error is that of the natural log.")
    report.download("bias.tsv", estimates.to_frame(), "Every feature that has factors.")
    return report
