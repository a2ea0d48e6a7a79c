"""Checks on a table's values, and on the features that its batches share."""

import numpy as np
import pandas as pd

from ..runtime.errors import InputError, counted, name_some
from ..runtime.parallel import blocks, pmap
from .table import ABUNDANCES, Scale, Table

# Two batches are comparable if this share of one's detections are of features that the other has.
LEAST_OVERLAP = 0.05


def check_values(table: Table) -> None:
    """Refuse values that the table's type rules out. q2-types checks none of this."""
    kind = f"FeatureTable[{table.scale.value}]"
    if 0 in table.shape:
        raise InputError(
            f"The table has {counted(table.shape[0], 'sample')} and "
            f"{counted(table.shape[1], 'feature')}. Check the filters that made it."
        )
    with np.errstate(invalid="ignore"):
        totals = table.values.sum(axis=1)
    if len(bad := table.sample_ids[~np.isfinite(totals)]):
        raise InputError(
            f"The {kind} has NaN or infinite values in {counted(len(bad), 'sample')}: "
            f"{name_some(bad)}. Replace them (an absent feature is 0) and import it again."
        )
    if table.scale not in ABUNDANCES:
        return
    if len(bad := table.sample_ids[table.values.min(axis=1) < 0]):
        raise InputError(
            f"The {kind} has negative values in {counted(len(bad), 'sample')}: {name_some(bad)}. "
            "Import values on a log scale as FeatureTable[Unconstrained]."
        )
    if len(bad := table.sample_ids[totals == 0]):
        raise InputError(
            f"The table has {counted(len(bad), 'empty sample')}: {name_some(bad)}. Remove them "
            "with `qiime feature-table filter-samples --p-min-frequency 1`."
        )


def fractional_samples(table: Table) -> pd.Index:
    return table.samples_where(lambda values: values != np.rint(values))


def require_whole_counts(table: Table, method: str) -> None:
    """Count models need counts."""
    if table.scale is not Scale.COUNTS:
        raise InputError(
            f"{method} models read counts, and this table holds proportions. "
            "Give it a FeatureTable[Frequency], or choose a method that takes proportions."
        )
    if len(bad := fractional_samples(table)):
        raise InputError(
            f"{method} models whole counts, but there are fractional values in "
            f"{counted(len(bad), 'sample')}: {name_some(bad)}. Give it raw counts or, if these "
            "are proportions, import them as FeatureTable[RelativeFrequency] and use another "
            "method."
        )


def detections_by_batch(table: Table, batch: pd.Series) -> np.ndarray:
    """Batches x features: the number of samples in which each feature was detected."""
    codes = batch.cat.codes.to_numpy()

    def count(code: int) -> np.ndarray:
        members = np.flatnonzero(codes == code)
        parts = blocks(len(members), table.shape[1])
        return sum(table.presence(members[part]).sum(axis=0, dtype=np.int32) for part in parts)

    return np.array(pmap(count, range(len(batch.cat.categories))), dtype=float)


def feature_overlap(detections: np.ndarray) -> np.ndarray:
    """Entry (a, b) is the share of batch a's detections that are of features seen in batch b."""
    return detections @ (detections > 0).T / np.maximum(detections.sum(axis=1, keepdims=True), 1)


def disjoint_batches(table: Table, batch: pd.Series) -> str | None:
    """Say which batches share almost no features with the rest, if any do."""
    from scipy.sparse.csgraph import connected_components

    overlap = feature_overlap(detections_by_batch(table, batch))
    n_groups, group = connected_components(overlap >= LEAST_OVERLAP, directed=False)
    if n_groups == 1:
        return None
    levels = batch.cat.categories
    return (
        f"Batches in '{batch.name}' share almost no features: {name_some(levels[group == 0], 3)} "
        f"against {name_some(levels[group != 0], 3)}. If these are ASVs, trim all reads alike and "
        "denoise again, or collapse to a taxonomic level with `qiime taxa collapse`."
    )


def require_shared_features(table: Table, batch: pd.Series) -> None:
    if problem := disjoint_batches(table, batch):
        raise InputError(problem)
