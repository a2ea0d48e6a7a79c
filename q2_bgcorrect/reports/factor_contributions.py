"""The report of factor-contributions."""

import pandas as pd

from ..core.evaluate.factor_contributions import FactorSurvey
from . import charts
from .findings import sentence
from .page import Report, Tone
from .study import add_reading


def _finding(survey: FactorSurvey) -> tuple[str, Tone]:
    correlations = survey.associations.correlations
    followed = [
        f"{factor} follows '{column}' (r = {correlations.loc[factor, column]:.2f})"
        for factor, column in survey.followed.items()
    ]
    finding = f"{'; '.join(followed)}." if followed else "No factor follows any column closely."
    if survey.biological:
        return f"{finding} {sentence(survey.biological)}", "warning"
    return finding, "neutral"


def factors_report(survey: FactorSurvey) -> Report:
    found, reads, n_affected = survey.associations, survey.reads, survey.n_affected
    report = Report("Unwanted factors", *_finding(survey))
    report.heading("What each factor follows")
    report.chart(
        "correlations",
        charts.correlation_dots(found.correlations, found.p_values, "Factor"),
        "Canonical correlations. A column with many levels gets a high one by chance, which the "
        "F test allows for: * p < 0.05, ** p < 0.01, *** p < 0.001.",
    )
    report.scatter("factors", {"": survey.factors}, survey.columns)

    shares = survey.contributions.pseudo_r_squared
    report.heading("Which features each factor affects")
    report.chart(
        "pseudo-r-squared",
        charts.boxes(dict(shares.items()), "Gain in pseudo-R²", "Factor"),
        "The gain in each feature's Veall-Zimmermann pseudo-R² when a factor joins a negative "
        f"binomial model of those before it; {len(shares):,} features with enough detections, in "
        f"{survey.contributions.n_samples:,} of {len(reads):,} samples.",
    )
    if survey.taxon_counts is not None:
        bars = charts.grouped_bars(survey.taxon_counts, "Features", "Factor")
        bars["layout"].update(barmode="stack", height=420)
        report.chart(
            "taxa", bars, f"The taxa of each factor's {n_affected} most affected features."
        )
    report.chart(
        "share-of-reads",
        charts.boxes(dict(reads.items()), "Share of a sample's reads", "Factor", tickformat=".1~%"),
        f"The reads of each factor's {n_affected} most affected features.",
    )
    summary = {
        "Mean gain in the most affected": survey.gains,
        "Their median share of reads": survey.median_reads,
        "Most affected feature": shares.idxmax(),
    }
    report.table(pd.DataFrame(summary).rename_axis("Factor"))

    report.heading("Numbers")
    correlations = found.correlations.rename_axis("factor")
    report.download("correlations.tsv", correlations, "Each factor against each column.")
    by_feature = shares if survey.taxa is None else shares.assign(taxon=survey.taxa)
    report.download("pseudo-r-squared.tsv", by_feature, "Each feature's gain from each factor.")
    report.download("share-of-reads.tsv", reads, "The most affected features' reads.")
    add_reading(report, survey.column_notes)
    return report
