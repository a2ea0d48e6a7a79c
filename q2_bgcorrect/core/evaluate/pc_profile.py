"""What a table's top principal components follow (Briscoe et al. 2022, Figs 1 and 2)."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ..methods.transforms.log_ratio import Clr
from ..numerics.centred import Centred
from ..numerics.pca import principal_components
from ..runtime.errors import InputError
from ..runtime.findings import Finding
from ..study.association import Associations, associations
from ..study.columns import is_labels
from ..study.overlap import detections_by_batch, disjoint_batches, feature_overlap
from ..study.scan import usable_columns
from ..study.size import Size, components_memory
from ..study.study import Study
from ..study.subsample import MOST_SAMPLES
from ..study.table import ABUNDANCES, Table
from .batch_accuracy import MOST_CLASSES, Accuracy, batch_accuracy
from .rank_tests import signed_rank_p

TOLERANCE = 1e-7


@dataclass(frozen=True, eq=False)
class PcProfile:
    scores: pd.DataFrame
    explained: pd.Series
    associations: Associations

    @property
    def variance_shares(self) -> pd.Series:
        """For each column, its share of these components' variance, beyond what chance gives."""
        shares = self.explained @ self.associations.excess_r_squared / self.explained.sum()
        return shares.clip(lower=0)

    def labelled_scores(self) -> pd.DataFrame:
        return self.scores.rename(columns=lambda pc: f"{pc} ({self.explained[pc]:.1%})")


def on_log_scale(table: Table) -> Table:
    """CLR values of counts or proportions; any other table as it is."""
    return Clr().fit_transform(table) if table.scale in ABUNDANCES else table


def pc_profile(
    table: Table, metadata: pd.DataFrame, n_components: int, groupings: Sequence[pd.Series] = ()
) -> PcProfile:
    components = principal_components(Centred.of(table.values), n_components, TOLERANCE)
    if not len(components.variances):
        raise InputError("All samples are alike, so the table has no principal components.")
    names = pd.Index([f"PC{n}" for n in range(1, len(components.variances) + 1)], name="pc")
    scores = pd.DataFrame(components.scores, table.sample_ids.rename("sample-id"), names)
    return PcProfile(
        scores, pd.Series(components.explained, names), associations(scores, metadata, groupings)
    )


def paired_change(before: PcProfile, after: PcProfile) -> tuple[float, float, float]:
    """The mean correlation before and after, and the two-sided Wilcoxon signed-rank p-value."""
    shared = min(len(before.explained), len(after.explained))
    first, second = (
        p.associations.correlations.to_numpy()[:shared].ravel() for p in (before, after)
    )
    return first.mean(), second.mean(), signed_rank_p(second - first)


@dataclass(frozen=True, eq=False)
class Survey:
    """One table, or those before and after, against every usable column."""

    profiles: dict[str, PcProfile]  # By panel title.
    columns: pd.DataFrame
    column_notes: list[Finding]
    leading: str  # The column that explains most in the first table.
    accuracies: list[Accuracy]  # Of a forest at naming that column, before and after.
    disjoint: Finding | None
    change: tuple[float, float, float] | None  # Of two tables: see `paired_change`.

    @property
    def easier_to_name(self) -> bool:
        """Whether the forest names the leading column better in the second table."""
        first, second = self.accuracies
        return second.value > max(first.value, first.chance) + first.margin


def survey_memory(size: Size) -> float:
    """The peak bytes of `survey_components`, for one table."""
    log_scale = size.sparse if size.scale in ABUNDANCES else 0
    return log_scale + components_memory(size) + 2 * size.subsample(MOST_SAMPLES).held


def survey_components(
    tables: list[Table], study: Study, n_components: int, clr: bool, random_seed: int
) -> Survey:
    columns, notes = usable_columns(study, tables[0].depths)
    groupings = study.design.groupings
    if columns.empty or len(columns) < 3:
        raise InputError(
            "There is nothing to correlate: that needs three or more samples, and a metadata "
            "column that varies among them without naming each one."
        )
    profiles = {}
    for prefix, table in zip(["Before: ", "After: "] if tables[1:] else [""], tables, strict=True):
        if table.scale not in ABUNDANCES:
            title = "log-scale values"
        elif clr:
            title, table = "CLR of the abundances", on_log_scale(table)
        else:
            title, table = "proportions", table.proportions()
        profiles[prefix + title] = pc_profile(table, columns, n_components, groupings)

    leading = columns[next(iter(profiles.values())).variance_shares.idxmax()]
    accuracies, disjoint = [], None
    if is_labels(leading) and leading.nunique() <= MOST_CLASSES:
        overlap = feature_overlap(detections_by_batch(tables[0], leading))
        disjoint = disjoint_batches(overlap, leading)
        if tables[1:]:
            accuracies = [
                batch_accuracy(table, leading, random_seed, groupings) for table in tables
            ]
    change = paired_change(*profiles.values()) if tables[1:] else None
    return Survey(profiles, columns, notes, leading.name, accuracies, disjoint, change)
