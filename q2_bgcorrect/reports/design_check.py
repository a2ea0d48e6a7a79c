"""The report of check-design, whose sections the report of correct shares."""

import numpy as np
import pandas as pd

from ..core.evaluate.design_check import Advice, DesignCheck
from ..core.study.columns import is_labels
from ..core.study.encoding import members
from . import charts
from .page import Report, Tone
from .wording import p_value, subsample_note

MOST_BATCHES_CHARTED = 100
UNEVEN_DEPTH = 3
MOST_LEVELS_SHOWN = 12
EXPLANATIONS = {
    Advice.DISJOINT: "No method can align features that the batches do not share.",
    Advice.CONFOUNDED: "A correction would remove the biology with the batch or, if the phenotype "
    "is protected, pass the batch off as biology. Only samples that mix the two can settle it; "
    "until then, compare only groups that share a batch.",
    Advice.NO_EFFECT: "A correction would only add noise.",
    Advice.TOO_FEW: "Even a large batch effect can miss significance here, and no "
    "correction could be checked.",
    Advice.MODEL: "The batches differ much in their phenotypes, so a correction removes some of "
    "the biology, and protecting it can invent differences. For tests, use the uncorrected table "
    "with the batch as a term in the formula. A corrected one, if its report flags nothing, "
    "serves for plots and prediction.",
    Advice.CORRECT: "The compare action chooses a recipe, and correct runs it. For "
    "tests of single features, the batch as a term in the formula is still the safest.",
}


def advice_sentence(advice: Advice) -> str:
    return f"Advice: {advice.value}. {EXPLANATIONS[advice]}"


def advice_tone(advice: Advice) -> Tone:
    return "neutral" if advice in (Advice.CORRECT, Advice.NO_EFFECT) else "warning"


def _finding(check: DesignCheck) -> str:
    distance, test = next(iter(check.effects.batch.items()))
    forest = check.effects.accuracy
    finding = (
        f"'{check.batch.name}' explains {test.value:.1%} of the {distance} variance (chance: "
        f"{test.chance:.1%}, {p_value(test.p_value)}), and a random forest names it for "
        f"{forest.value:.0%} of samples (guessing: {forest.chance:.0%})."
    )
    if check.confounding and check.phenotype is not None:
        finding += (
            f" Its association with '{check.phenotype.name}' is {check.confounding.cramers_v:.2f}, "
            "on a scale of 0 to 1."
        )
    return f"{finding} Advice: {check.advice.value}."


def add_confounding(report: Report, check: DesignCheck) -> None:
    if check.confounding is None or check.phenotype is None:
        report.text("No phenotype was given, so its confounding with the batch is not checked.")
        return
    found, counts = check.confounding, check.confounding.counts
    counts = counts.set_axis(counts.columns.astype(str), axis=1).set_axis(counts.index.astype(str))
    measure = "Cramér's V" if is_labels(check.phenotype) else "The correlation ratio"
    report.text(
        f"{measure} is {found.cramers_v:.2f}. Of the {check.phenotype.count():,} samples that have "
        f"a value of '{check.phenotype.name}', {found.informative_samples:,} are in batches where "
        "it varies, and so can tell the two apart. They are worth "
        f"{found.effective_samples:,.0f} samples of a design with the same mix in every batch."
    )
    if found.unbalanced:
        expected = np.outer(counts.sum(axis=1), counts.sum()) / counts.to_numpy().sum()
        oddest = (np.square(counts - expected) / np.maximum(expected, 1e-9)).sum(axis=1).idxmax()
        report.text(f"The mix in '{oddest}' adds most to the imbalance.")
    shown = counts.head(MOST_BATCHES_CHARTED)
    if counts.shape[1] <= MOST_LEVELS_SHOWN:
        bars = charts.grouped_bars(shown, "Samples", check.batch.name)
        bars["layout"].update(barmode="stack", legend={"title": {"text": check.phenotype.name}})
        report.chart("batch-by-phenotype", bars)
        report.table(counts.rename_axis(check.batch.name))
    else:
        cells = charts.heatmap(shown, "Samples", check.batch.name, check.phenotype.name)
        report.chart("batch-by-phenotype", cells)
    report.download(
        "cross-table.tsv", counts.rename_axis(check.batch.name), "Samples in each cell."
    )


def add_batches(report: Report, check: DesignCheck) -> None:
    groups = dict(list(members(check.batch).items())[:MOST_BATCHES_CHARTED])
    titles = {"richness": "Features per sample", "depth": "Reads per sample"}
    panels = {
        titles[name]: charts.boxes(
            {level: column.iloc[rows] for level, rows in groups.items()},
            titles[name],
            check.batch.name,
            type="log" if name == "depth" else "linear",
        )
        for name, column in check.per_sample.items()
    }
    depths = check.per_batch.get("median depth")
    if depths is not None and depths.max() > UNEVEN_DEPTH * depths.min():
        report.text(
            f"The median depth of '{depths.idxmax()}' is {depths.max() / depths.min():,.0f} times "
            f"that of '{depths.idxmin()}'. Corrections that keep sample totals keep that too, so "
            "rarefy or take proportions before you compute distances."
        )
    report.charts("batches", panels, "Show", "Whiskers run from 5% to 95%.")
    report.table(check.per_batch.rename_axis(check.batch.name))
    report.download("batches.tsv", check.per_batch, "Each batch's size, depth and features.")


def _variance_table(check: DesignCheck) -> pd.DataFrame:
    terms = {check.batch.name: check.effects.batch}
    if check.phenotype is not None:
        terms[f"{check.phenotype.name}, within batches"] = check.effects.phenotype
    rows = [
        (term, distance, test.value, test.chance, test.p_value)
        for term, tests in terms.items()
        for distance, test in tests.items()
    ]
    return pd.DataFrame(rows, columns=["term", "distance", "R²", "R² by chance", "p"])


def design_report(check: DesignCheck) -> Report:
    report = Report("Design check", _finding(check), advice_tone(check.advice))
    report.notes([check.disjoint] if check.disjoint else [], "warning")
    report.heading("Variance explained")
    variance = _variance_table(check)
    shares = variance.pivot(index="term", columns="distance", values="R²")
    shares = shares.loc[variance["term"].unique(), variance["distance"].unique()]
    report.chart("variance", charts.grouped_bars(shares, "R²", tickformat=".1~%"))
    report.table(
        variance,
        "PERMANOVA. The phenotype's R² is its share of what the batch leaves. "
        + subsample_note(check.effects.accuracy.n_samples, len(check.batch)),
    )
    report.download("variance.tsv", variance, "This table.")
    report.heading("Batch against phenotype")
    add_confounding(report, check)
    report.heading("Depth, richness and shared features")
    add_batches(report, check)
    overlap = check.overlap.iloc[:MOST_BATCHES_CHARTED, :MOST_BATCHES_CHARTED]
    report.chart(
        "shared-features",
        charts.heatmap(
            overlap, "Share", "Detections in", "Of features also seen in", zmin=0, zmax=1
        ),
        "The share of one batch's detections that are of features which another batch has too.",
    )
    report.heading("Advice")
    report.notes([advice_sentence(check.advice)], advice_tone(check.advice))
    return report
