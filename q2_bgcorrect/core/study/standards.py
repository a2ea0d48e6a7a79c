"""Samples of known composition, matched to a table."""

import numpy as np

from ..runtime.errors import InputError, name_some
from .table import Table

LEAST_MATCHED = 0.5  # Of a standard's true composition, and of its reads.


def matched_standards(expected: Table, table: Table) -> Table:
    """The rows of `expected` that the table has. Refuses those that its features do not match."""
    shared = expected.sample_ids.isin(table.sample_ids)
    if not shared.any():
        raise InputError(
            f"No sample of `expected` is in the table: it has {name_some(expected.sample_ids, 3)}, "
            f"and the table {name_some(table.sample_ids, 3)}. Give each standard's true "
            "composition under the ID of the sample that it was sequenced as."
        )
    expected = expected.take(shared)
    seen = table.feature_ids[table.values.detected() > 0]
    known = expected.feature_ids.isin(seen)
    matched = expected.values.times(1.0 * known[:, None])[:, 0]
    if len(lacking := expected.sample_ids[matched < LEAST_MATCHED]):
        raise InputError(
            f"Most of what `expected` lists for {name_some(lacking, 3)} is missing from the table, "
            f"such as {name_some(expected.feature_ids[~known], 3)}; the table has "
            f"{name_some(seen, 3)}. Name the features alike in both, collapsing ASVs to taxa if "
            "need be."
        )
    truth = expected.take_features(known).detections
    if truth.lengths.max() < 2:
        raise InputError(
            "Each standard in `expected` holds only one feature, and bias is a ratio between "
            "features. Give standards that mix two or more."
        )
    read = table.select(expected.sample_ids, "the table").proportions()
    read = read.take_features(table.feature_ids.get_indexer(expected.feature_ids[known]))
    held = read.detections.stored.multiply(truth.stored > 0) @ np.ones(read.shape[1])
    if (held < LEAST_MATCHED).all():
        raise InputError(
            f"In every standard, such as {name_some(expected.sample_ids, 3)}, most reads are of "
            "features that `expected` does not list for it. Check the sample IDs and the features' "
            "names."
        )
    return expected
