"""The report of factor-contributions."""

import pandas as pd

from ..core.evaluate.factor_contributions import Contributions, taxon_counts
from ..core.methods.corrections.ruv_iii_nb import FOLLOWS_GROUPS
from ..core.runtime.errors import name_some
from ..core.study.association import Associations, associations, with_depth
from ..core.study.table import Table
from . import charts
from .page import Report, Tone
from .wording import colouring_columns

NOTABLE = 0.1  # R-squared, beyond chance.


def _finding(found: Associations, groups: pd.Series | None) -> tuple[str, Tone]:
    excess = found.excess_r_squared
    followed = [
        f"{factor} follows '{column}' (r = {found.correlations.loc[factor, column]:.2f})"
        for factor, column in excess.idxmax(axis=1).items()
        if excess.loc[factor, column] > NOTABLE
    ]
    finding = f"{'; '.join(followed)}." if followed else "No factor follows any column closely."
    if groups is not None and len(risky := excess.index[excess[groups.name] > FOLLOWS_GROUPS]):
        return (
            f"{finding} The replicate groups explain most of {name_some(risky)}, so removing that "
            "may remove biology.",
            "warning",
        )
    return finding, "neutral"


def factors_report(
    table: Table,
    factors: pd.DataFrame,
    contributions: Contributions,
    samples: pd.DataFrame,
    groups: pd.Series | None,
    taxa: pd.Series | None,
    n_affected: int,
) -> Report:
    columns, notes = colouring_columns(samples, [] if groups is None else [groups])
    columns = with_depth(columns, table.depths)
    found = associations(factors, columns)
    report = Report("Unwanted factors", *_finding(found, groups))
    report.heading("What each factor follows")
    report.chart(
        "correlations",
        charts.correlation_dots(found.correlations, found.p_values, "Factor"),
        "Canonical correlations. A column with many levels gets a high one by chance, which the "
        "F test allows for: * p < 0.05, ** p < 0.01, *** p < 0.001.",
    )
    report.scatter("factors", {"": factors}, columns)

    shares = contributions.pseudo_r_squared
    affected = {name: shares[name].sort_index().nlargest(n_affected).index for name in shares}
    n_affected = min(n_affected, len(shares))
    report.heading("Which features each factor affects")
    report.chart(
        "pseudo-r-squared",
        charts.boxes(dict(shares.items()), "Gain in pseudo-R²", "Factor"),
        "The gain in each feature's Veall-Zimmermann pseudo-R² when a factor joins a negative "
        f"binomial model of those before it; {len(shares):,} features with enough detections, in "
        f"{contributions.n_samples:,} of {table.shape[0]:,} samples.",
    )
    if taxa is not None:
        bars = charts.grouped_bars(taxon_counts(affected, taxa), "Features", "Factor")
        bars["layout"].update(barmode="stack", height=420)
        report.chart(
            "taxa", bars, f"The taxa of each factor's {n_affected} most affected features."
        )
    depths = table.values.sum(axis=1)
    reads = pd.DataFrame(
        {
            name: table.values @ table.feature_ids.isin(ids) / depths
            for name, ids in affected.items()
        }
    )
    report.chart(
        "share-of-reads",
        charts.boxes(dict(reads.items()), "Share of a sample's reads", "Factor", tickformat=".1~%"),
        f"The reads of each factor's {n_affected} most affected features.",
    )
    summary = {
        "Mean gain in the most affected": {
            k: shares.loc[ids, k].mean() for k, ids in affected.items()
        },
        "Their median share of reads": reads.median(),
        "Most affected feature": shares.idxmax(),
    }
    report.table(pd.DataFrame(summary).rename_axis("Factor"))

    report.heading("Numbers and notes")
    correlations = found.correlations.rename_axis("factor")
    report.download("correlations.tsv", correlations, "Each factor against each column.")
    by_feature = shares if taxa is None else shares.assign(taxon=taxa)
    report.download("pseudo-r-squared.tsv", by_feature, "Each feature's gain from each factor.")
    by_sample = reads.set_axis(table.sample_ids.rename("sample-id"))
    report.download("share-of-reads.tsv", by_sample, "The most affected features' reads.")
    report.notes(notes)
    return report
