"""The report of pc-covariate-heatmap."""

from collections.abc import Mapping

import pandas as pd

from ..core.evaluation.batch_accuracy import Accuracy
from ..core.evaluation.pc_profile import PcProfile, paired_change
from . import charts
from .page import Report, Tone
from .wording import column_notes, p_value

NOTABLE_SHARE = 0.02


def leading_column(profile: PcProfile) -> str:
    return profile.variance_shares.idxmax()


def _finding(profiles: list[PcProfile], accuracies: list[Accuracy]) -> tuple[str, Tone]:
    before, column = profiles[0], leading_column(profiles[0])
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
    if second.value > max(first.value, first.chance) + 0.05:
        return (
            f"{finding} So it has become easier to detect, in ways that components miss. On a "
            "log scale, that comes from shifting the zeros; `to-relative-frequency` restores them.",
            "warning",
        )
    return finding, "neutral"


def pc_heatmap_report(
    profiles: Mapping[str, PcProfile],
    metadata: pd.DataFrame,
    left_out: Mapping[str, str],
    accuracies: list[Accuracy],
    notes: list[str],
) -> Report:
    """`profiles` holds one table's, or those before and after, by panel title."""
    first = next(iter(profiles.values()))
    report = Report(
        "Principal components and metadata", *_finding(list(profiles.values()), accuracies)
    )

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
    if len(profiles) == 2:
        before, after, p = paired_change(*profiles.values())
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
    report.scatter("components", scores, metadata, leading_column(first))

    report.heading("Numbers and notes")
    for (title, profile), suffix in zip(profiles.items(), ("", "-after"), strict=False):
        found = profile.associations
        report.download(f"correlations{suffix}.tsv", found.correlations, f"{title}: correlations.")
        report.download(f"p-values{suffix}.tsv", found.p_values, f"{title}: p-values.")
        report.download(f"scores{suffix}.tsv", profile.scores, f"{title}: sample coordinates.")
    explained = pd.DataFrame({title: profile.explained for title, profile in profiles.items()})
    report.download("variance-explained.tsv", explained, "Each component's share of the variance.")
    if accuracies:
        notes = [*notes, f"The forest was cross-validated on {accuracies[0].n_samples:,} samples."]
    report.notes(notes + column_notes(metadata, left_out))
    return report
