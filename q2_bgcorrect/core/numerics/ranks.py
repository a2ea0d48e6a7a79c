"""Ranks along rows, for data that are mostly ties at the minimum."""

import numpy as np

from ..runtime.parallel import fill_rows


def centred_ranks(values: np.ndarray) -> np.ndarray:
    """For each value, how many in its row are lower less how many are higher."""

    def ranks(rows: slice) -> np.ndarray:
        result = np.empty_like(values[rows])
        for out, row in zip(result, values[rows], strict=True):
            above = np.flatnonzero(row > row.min())
            n_lowest = len(row) - len(above)
            _, inverse, ties = np.unique(row[above], return_inverse=True, return_counts=True)
            out[:] = n_lowest - len(row)
            out[above] = (2 * (n_lowest + np.cumsum(ties)) - ties - len(row))[inverse]
        return result

    return fill_rows((len(values), values.shape[1]), ranks)
