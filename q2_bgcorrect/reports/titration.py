"""The report of titration-curves."""

import pandas as pd

from ..core.methods.recipe import UNCORRECTED
from . import charts
from .page import Report, Tone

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


def _curves(counts: pd.DataFrame, recipes: list[str]) -> charts.Figure:
    means = counts.pivot_table("new_associations", "fraction", "recipe")[recipes]
    figure = charts.lines(means, "New associations", "Controls from the other study")
    figure["layout"]["xaxis"].update(tickformat=".0%", tickvals=means.index)
    return figure


def titration_report(counts: pd.DataFrame, kept: pd.DataFrame, notes: list[str]) -> Report:
    recipes, swapped = list(counts["recipe"].unique()), counts[counts["fraction"] == 1]
    summary = pd.DataFrame(
        {
            NEW: swapped.groupby("recipe")["new_associations"].mean(),
            OWN: kept.groupby("recipe")["associations"].mean(),
            KEPT: kept.groupby("recipe")["kept"].mean(),
        }
    ).loc[recipes]
    report = Report("Titration of foreign controls", *_finding(summary))
    pairs = counts.groupby(["study", "other_study"])
    views = {f"All {len(pairs)} pairs": _curves(counts, recipes)}
    views |= {f"{a}, with controls of {b}": _curves(part, recipes) for (a, b), part in pairs}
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
    by_pair = swapped.pivot_table("new_associations", ["recipe", "study"], "other_study")
    scale = {"zmin": 0, "zmax": max(by_pair.max().max(), 1)}
    maps = {
        name: charts.heatmap(by_pair.loc[name], NEW, "Cases from", "Controls from", **scale)
        for name in recipes
    }
    report.charts("pairs", maps, "Recipe")
    report.download("titration.tsv", counts, "Every recipe, pair, fraction and draw.")
    report.download("kept.tsv", kept, "Associations at 0%, against the uncorrected table's.")
    report.notes(notes)
    return report
