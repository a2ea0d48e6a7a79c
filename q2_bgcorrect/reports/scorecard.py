"""The report of compare, whose table of measures the report of correct shares."""

import json
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..core.evaluate.design_check import Advice
from ..core.evaluate.measures import TECHNICAL_TERMS, Share
from ..core.evaluate.variance import BRAY_CURTIS
from ..core.evaluate.verdict import WORTHWHILE, Comparison, Verdict
from . import charts
from .findings import ADVICE, sentence, sentences, tone
from .page import Report, Tone
from .study import add_reading, headline_warnings
from .summary import rounded
from .wording import subsample_note

PERCENT, PERCENT_FINE, COUNT, DECIMAL = "{:.0%}", "{:.1%}", "{:,.0f}", "{:.2f}"
# For each group of measures: its caption, and each column's heading and format.
GROUPS = {
    "The samples themselves": (
        "All distances are Bray-Curtis. The first two columns are from a copy of this study whose "
        "truth is known: its samples are dealt afresh among the batches, like for like, and given "
        "the estimated bias and a bloom. Real bias is less regular, so real gains are smaller. A "
        "sample's move is the share of its reads that changed feature. It was thrown if that is "
        "over half, and 0.4 above its batch's median.",
        {
            "truth_distance": ("Distance from truth", "{:.3f}"),
            "bloom_kept": ("Bloom kept", PERCENT),
            "left_out_distance": ("Between replicates left out of the fit", "{:.3f}"),
            "move_median": ("Median move", "{:.3f}"),
            "move_largest": ("Largest move", "{:.3f}"),
            "samples_thrown": ("Samples thrown", COUNT),
            "detections_lost": ("Detections lost", PERCENT_FINE),
            "zeros_filled": ("Zeros filled", PERCENT_FINE),
        },
    ),
    "Batch removed": (
        "PERMANOVA R² of the batch, on proportions, and a random forest's cross-validated "
        "accuracy at naming it. Each should fall towards chance, and not far below it.",
        {
            "batch_r2_braycurtis": ("Batch R², Bray-Curtis", PERCENT_FINE),
            "batch_r2_aitchison": ("Batch R², Aitchison", PERCENT_FINE),
            "batch_accuracy": ("Batch accuracy", PERCENT),
        },
    ),
    "Biology kept": (
        "The phenotype's R² within batches. Associations kept are those found within the "
        "uncorrected batches (rank test, q < 0.05) that a test of the pooled table finds too. "
        "A LODO score weighs each batch by its information, and its change has a 95% interval.",
        {
            "phenotype_r2_braycurtis": ("Phenotype R², Bray-Curtis", "{:.2%}"),
            "phenotype_r2_aitchison": ("Phenotype R², Aitchison", "{:.2%}"),
            "associations_kept": ("Associations kept", COUNT),
            "lodo_auc": ("LODO AUC", "{:.3f}"),
            "lodo_pearson": ("LODO Pearson r", "{:.3f}"),
            "lodo_change_low": ("Its change, from", "{:+.3f}"),
            "lodo_change_high": ("to", "{:+.3f}"),
        },
    ),
    "False signal": (
        "A pooled rank test with the phenotype shuffled within batches should find no associations "
        "(q < 0.05), and pass 5% of features at p < 0.05. These are means of 40 shuffles, "
        "which keep each subject's samples together. A recipe that protects a column is run again "
        "on each of five shuffles of it.",
        {
            "false_associations": ("False associations", "{:.1f}"),
            "false_positive_rate": ("False positive rate", PERCENT_FINE),
            "false_positive_rate_protected": ("Rate for the worst protected column", PERCENT_FINE),
            "false_positive_rate_unprotected": ("The same, unprotected", PERCENT_FINE),
        },
    ),
    "Replicates": (
        "Higher is better, except for the batch's silhouette within replicate groups. pi0 is the "
        "estimated share of features that do not differ between batches.",
        {
            "silhouette_replicates": ("Silhouette of replicates", DECIMAL),
            "silhouette_batch": ("Silhouette of batch", DECIMAL),
            "omega_rle": ("Omega_RLE", DECIMAL),
            "pi0": ("pi0", DECIMAL),
        },
    ),
    "Repeated controls": (
        "The mean Bray-Curtis distance between samples of one material in different batches. Lower "
        "is better. Standards are measured as if they had been corrected; no fit sees them.",
        {
            "replicate_distance": ("Between replicates", "{:.3f}"),
            "standard_distance": ("Between standards", "{:.3f}"),
        },
    ),
}


def add_measures(
    report: Report, verdicts: Mapping[str, Verdict], label: str, headings: bool
) -> None:
    """A table for each group of measures. The first row is the baseline, and flags are marked."""
    rows = {name: verdict.measures for name, verdict in verdicts.items()}
    scores, before = pd.DataFrame(rows).T, next(iter(rows.values()))
    flagged = {name: verdict.flags for name, verdict in verdicts.items()}
    chances = Share.chances(before.index, *TECHNICAL_TERMS, "phenotype")
    confounders = {
        share.key: (f"R² of {share.column}, {share.distance}", PERCENT_FINE)
        for share in Share.among(before.index, "confounder")
    }
    for title, (caption, columns) in GROUPS.items():
        columns = columns | (confounders if "batch_accuracy" in columns else {})
        keys = [key for key in columns if key in scores and scores[key].notna().any()]
        if not keys:
            continue
        values = scores[keys].astype(float)
        if chance := {key: before[chances[key]] for key in keys if key in chances}:
            values.loc["(chance)"] = pd.Series(chance)
        tones = pd.DataFrame(
            [
                ["warning" if key in flagged.get(name, ()) else None for key in keys]
                for name in values.index
            ],
            values.index,
            keys,
        )
        names = {key: columns[key][0] for key in keys}
        if headings:
            report.heading(title)
        report.table(
            values.rename(columns=names).rename_axis(label),
            caption,
            tones.rename(columns=names).rename_axis(label),
            dict(columns.values()),
        )


def _batch_change(before: pd.Series, after: pd.Series) -> str:
    def change(key: str, form: str) -> str:
        return f"{form.format(before[key])} to {form.format(after[key])}"

    return (
        f"Batch R² goes from {change('batch_r2_braycurtis', PERCENT_FINE)} on Bray-Curtis (chance: "
        f"{before['batch_r2_chance']:.1%}) and from {change('batch_r2_aitchison', PERCENT_FINE)} "
        "on Aitchison, and a forest's accuracy at naming the batch from "
        f"{change('batch_accuracy', PERCENT)} (guessing: {before['batch_accuracy_chance']:.0%})."
    ) + "".join(
        f" The R² of '{share.column}' goes from {change(share.key, PERCENT_FINE)} on Bray-Curtis."
        for share in Share.among(before.index, "confounder")
        if share.distance == BRAY_CURTIS
    )


def _sample_change(before: pd.Series, after: pd.Series) -> str:
    """What the harm trial and any bridges show. It starts with a space, unless it is empty."""
    forms = {
        "truth_distance": " In a simulated copy of this study, a sample's distance from its truth "
        "goes from {:.3f} to {:.3f}.",
        "left_out_distance": " Between replicates that were left out of the fit, the distance goes "
        "from {:.3f} to {:.3f}.",
    }
    known = (key for key in forms if pd.notna(after.get(key)))
    return "".join(forms[key].format(before[key], after[key]) for key in known)


def _costs(after: pd.Series) -> str:
    """What the table may no longer be used for."""
    acts = [
        f"{verb} {after[key]:.0%} of the {noun}"
        for key, verb, noun in (
            ("detections_lost", "zeroes", "detections"),
            ("zeros_filled", "fills", "zeros"),
        )
        if after[key] >= 0.01
    ]
    return f" It {' and '.join(acts)}, so take richness from the uncorrected table." * bool(acts)


def headline_figures(before: pd.Series, after: pd.Series) -> str:
    """The figures of a headline. It starts with a space."""
    return f"{_sample_change(before, after)} {_batch_change(before, after)}{_costs(after)}"


def caveats(verdict: Verdict) -> str:
    return f" {sentence(verdict.caveat)}" if verdict.caveat else ""


def scores_frame(comparison: Comparison) -> pd.DataFrame:
    """The `scores` output: the measures, and the verdicts on them."""
    scores, verdicts = comparison.scores, comparison.verdicts.items()
    flags = pd.Series({name: " ".join(sentences(v.flags.values())) for name, v in verdicts})
    worded = scores.drop(columns="advice_kind").assign(
        advice=ADVICE[comparison.advice],
        batch_removed=pd.Series({name: verdict.removed for name, verdict in verdicts}),
        flags=flags.reindex(scores.index, fill_value=""),
        recommended=np.where(scores.index == comparison.recommended, "yes", "no"),
        advice_kind=comparison.advice.value,
        findings="",
    )
    stored = [
        (found.kind, found.severity.value, rounded(found.figures)) for found in comparison.findings
    ]
    worded.loc[scores.index[0], "findings"] = json.dumps(stored)
    return worded.reset_index()


def _finding(comparison: Comparison) -> tuple[str, Tone]:
    scores, advice = comparison.scores, comparison.advice
    verdict = comparison.verdicts[comparison.recommended]
    before, best = scores.iloc[0], verdict.measures
    if advice not in (Advice.CORRECT, Advice.MODEL):
        return f"No recipe is recommended. {sentence(advice.finding)}", tone(advice.finding)
    if best.name == before.name:
        return (
            "No recipe is recommended: none removed a worthwhile part of the batch effect without "
            "making something worse. Put batch in the model instead.",
            "warning",
        )
    unchecked = caveats(verdict)
    partial = verdict.least_removed < WORTHWHILE
    unchecked += " By one measure, the batch effect is still nearly whole." * partial
    failed = int((scores["not_run"] != "").sum())
    unchecked += f" {failed} of the {len(scores) - 1} recipes could not run; see below." * bool(
        failed
    )
    level = f" {', '.join(comparison.level_with)} did as well, within noise." * bool(
        comparison.level_with
    )
    tried = pd.notna(best.get("truth_distance"))
    merit = "ends closest to the truth" if tried else "removes the most batch effect"
    protected = f", protecting {best['protected']}" * bool(best["protected"])
    return (
        f"Recommended: {best.name}{protected}. Of the recipes that made nothing worse, it {merit}."
        f"{level}{headline_figures(before, best)}{unchecked}",
        "warning" if unchecked else "good",
    )


def scorecard_report(comparison: Comparison) -> Report:
    by_name = (scores := scores_frame(comparison)).set_index("recipe")
    ran, before = by_name[by_name["not_run"] == ""], by_name.iloc[0]
    finding, mood = _finding(comparison)
    warnings = headline_warnings(comparison.findings)
    report = Report(
        "Comparison of corrections", finding + warnings, "warning" if warnings else mood
    )
    if (advice := comparison.advice) is Advice.MODEL:
        report.notes([sentence(advice.finding)], "warning")

    panels = {}
    for key, chance in Share.chances(before.index, "batch").items():
        panel = charts.grouped_bars(ran[[key]], "", tickformat=".1~%", rangemode="tozero")
        tints = np.where(ran["flags"] != "", charts.colour(5), charts.colour(0)).astype(object)
        tints[0] = charts.GREY
        panel["data"][0].update(marker={"color": tints}, hoverinfo="x+y")
        level = {"type": "scatter", "mode": "lines", "name": "chance", "x": ran.index}
        panel["data"].append(
            level | {"y": [before[chance]] * len(ran), "line": {"color": "black", "dash": "dot"}}
        )
        panels[GROUPS["Batch removed"][1][key][0]] = panel
    report.chart(
        "batch-removed",
        charts.side_by_side(panels, share_y=False),
        "Nearer to the dotted line of chance is better. A recipe in orange made something worse.",
    )
    outcome = by_name["flags"].mask(by_name["flags"] == "", "Nothing got worse.")
    for name, verdict in comparison.verdicts.items():
        if verdict.caveat and verdict.caveat.kind == "over-corrected":
            outcome[name] = f"{by_name['flags'][name]}{caveats(verdict)}".strip()
    for key in by_name.columns.intersection(["lodo_auc", "lodo_pearson"]):
        outcome += np.where(by_name[key].isna(), " Its LODO score could not be checked.", "")
    outcome = outcome.mask(by_name["not_run"] != "", "Not run. " + by_name["not_run"])
    outcome.iloc[0] = "The uncorrected table."
    overview = pd.DataFrame(
        {"Batch effect removed": by_name["batch_removed"].round(2) + 0.0, "Outcome": outcome}
    )
    if "most_moved" in by_name:
        overview.insert(1, "Samples moved most", by_name["most_moved"])
    if (by_name["protected"] != "").any():
        overview.insert(0, "Protected", by_name["protected"])
    tones = np.select(
        [by_name["recommended"] == "yes", by_name["flags"] != ""], ["good", "warning"], ""
    )
    report.table(
        overview.rename_axis("Recipe"),
        "The share removed is the mean, over the measures of the batch and any confounders, "
        "of the way to chance. "
        + subsample_note(int(before["samples_measured"]), int(before["samples"])),
        pd.DataFrame({"Outcome": tones}, by_name.index.rename("Recipe")),
        {"Batch effect removed": PERCENT},
    )
    add_measures(report, comparison.verdicts, "Recipe", headings=True)
    report.download("scores.tsv", scores.drop(columns="findings"), "Every measure of every recipe.")
    if comparison.findings:
        add_reading(report, comparison.findings)
    return report
