"""Each feature's quantiles of its counts in one batch, and the move from one batch's to another's.

A batch's curves are features x levels, and sparse, since a rare feature's quantiles are mostly 0.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from ..runtime.parallel import CACHE_CELLS, blocks
from .sparse import Sparse

SIDES: Any = ("left", "right")


def quantile_levels(count: int) -> np.ndarray:
    return np.arange(1, count + 1) / (count + 1)


def empirical_curves(counts: Sparse, n_levels: int) -> csr_matrix:
    """The inverse of each feature's distribution function, at `quantile_levels`."""
    (size, width), cells, detected = counts.shape, counts.entries(), counts.detected()
    step = cells.values.max(initial=0) + 1
    ordered = np.sort(cells.features * step + cells.values)
    places = np.ceil(quantile_levels(n_levels) * size - 1e-9).astype(np.intp) - 1
    lengths = n_levels - np.searchsorted(places, size - detected)  # The levels past the zeros.
    ends, features = lengths.cumsum(), np.repeat(np.arange(width), lengths)
    levels = np.arange(len(features)) - ends[features] + n_levels
    values = ordered[detected.cumsum()[features] - size + places[levels]] - features * step
    return csr_matrix((values, levels, np.append(0, ends)), (width, n_levels))


def matched_counts(
    features: np.ndarray, counts: np.ndarray, own: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """For each count, the mean of its feature's wanted curve where the own one equals the count,
    or else its value where the own one is last below it. These curves are dense."""
    n_levels, step = own.shape[1], max(counts.max(), own.max()) + 1
    keys, queries = (own + step * np.arange(len(own))[:, None]).ravel(), counts + step * features
    low, high = (np.searchsorted(keys, queries, side) - features * n_levels for side in SIDES)
    sums = np.pad(wanted.cumsum(axis=1), ((0, 0), (1, 0)))
    mean = (sums[features, high] - sums[features, low]) / np.maximum(high - low, 1)
    return np.where(high > low, np.rint(mean), wanted[features, np.maximum(low - 1, 0)])


def match_batch(counts: Sparse, own: csr_matrix, wanted: csr_matrix) -> Sparse:
    """Move one batch's counts, its zeros too, from its own curves to the wanted ones."""

    def match(part: slice, block: np.ndarray) -> np.ndarray:
        rows, features = np.nonzero(block)
        everything = np.arange(block.shape[1])
        queries = np.append(features, everything), np.append(block[rows, features], 0 * everything)
        matched = matched_counts(*queries, own[part].toarray(), wanted[part].toarray())
        block[:] = matched[len(rows) :]
        block[rows, features] = matched[: len(rows)]
        return block

    width = max(counts.shape[0], own.shape[1])
    return counts.by_feature_blocks(match, blocks(counts.shape[1], width, 4 * CACHE_CELLS))
