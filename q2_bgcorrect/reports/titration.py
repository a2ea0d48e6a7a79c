"""The report of titration-curves."""

import pandas as pd

from ..core.evaluate.titration import Titration
from ..core.methods.recipe import UNCORRECTED
from ..core.runtime.findings import Finding
from . import charts
from .page import Report, Tone
from .study import add_reading, headline_warnings

NEGLIGIBLE = 1.0  # New associations.
LEAST_KEPT = 0.5
NEW, OWN, KEPT = "New at 100%", "Associations at 0%", "Of which also uncorrected"


def _finding(summary: pd.DataFrame) -> tuple[str, Tone]:
    baseline, others = summary.loc[UNCORRECTED], summary.drop(UNCORRECTED)
    finding = (
        f"With no correction, another study's controls bring {baseline[NEW]:.1f} new associations "
        f"on average, beside the {baseline[OWN]:.1f} that a study shows by itself."
    )
    if baseline[NEW] < NEGLIGIBLE:
        return f"{finding} So there is little for a correction to stop.", "neutral"
    if others.empty:
        return finding, "neutral"
    erasing = (others[OWN] < LEAST_KEPT * baseline[OWN]) & (baseline[OWN] >= NEGLIGIBLE)
    loss = f" Under half of a study's own are left by {', '.join(others.index[erasing])}." * bool(
        erasing.any()
    )
    helpful = others[~erasing & (others[NEW] < 0.8 * baseline[NEW])]
    if helpful.empty:
        return f"{finding} No recipe cuts them much while keeping those.{loss}", "warning"
    best = helpful.loc[helpful[NEW].idxmin()]
    return (
        f"{finding} {best.name} cuts them to {best[NEW]:.1f}, and shows {best[OWN]:.1f}.{loss}",
        "good",
    )


def _curves(means: pd.DataFrame) -> charts.Figure:
    figure = charts.lines(means, "New associations", "Controls from the other study")
    figure["layout"]["xaxis"].update(tickformat=".0%", tickvals=means.index)
    return figure


def titration_report(found: Titration, notes: list[Finding]) -> Report:
    counts, curves = found.counts, found.curves
    summary = found.means.rename(columns={"new": NEW, "own": OWN, "kept": KEPT})
    finding, tone = _finding(summary)
    report = Report("Titration of foreign controls", finding + headline_warnings(notes), tone)
    pairs = curves.index.droplevel("fraction").unique()
    views = {f"All {len(pairs)} pairs": _curves(found.mean_curves)}
    views |= {f"{a}, with controls of {b}": _curves(curves.loc[a, b]) for a, b in pairs}
    report.charts(
        "titration",
        views,
        "Studies",
        "Features with q < 0.05 (Wilcoxon rank sum, Benjamini-Hochberg) that were not significant "
        f"with the study's own controls; the mean of {counts['repeat'].max()} draws per pair.",
    )
    report.heading("Associations kept")
    report.chart(
        "kept",
        charts.grouped_bars(summary[[OWN, KEPT]], "Associations within a study"),
        "Erasing all signal also stops false associations, so these should stay near none's.",
    )
    report.table(summary.rename_axis("Recipe"), "Means over all pairs and draws.")

    report.heading("Each pair of studies")
    by_pair = curves.xs(1.0, level="fraction")
    scale = {"zmin": 0, "zmax": max(by_pair.max().max(), 1)}
    maps = {
        name: charts.heatmap(by_pair[name].unstack(), NEW, "Cases from", "Controls from", **scale)
        for name in by_pair
    }
    report.charts("pairs", maps, "Recipe")
    report.download("titration.tsv", counts, "Every recipe, pair, fraction and draw.")
    report.download("kept.tsv", found.kept, "Associations at 0%, against the uncorrected table's.")
    add_reading(report, notes)
    return report
