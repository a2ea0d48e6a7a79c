"""The report of pc-covariate-heatmap."""

import pandas as pd

from ..core.evaluate.pc_profile import Survey
from . import charts
from .findings import sentences
from .page import Report, Tone
from .study import add_reading
from .wording import p_value

NOTABLE_SHARE = 0.02


def _finding(survey: Survey) -> tuple[str, Tone]:
    profiles, accuracies = list(survey.profiles.values()), survey.accuracies
    before, column = profiles[0], survey.leading
    share, correlations = before.variance_shares[column], before.associations.correlations[column]
    top = f"the top {len(before.explained)} components"
    if share < NOTABLE_SHARE:
        finding = f"No column explains more than {NOTABLE_SHARE:.0%} of the variance in {top}."
    else:
        finding = (
            f"Of all columns, '{column}' explains most of the variance in {top}: {share:.1%}, "
            f"most clearly on {correlations.idxmax()} (r = {correlations.max():.2f})."
        )
    if len(profiles) == 1:
        return finding, "neutral"
    finding += (
        f" In the second table, '{column}' explains {profiles[1].variance_shares[column]:.1%}."
    )
    if not accuracies:
        return finding, "neutral"
    first, second = accuracies
    finding += (
        f" A random forest names it for {first.value:.0%} of samples before and {second.value:.0%} "
        f"after (guessing: {first.chance:.0%})."
    )
    if survey.easier_to_name:
        return (
            f"{finding} So it has become easier to detect, in ways that components miss. On a "
            "log scale, that comes from shifting the zeros; `to-relative-frequency` restores them.",
            "warning",
        )
    return finding, "neutral"


def pc_heatmap_report(survey: Survey) -> Report:
    profiles = survey.profiles
    report = Report("Principal components and metadata", *_finding(survey))
    report.notes(sentences([survey.disjoint]), "warning")

    report.heading("What each component follows")
    panels = {}
    for title, profile in profiles.items():
        labels, found = profile.labelled_scores().columns, profile.associations
        panels[title] = charts.correlation_dots(
            found.correlations.set_axis(labels), found.p_values, "Component (variance explained)"
        )
    report.chart(
        "correlations",
        charts.side_by_side(panels),
        "Canonical correlation of each component with each column. F test, not adjusted for the "
        "number of tests: * p < 0.05, ** p < 0.01, *** p < 0.001.",
    )
    if survey.change:
        before, after, p = survey.change
        report.text(
            f"The mean correlation is {before:.3f} before and {after:.3f} after "
            f"(paired Wilcoxon signed-rank test, {p_value(p)})."
        )
    shares = pd.DataFrame({title: profile.variance_shares for title, profile in profiles.items()})
    report.chart(
        "variance-by-column",
        charts.grouped_bars(shares, "Share of the components' variance", tickformat=".1~%"),
        "Each column taken alone, less what a random column with as many levels would explain.",
    )

    report.heading("Samples")
    scores = {title: profile.labelled_scores() for title, profile in profiles.items()}
    report.scatter("components", scores, survey.columns, survey.leading)

    report.heading("Numbers and notes")
    for (title, profile), suffix in zip(profiles.items(), ("", "-after"), strict=False):
        found = profile.associations
        report.download(f"correlations{suffix}.tsv", found.correlations, f"{title}: correlations.")
        report.download(f"p-values{suffix}.tsv", found.p_values, f"{title}: p-values.")
        report.download(f"scores{suffix}.tsv", profile.scores, f"{title}: sample coordinates.")
    explained = pd.DataFrame({title: profile.explained for title, profile in profiles.items()})
    report.download("variance-explained.tsv", explained, "Each component's share of the variance.")
    forest = [
        f"The forest was cross-validated on {a.n_samples:,} samples." for a in survey.accuracies[:1]
    ]
    report.notes(forest)
    add_reading(report, survey.column_notes)
    return report
