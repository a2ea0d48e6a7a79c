"""Ranks along rows."""

import numpy as np

from ..runtime.parallel import fill_rows


def centred_ranks(values: np.ndarray) -> np.ndarray:
    """For each value, how many in its row are lower less how many are higher."""

    def ranks(rows: slice) -> np.ndarray:
        order, width = np.argsort(values[rows], axis=1), values.shape[1]
        ordered = np.take_along_axis(values[rows], order, axis=1)
        starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf))
        ties, result = np.diff(starts, append=ordered.size), np.empty(ordered.shape)
        by_place = np.repeat(2 * (starts % width) + ties - width, ties).reshape(ordered.shape)
        np.put_along_axis(result, order, by_place, axis=1)
        return result

    return fill_rows((len(values), values.shape[1]), ranks)
