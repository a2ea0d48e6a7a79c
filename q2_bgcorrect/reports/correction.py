"""The report of correct."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..core.evaluate import verdict
from ..core.evaluate.audit import Audit
from ..core.evaluate.design_check import Advice
from . import charts
from .design_check import add_batches, add_confounding, advice_sentence
from .page import Report, Tone
from .scorecard import add_measures, batch_change, caveats, costs
from .wording import subsample_note

MOST_FEATURES_CHARTED = 4000
MOST_CHANGED_SHOWN = 12
LEAST_DETECTIONS = 10


def _finding(audit: Audit, problems: list[str]) -> tuple[str, Tone]:
    advice, removed = audit.check.advice, verdict.batch_removed(audit.before, audit.after)
    figures = batch_change(audit.before, audit.after) + costs(audit.after) + caveats(audit.after)
    if advice in (Advice.DISJOINT, Advice.CONFOUNDED):
        return f"Do not use this table. {advice_sentence(advice)}", "warning"
    if problems:
        return (
            "Something got worse, as listed below. Before you use this table, try the compare "
            f"action, or leave out a batch that is unlike the rest. {figures}"
        ), "warning"
    if advice is Advice.NO_EFFECT:
        return (
            f"There was no detectable batch effect, so keep the original table. {figures}",
            "warning",
        )
    if advice is Advice.TOO_FEW:
        return f"There are too few samples to tell whether this helped. {figures}", "warning"
    if removed < verdict.WORTHWHILE:
        return f"The correction did not help; try the compare action. {figures}", "warning"
    if min(verdict.shares_removed(audit.before, audit.after).values()) > 0.6:
        return f"The correction removed most of the batch effect. {figures}", "neutral" if caveats(
            audit.after
        ) else "good"
    return (
        f"The correction removed part of the batch effect, and part remains. {figures}",
        "neutral",
    )


def _change_chart(changes: pd.DataFrame) -> charts.Figure:
    shown = changes[changes["detections"] > 0].nlargest(MOST_FEATURES_CHARTED, "abundance_before")
    points = {
        "type": "scatter",
        "mode": "markers",
        "x": shown["abundance_before"],
        "y": shown["mean_absolute_log2_change"],
        "hovertext": shown.index,
        "hoverinfo": "text",
        "marker": {
            "size": 6,
            "opacity": 0.8,
            "color": shown["zeros_made"] / shown["detections"],
            "colorscale": "Viridis",
            "cmin": 0,
            "cmax": max(np.max(shown["zeros_made"] / shown["detections"]), 0.1),
            "colorbar": charts.axis("Detections lost", thickness=14, tickformat=".0%"),
        },
    }
    across = charts.axis("Mean abundance before", type="log", exponentformat="power", dtick=1)
    return charts.figure([points], across, charts.axis("Mean absolute change (log2)"))


def _without_shuffles(row: pd.Series) -> pd.Series:
    return row[~row.index.str.startswith("false_")]


def correction_report(audit: Audit, summary: pd.DataFrame | None) -> Report:
    facts = pd.DataFrame(columns=["item", "value"]) if summary is None else summary
    check, warned = audit.check, facts["item"] == "warning"
    if (facts["item"] == "protected").any():  # Only the summary's shuffles were corrected again.
        audit = replace(
            audit, before=_without_shuffles(audit.before), after=_without_shuffles(audit.after)
        )
    problems = [*verdict.flags(audit.before, audit.after).values(), *facts["value"][warned]]
    report = Report("Batch correction", *_finding(audit, problems))
    unbalanced = [advice_sentence(check.advice)] if check.advice is Advice.MODEL else []
    report.notes(problems + unbalanced, "warning")

    report.heading("Before and after")
    named = [column for column in (check.batch, check.phenotype) if column is not None]
    measured = next(iter(audit.ordinations.values()))["Before"].index
    columns = pd.DataFrame({column.name: column for column in named}).loc[measured]
    sampled = subsample_note(len(measured), len(check.batch))
    for distance, panels in audit.ordinations.items():
        report.scatter(
            f"pcoa-{distance.lower()}",
            panels,
            columns,
            caption=f"PCoA of {distance} distances. {sampled}",
        )
    add_measures(report, {"Before": audit.before, "After": audit.after}, "Table", headings=False)

    report.heading("What changed in each feature")
    changes = audit.changes
    report.chart(
        "feature-changes",
        _change_chart(changes),
        f"Each point is one of up to {MOST_FEATURES_CHARTED:,} of the most abundant features. The "
        f"detections that became zero held {changes['abundance_zeroed'].sum():.2%} of the total.",
    )
    common = changes[changes["detections"] >= min(LEAST_DETECTIONS, changes["detections"].max())]
    largest = common.nlargest(MOST_CHANGED_SHOWN, "mean_absolute_log2_change").iloc[:, :-1]
    report.table(
        largest.rename(columns=lambda name: name.replace("_", " ")), "The most changed features."
    )
    report.download("feature-changes.tsv", changes, "Every feature.")
    measures = pd.DataFrame({"before": audit.before, "after": audit.after}).rename_axis("measure")
    report.download("measures.tsv", measures, "The measures before and after.")

    report.heading("Design check")
    report.text(f"For the uncorrected table, the advice is: {check.advice.value}.")
    add_confounding(report, check)
    add_batches(report, check)
    if len(facts):
        report.heading("Method")
        report.notes(
            [
                f"{item.replace('_', ' ').capitalize()}: {value}"
                for item, value in facts[~warned].to_numpy()
            ]
        )
    return report
