"""The distances between a table's samples."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..numerics.distances import METRICS, TILE
from ..numerics.sparse import DENSE_FOR_PRODUCTS
from ..runtime.errors import InputError, counted, name_some
from ..runtime.parallel import blocks, pmap
from ..study.size import Size
from ..study.table import ABUNDANCES, Table

SHARED_ABUNDANCE = ("braycurtis", "cityblock", "manhattan")  # These need no dense features.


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


def distance_memory(size: Size, metric: str) -> float:
    matrix = 8 * size.samples**2
    if metric == "kendall":
        return 5 * (matrix + size.dense)
    products = 0 if metric in SHARED_ABUNDANCE else 2 * size.dense_common(DENSE_FOR_PRODUCTS)
    return 1.1 * matrix + products + 2 * size.sparse + size.dense * (size.scale not in ABUNDANCES)


def distances(table: Table, metric: str) -> Distances:
    if metric in ("braycurtis", "jaccard") and table.scale not in ABUNDANCES:
        raise InputError(
            f"{metric} needs counts or proportions, and this table is on a log scale. Use "
            "`euclidean` (Aitchison distance on CLR values), or run `to-relative-frequency` first."
        )
    if metric in ("spearman", "kendall"):
        ranges = pmap(lambda rows: np.ptp(table.values.row_block(rows), 1), blocks(*table.shape))
        if len(flat := table.sample_ids[np.concatenate(ranges) == 0]):
            raise InputError(
                f"{metric} needs features to rank, but all are equal in "
                f"{counted(len(flat), 'sample')}: {name_some(flat)}. "
                "Remove them, or use another metric."
            )
    return Distances(METRICS[metric](table.values), table.sample_ids)
