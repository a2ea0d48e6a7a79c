"""The distances between a table's samples."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..numerics.distances import METRICS, TILE
from ..runtime.errors import InputError, counted, name_some
from ..runtime.parallel import blocks, pmap
from ..runtime.resources import require_memory
from ..study.table import ABUNDANCES, Table


@dataclass(frozen=True, eq=False)
class Distances:
    """A symmetric matrix with a zero diagonal."""

    values: np.ndarray
    sample_ids: pd.Index


def check_distances(distances: Distances) -> None:
    """Refuse a matrix that is not one of distances. Importing it checked only its header."""
    values, ids = distances.values, distances.sample_ids
    if ids.has_duplicates:
        raise InputError(f"The distance matrix repeats {name_some(ids[ids.duplicated()])}.")

    def faulty(rows: slice) -> np.ndarray:
        part = values[rows, : rows.stop]
        sound = (part == values[: rows.stop, rows].T) & (part >= 0) & (part < np.inf)
        return ~sound.all(axis=1) | (np.diagonal(part, rows.start) != 0)

    if len(bad := ids[np.concatenate(pmap(faulty, blocks(len(ids), 1, TILE // 4)))]):
        raise InputError(
            "Distances must be finite, not negative, the same both ways, and 0 from a sample to "
            f"itself. That fails for {counted(len(bad), 'sample')}: {name_some(bad)}. "
            "Compute the matrix again, without empty samples."
        )


def distances(table: Table, metric: str) -> Distances:
    if metric in ("braycurtis", "jaccard") and table.scale not in ABUNDANCES:
        raise InputError(
            f"{metric} needs counts or proportions, and this table is on a log scale. Use "
            "`euclidean` (Aitchison distance on CLR values), or run `to-relative-frequency` first."
        )
    if metric in ("spearman", "kendall") and len(
        flat := table.sample_ids[np.ptp(table.values, axis=1) == 0]
    ):
        raise InputError(
            f"{metric} needs features to rank, but all are equal in "
            f"{counted(len(flat), 'sample')}: {name_some(flat)}. "
            "Remove them, or use another metric."
        )
    n_samples = table.shape[0]
    copies = 4 if metric == "kendall" else 1.2
    require_memory(
        copies * (8 * n_samples**2 + table.values.nbytes),
        f"A distance matrix of {n_samples:,} samples",
        "Keep fewer samples with `qiime feature-table filter-samples`.",
    )
    return Distances(METRICS[metric](table.values), table.sample_ids)
