"""Whole counts in proportion to weights."""

import numpy as np

# Remainders that agree to this many parts are equal, so that rounding noise settles no tie.
REMAINDER_STEPS = 1 << 36


def apportion(samples: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Share each sample's total among its cells. `samples` gives each cell's, in ascending order.

    A zero weight gets no read, and every other at least one. The rest go by largest remainder,
    and among equal remainders to the first cell.
    """
    counts, positive = np.zeros(len(weights)), weights > 0
    rows, share = samples[positive], weights[positive]
    free = np.ones(len(share), bool)

    def by_row(values: np.ndarray) -> np.ndarray:
        return np.bincount(rows, values, len(totals))

    # Lifting faint features to one read takes reads from the rest, which can make others faint.
    for _ in range(len(share) + 1):
        free_weight = by_row(share * free)
        rate = (totals - by_row(~free)) / np.where(free_weight > 0, free_weight, 1.0)
        expected = np.where(free, share * rate[rows], 1.0)
        if not (faint := expected < 1).any():
            break
        free &= ~faint

    whole = np.floor(expected)
    remainders = np.rint((expected - whole) * REMAINDER_STEPS).astype(np.int64)
    order = np.argsort(2 * REMAINDER_STEPS * rows - remainders, kind="stable")
    place = np.arange(len(rows)) - np.searchsorted(rows, np.arange(len(totals)))[rows]
    whole[order] += place < (totals - by_row(whole))[rows]
    counts[positive] = whole
    return counts
