"""The report of correct."""

import numpy as np
import pandas as pd

from ..artifacts.summaries import Summary
from ..core.evaluate.audit import Audit
from ..core.evaluate.design_check import WORTH_CORRECTING, Advice
from ..core.methods.bias.estimates import Estimates
from . import charts
from .bias import add_factors_of_bias
from .design_check import add_batches, add_confounding
from .findings import ADVICE, sentence, sentences
from .page import Report, Tone
from .scorecard import add_measures, caveats, headline_figures
from .study import add_agreement, add_factors, add_reading, headline_warnings
from .study_sentences import named_shares
from .wording import subsample_note

MOST_FEATURES_CHARTED = 4000
MOST_CHANGED_SHOWN = 12
LEAST_DETECTIONS = 10
MOST = 0.6  # The share of the way to chance, by every measure, that counts as most.


def _finding(audit: Audit, problems: list[str]) -> tuple[str, Tone]:
    advice, before, after = audit.check.advice, audit.before.measures, audit.after.measures
    figures = headline_figures(before, after).strip() + caveats(audit.after)
    if unchanged := not after["move_largest"]:
        figures = (
            f"Batch R² is {before['batch_r2_braycurtis']:.1%} on Bray-Curtis (chance: "
            f"{before['batch_r2_chance']:.1%})."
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
    if unchanged and not problems and advice in (Advice.NO_EFFECT, Advice.NEGLIGIBLE):
        nothing = "There was no batch effect to remove, and the table is unchanged."
        return f"{nothing} {figures}", "neutral"
    if unchanged:
        why = "for the reason below" if problems else "since no bias was clear enough to remove"
        return f"The table is unchanged, {why}. {figures}", "warning"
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
    if not audit.after.worthwhile:
        return f"The correction did not help; try the compare action. {figures}", "warning"
    if audit.after.least_removed > MOST:
        most = f"The correction removed most of the batch effect. {figures}"
        return most, "neutral" if audit.after.caveat or warnings else "good"
    return (
        f"The correction removed part of the batch effect, and part remains. {figures}",
        "neutral",
    )


def _presence_note(audit: Audit) -> list[str]:
    """For a correction that leaves presence and absence as they were."""
    after, presence = audit.after.measures, audit.presence
    if after["detections_lost"] or after["zeros_filled"]:
        return []
    if not presence.excess > max(WORTH_CORRECTING, presence.chance):
        return []
    return [
        "No detection was deleted or added, so richness is unchanged, and presence and absence "
        f"still show the batch (R² {presence.value:.1%} on Jaccard; chance: "
        f"{presence.chance:.1%}). "
        "Jaccard and unweighted UniFrac distances are exactly as before, batch effect included; "
        "Bray-Curtis and weighted UniFrac follow the corrected abundances. For the first two, put "
        "the batch in the model, or use the recipe quantile-match, which trims faint detections."
    ]


def _add_moves(report: Report, moves: pd.DataFrame) -> None:
    report.heading("How far each sample moved")
    by_batch = dict(list(moves["moved"].groupby(moves["batch"])))
    report.chart(
        "sample-moves",
        charts.boxes(by_batch, "Distance moved", rangemode="tozero"),
        "Each sample's Bray-Curtis distance from what it was, which is the share of its reads that "
        "changed feature. Whiskers span 5% to 95%.",
    )
    report.table(
        moves.head(MOST_CHANGED_SHOWN).rename(columns={"feature": "feature that changed most"}),
        "The samples that moved furthest.",
        formats={"moved": "{:.3f}", "before": "{:.2%}", "after": "{:.2%}"},
    )
    report.download("sample-moves.tsv", moves, "Every sample.")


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
    check = audit.check
    problems = list(dict.fromkeys(sentences(audit.after.flags.values()) + summary.warnings))
    report = Report("Batch correction", *_finding(audit, problems))
    advised = [check.advice.finding] * (check.advice in (Advice.MODEL, Advice.UNSHARED))
    report.notes(problems + sentences([check.disjoint, *advised]), "warning")
    if told := summary.account + _presence_note(audit):
        report.heading("What was done")
        report.notes(told)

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
    standards = summary.figures.get("standards-if-corrected", {}).get("distances")
    add_agreement(report, audit.agreement, standards)
    if audit.moves["moved"].any():
        _add_moves(report, audit.moves)
    if factors := summary.figures.get("bias-factors"):
        report.heading("The bias that was removed")
        frame = pd.DataFrame(factors["table"]).set_index("feature-id")
        add_factors_of_bias(report, Estimates.from_frame(frame))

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
    measures = measures.drop("most_moved").astype(float)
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
