"""The report of correct."""

import numpy as np
import pandas as pd

from ..artifacts.summaries import Summary
from ..core.evaluate.audit import Audit
from ..core.evaluate.design_check import Advice
from ..core.evaluate.verdict import WORTHWHILE
from . import charts
from .design_check import add_batches, add_confounding
from .findings import ADVICE, sentence, sentences
from .page import Report, Tone
from .scorecard import add_measures, batch_change, caveats, costs
from .study import add_agreement, add_factors, add_reading, headline_warnings
from .study_sentences import named_shares
from .wording import subsample_note

MOST_FEATURES_CHARTED = 4000
MOST_CHANGED_SHOWN = 12
LEAST_DETECTIONS = 10
MOST = 0.6  # The share of the way to chance, by every measure, that counts as most.


def _finding(audit: Audit, problems: list[str]) -> tuple[str, Tone]:
    advice, removed = audit.check.advice, audit.after.removed
    figures = (
        batch_change(audit.before.measures, audit.after.measures)
        + costs(audit.after.measures)
        + caveats(audit.after)
    )
    if warnings := headline_warnings(audit.check.findings):
        figures = f"{warnings.strip()} {figures}"
    if advice in (Advice.DISJOINT, Advice.CONFOUNDED, Advice.PROTECTED):
        return f"Do not use this table.{warnings} {sentence(advice.finding)}", "warning"
    if advice is Advice.UNSHARED:
        return (
            f"The batches still differ in ways that no correction mends. {figures} Those features "
            f"are left in the table, at {named_shares(audit.unshared_after)} of that batch."
        ), "warning"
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
    if advice is Advice.NEGLIGIBLE:
        return f"The batch effect was negligible, so keep the original table. {figures}", "warning"
    if advice is Advice.TOO_FEW:
        return f"There are too few samples to tell whether this helped. {figures}", "warning"
    if removed < WORTHWHILE:
        return f"The correction did not help; try the compare action. {figures}", "warning"
    if audit.after.least_removed > MOST:
        most = f"The correction removed most of the batch effect. {figures}"
        return most, "neutral" if audit.after.caveat or warnings else "good"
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


def correction_report(audit: Audit, summary: Summary) -> Report:
    check, problems = audit.check, sentences(audit.after.flags.values()) + summary.warnings
    report = Report("Batch correction", *_finding(audit, problems))
    advised = [check.advice.finding] * (check.advice in (Advice.MODEL, Advice.UNSHARED))
    report.notes(problems + sentences([check.disjoint, *advised]), "warning")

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
    add_factors(report, check, audit.factors_after)
    add_agreement(report, audit.agreement, summary.standards)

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
    measures = pd.DataFrame(
        {"before": audit.before.measures, "after": audit.after.measures}
    ).rename_axis("measure")
    report.download("measures.tsv", measures, "The measures before and after.")

    report.heading("Design check")
    report.text(f"For the uncorrected table, the advice is: {ADVICE[check.advice]}.")
    add_confounding(report, check)
    add_batches(report, check)
    add_reading(report, check.findings)
    if summary.remarks:
        report.heading("Method")
        report.notes(
            [f"{item.replace('_', ' ').capitalize()}: {value}" for item, value in summary.remarks]
        )
    return report
