"""How far a correction moved each sample."""

from typing import Any

import numpy as np
import pandas as pd

from ..runtime.errors import name_some
from ..runtime.parallel import pmap
from ..study.table import Table

# A sample was thrown if this share of its reads changed feature, and that much more than is usual
# in its batch.
THROWN, BEYOND_ITS_BATCH = 0.5, 0.4
NAMED = 3


def sample_moves(before: Table, after: Table, batch: pd.Series) -> pd.DataFrame:
    """A row for each sample, the furthest moved first: its Bray-Curtis distance from what it was,
    and the feature that changed most, with its two proportions."""

    def of_rows(rows: slice) -> np.ndarray:
        old, new = (table.detections.take(rows).closed().stored for table in (before, after))
        gaps, samples = abs(new - old), np.arange(old.shape[0])
        moved = gaps @ np.ones(gaps.shape[1]) / 2
        worst = np.zeros(len(samples), int)
        if gaps.nnz:
            owners = np.repeat(samples, np.diff(gaps.indptr))
            largest = gaps.data == gaps.max(axis=1).toarray().ravel()[owners]
            worst[owners[largest]] = gaps.indices[largest]
        return np.array([moved, worst, *(np.ravel(side[samples, worst]) for side in (old, new))])

    moved, worst, old, new = np.hstack(pmap(of_rows, before.detections.parts()))
    changed = (moved := moved.round(9)) > 0
    columns = {
        "batch": batch.to_numpy(object),
        "moved": moved,
        "feature": np.where(changed, before.feature_ids[worst.astype(int)], ""),
        "before": np.where(changed, old, np.nan),
        "after": np.where(changed, new, np.nan),
    }
    frame = pd.DataFrame(columns, before.sample_ids.rename("sample-id"))
    return frame.sort_index().sort_values("moved", ascending=False, kind="stable")


def move_scores(moves: pd.DataFrame) -> dict[str, Any]:
    moved = moves["moved"]
    usual = moved.groupby(moves["batch"]).transform("median")
    thrown = moves.index[(moved > THROWN) & (moved > usual + BEYOND_ITS_BATCH)]
    named = thrown if len(thrown) else moves.index[moved > 0]
    return {
        "move_median": moved.median(),
        "move_largest": moved.max(),
        "samples_thrown": len(thrown),
        "most_moved": name_some(named[:NAMED]),
    }
