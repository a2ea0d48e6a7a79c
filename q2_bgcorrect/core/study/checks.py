"""Checks on a table's values, and on the features that its batches share."""

import numpy as np
import pandas as pd

from ..numerics.sparse import Sparse
from ..numerics.sparse_rows import stack_rows
from ..runtime.errors import InputError, counted, name_some
from ..runtime.findings import Finding, warning
from ..runtime.parallel import PRODUCT_CELLS, pmap, sum_over_rows
from .encoding import members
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
        totals = table.values.totals
    if len(bad := table.sample_ids[~np.isfinite(totals)]):
        raise InputError(
            f"The {kind} has NaN or infinite values in {counted(len(bad), 'sample')}: "
            f"{name_some(bad)}. Replace them (an absent feature is 0) and import it again."
        )
    if table.scale not in ABUNDANCES:
        return
    if len(bad := table.sample_ids[table.detections.by_sample(np.minimum) < 0]):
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
    def fractional(rows: slice) -> np.ndarray:
        cells = table.detections.entries(rows)
        return cells.reduce(np.logical_or, cells.values != np.rint(cells.values)) > 0

    return table.sample_ids[np.concatenate(pmap(fractional, table.detections.parts()))]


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


def detections_by_batch(table: Table, batch: pd.Series) -> Sparse:
    """Batches x features: the number of samples in which each feature was detected."""

    def count(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        detected = table.values.detected(rows)
        features = np.flatnonzero(detected).astype(np.int32)
        return features, detected[features].astype(float)

    return Sparse(stack_rows(pmap(count, members(batch).values()), table.shape[1]))


def feature_overlap(by_batch: Sparse) -> np.ndarray:
    """Entry (a, b) is the share of batch a's detections that are of features seen in batch b."""

    def shared(part: slice) -> np.ndarray:
        detections = by_batch.feature_block(part)
        return detections @ (detections > 0).T

    overlap = sum_over_rows(by_batch.shape[::-1], shared, PRODUCT_CELLS)
    return overlap / np.maximum(by_batch.totals, 1)[:, None]


def disjoint_batches(overlap: np.ndarray, batch: pd.Series) -> Finding | None:
    """The batches that share almost no features with the rest, if any do."""
    from scipy.sparse.csgraph import connected_components

    n_groups, group = connected_components(overlap >= LEAST_OVERLAP, directed=False)
    if n_groups == 1:
        return None
    some, others = (list(batch.cat.categories[side]) for side in (group == 0, group != 0))
    return warning("disjoint-batches", column=batch.name, some=some, others=others)


def disjoint_message(column: str, some: list[str], others: list[str]) -> str:
    return (
        f"Batches in '{column}' share almost no features: {name_some(some, 3)} "
        f"against {name_some(others, 3)}. If these are ASVs, trim all reads alike and "
        "denoise again, or collapse to a taxonomic level with `qiime taxa collapse`."
    )


def require_shared_features(table: Table, batch: pd.Series) -> None:
    if found := disjoint_batches(feature_overlap(detections_by_batch(table, batch)), batch):
        raise InputError(disjoint_message(**found.figures))
