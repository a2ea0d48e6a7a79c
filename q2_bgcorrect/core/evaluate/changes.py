"""What a correction did to a table of counts or proportions."""

import numpy as np
import pandas as pd

from ..runtime.parallel import sum_over_rows
from ..study.table import Table, close


def feature_changes(before: Table, after: Table) -> pd.DataFrame:
    """A row per feature. Abundances are mean proportions, and the change is in log2 units."""

    def sums(rows: slice) -> np.ndarray:
        old, new = close(before.values[rows]), close(after.values[rows])
        both = (old > 0) & (new > 0)
        ratios = np.ones(old.shape)
        ratios[both] = new[both] / old[both]
        lost = (old > 0) & ~both
        parts = old, new, old > 0, lost, (new > 0) & ~both, old * lost, np.abs(np.log2(ratios))
        return np.array([part.sum(axis=0) for part in parts])

    old, new, detected, lost, filled, lost_mass, moved = sum_over_rows(before.shape, sums)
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
