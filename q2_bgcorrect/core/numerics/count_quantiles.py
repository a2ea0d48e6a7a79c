"""Each feature's quantiles of its counts in one batch, and the move from one batch's to another's.

A batch's curves are its features' sorted counts, thinned to one for each level if it has more
samples than levels. They are sparse, since a rare feature's quantiles are mostly 0.
"""

import numpy as np
from scipy.sparse import csr_matrix

from ..runtime.parallel import blocks
from .sparse import Sparse


def quantile_levels(count: int) -> np.ndarray:
    return np.arange(1, count + 1) / (count + 1)


def _ranks(n_levels: int, size: int) -> np.ndarray:
    """Where the distribution function of `size` sorted values reaches each level."""
    return np.ceil(quantile_levels(n_levels) * size - 1e-9).astype(np.intp) - 1


def empirical_curves(counts: Sparse, n_levels: int) -> csr_matrix:
    """Features x kept ranks."""
    (size, width), by_feature = counts.shape, counts.by_feature
    ranks, detected = (
        _ranks(n_levels, size) if size > n_levels else np.arange(size),
        np.diff(by_feature.indptr),
    )
    offsets = np.repeat((by_feature.data.max(initial=0) + 1) * np.arange(width), detected)
    ordered = np.sort(by_feature.data + offsets) - offsets
    lengths = len(ranks) - np.searchsorted(ranks, size - detected)  # The ranks past the zeros.
    ends = lengths.cumsum()
    columns = np.arange(ends[-1]) - np.repeat(ends - len(ranks), lengths)
    values = ordered[np.repeat(by_feature.indptr[1:] - size, lengths) + ranks[columns]]
    return csr_matrix((values, columns.astype(np.int32), np.append(0, ends)), (width, len(ranks)))


def match_batch(counts: Sparse, own: csr_matrix, wanted: csr_matrix, n_levels: int) -> Sparse:
    """Move one batch's counts, its zeros too, from its own curves to the wanted ones.

    A count gets the wanted curve's mean over the levels where the own one equals it, or else the
    wanted value where the own curve is last below it.
    """
    # How many levels lie on the ranks before each one.
    levels_before = np.searchsorted(_ranks(n_levels, own.shape[1]), np.arange(own.shape[1] + 1))

    def match(part: slice, block: np.ndarray) -> np.ndarray:
        curves, features = own[part].toarray(), np.arange(block.shape[1])[:, None]
        targets = wanted[part].toarray().take(_ranks(n_levels, wanted.shape[1]), axis=1)
        offsets = (max(block.max(), curves.max()) + 1) * features
        keys, queries = (curves + offsets).ravel(), block.T + offsets
        low = levels_before[np.searchsorted(keys, queries, "left") - features * own.shape[1]]
        high = levels_before[np.searchsorted(keys, queries, "right") - features * own.shape[1]]
        sums = np.pad(targets.cumsum(axis=1), ((0, 0), (1, 0)))
        mean = (sums[features, high] - sums[features, low]) / np.maximum(high - low, 1)
        return np.where(high > low, np.rint(mean), targets[features, np.maximum(low - 1, 0)]).T

    return counts.by_feature_blocks(match, blocks(counts.shape[1], max(counts.shape[0], n_levels)))
