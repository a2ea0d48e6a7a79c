"""What a correction did to a table of counts or proportions."""

import numpy as np
import pandas as pd

from ..runtime.parallel import imap
from ..study.table import Table


def feature_changes(before: Table, after: Table) -> pd.DataFrame:
    """A row per feature. Abundances are mean proportions, and the change is in log2 units."""

    width = before.shape[1]

    def sums(rows: slice) -> np.ndarray:
        old, new = (table.detections.take(rows).closed() for table in (before, after))
        both = old.stored.astype(bool).multiply(new.stored)
        shared = new.stored.astype(bool).multiply(old.stored)  # The same cells, as they were.
        moves = np.abs(np.log2(both.data / shared.data))
        lost_mass = (old.stored - shared).T @ np.ones(old.shape[0])
        kept, moved = (np.bincount(both.indices, weights, width) for weights in (None, moves))
        return np.array([old.feature_sums(), new.feature_sums(), kept, lost_mass, moved])

    parts = before.detections.parts(before.detections.cells_per_sum)
    old, new, kept, lost_mass, moved = sum(imap(sums, parts), np.zeros((5, width)))
    detected = 1.0 * before.values.detected()
    lost, filled = detected - kept, after.values.detected() - kept
    columns = {
        "abundance_before": old / before.shape[0],
        "abundance_after": new / before.shape[0],
        "mean_absolute_log2_change": moved / np.maximum(detected - lost, 1),
        "detections": detected,
        "zeros_made": lost,
        "zeros_filled": filled,
        "abundance_zeroed": lost_mass / before.shape[0],
    }
    return pd.DataFrame(columns, before.feature_ids.rename("feature-id"))


def zero_changes(before: Table, after: Table) -> dict[str, int]:
    changes = feature_changes(before, after)
    erased = (changes["detections"] > 0) & (changes["abundance_after"] == 0)
    return {
        "zeros_filled": int(changes["zeros_filled"].sum()),
        "zeros_made": int(changes["zeros_made"].sum()),
        "detections_before": int(changes["detections"].sum()),
        "features_erased": int(erased.sum()),
    }
