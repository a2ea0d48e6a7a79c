"""The report of check-design, whose sections the report of correct shares."""

import pandas as pd

from ..core.evaluate.design_check import DesignCheck, Standing
from ..core.evaluate.permutation import Statistic
from ..core.runtime.errors import name_some
from ..core.study.columns import is_labels
from ..core.study.encoding import members
from . import charts
from .findings import ADVICE, sentence, sentences, tone
from .page import Report
from .study import FOUND, add_agreement, add_factors, add_reading, headline_warnings, size_of
from .wording import p_value, subsample_note

MOST_BATCHES_CHARTED = 100
MOST_LEVELS_SHOWN = 12


def _factors_sentence(check: DesignCheck) -> str:
    if len(factors := check.effects.factors) == 1:
        return f" The effect is {size_of(factors[0])}." * factors[0].detected
    parts = []
    for standing in Standing:
        listed = ", ".join(
            f"'{factor.name}'"
            + f" ({size_of(factor)}: up to {factor.excess:.1%} beyond chance)" * (standing in FOUND)
            for factor in sorted(factors, key=lambda factor: -factor.excess)
            if check.standings[factor.name] is standing
        )
        parts += [f" {standing.value.capitalize()}: {listed}."] * bool(listed)
    return "".join(parts)


def _finding(check: DesignCheck) -> str:
    test = check.effects.batch.tests[distance := check.effects.batch.clearest]
    forest = check.effects.accuracy
    finding = (
        f"'{check.batch.name}' explains {test.value:.1%} of the {distance} variance (chance: "
        f"{test.chance:.1%}, {p_value(test.p_value)}), and a random forest names it for "
        f"{forest.value:.0%} of samples (guessing: {forest.chance:.0%}).{_factors_sentence(check)}"
    )
    if check.confounding and check.phenotype is not None:
        finding += (
            f" The association of '{check.batch.name}' with '{check.phenotype.name}' is "
            f"{check.confounding.cramers_v:.2f}, on a scale of 0 to 1."
        )
    return f"{finding}{headline_warnings(check.findings)} Advice: {ADVICE[check.advice]}."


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
        f"{found.effective_samples:,.0f} independent samples of a design with the same mix in "
        "every batch."
    )
    if found.unbalanced:
        report.text(f"The mix in '{found.oddest_batch}' adds most to the imbalance.")
    if others := [name for name in check.unbalanced if name != check.batch.name]:
        report.text(f"The mix differs much between the levels of {name_some(others)}.")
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
    if check.uneven_depth:
        report.text(sentence(check.uneven_depth))
    report.charts("batches", panels, "Show", "Whiskers run from 5% to 95%.")
    report.table(check.per_batch.rename_axis(check.batch.name))
    report.download("batches.tsv", check.per_batch, "Each batch's size, depth and features.")


def _terms(check: DesignCheck) -> dict[str, dict[str, Statistic]]:
    terms = {factor.name: factor.tests for factor in check.effects.factors}
    if check.phenotype is not None and check.effects.phenotype:
        terms[f"{check.phenotype.name}, within batches"] = check.effects.phenotype
    return terms


def _variance_table(check: DesignCheck) -> pd.DataFrame:
    rows = [
        (term, distance, test.value, test.chance, test.p_value)
        for term, tests in _terms(check).items()
        for distance, test in tests.items()
    ]
    return pd.DataFrame(rows, columns=["term", "distance", "R²", "R² by chance", "p"])


def design_report(check: DesignCheck, agreement: pd.DataFrame) -> Report:
    mood = "warning" if headline_warnings(check.findings) else tone(check.advice.finding)
    report = Report("Design check", _finding(check), mood)
    report.notes(sentences([check.disjoint]), "warning")
    report.heading("Variance explained")
    variance = _variance_table(check)
    excess = {
        term: {d: test.excess for d, test in tests.items()} for term, tests in _terms(check).items()
    }
    bars = charts.grouped_bars(pd.DataFrame(excess).T, "R² beyond chance", tickformat=".1~%")
    report.chart("variance", bars)
    add_factors(report, check)
    report.table(
        variance,
        "PERMANOVA, with permutations within subjects where a column varies in them, and of whole "
        "subjects where it does not. The phenotype's R² is its share of what the technical factors "
        "leave. " + subsample_note(check.effects.accuracy.n_samples, len(check.batch)),
    )
    report.download("variance.tsv", variance, "This table.")
    add_agreement(report, agreement)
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
    add_reading(report, check.findings)
    report.heading("Advice")
    report.notes([sentence(check.advice.finding)], tone(check.advice.finding))
    return report
