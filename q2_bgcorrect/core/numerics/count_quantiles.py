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
    (size, width), cells, detected = counts.shape, counts.entries(), counts.detected()
    step, ends = cells.values.max(initial=0) + 1, detected.cumsum()
    ordered = step * cells.features + cells.values
    ordered.sort()
    ordered -= np.repeat(step * np.arange(width), detected)
    ranks = np.arange(len(ordered), dtype=np.int32)
    ranks -= np.repeat((ends - size).astype(np.int32), detected)
    curves = csr_matrix((ordered, ranks, np.append(0, ends)), (width, size))
    return curves[:, _ranks(n_levels, size)] if size > n_levels else curves


def match_batch(
    counts: Sparse, active: np.ndarray, own: csr_matrix, wanted: csr_matrix, n_levels: int
) -> Sparse:
    """Move a batch's counts of the `active` features, zeros too, from its own curves to the wanted.

    A count gets the wanted curve's mean over the levels where the own one equals it, or else the
    wanted value where the own curve is last below it.
    """
    # How many levels lie on the ranks before each one.
    levels_before = np.searchsorted(_ranks(n_levels, own.shape[1]), np.arange(own.shape[1] + 1))

    def match(part: slice, block: np.ndarray) -> np.ndarray:
        curves, features = own[active[part]].toarray(), np.arange(block.shape[1])[:, None]
        targets = wanted[active[part]].toarray().take(_ranks(n_levels, wanted.shape[1]), axis=1)
        offsets = (max(block.max(), curves.max()) + 1) * features
        keys, queries = (curves + offsets).ravel(), block.T + offsets
        first, runs = (
            np.searchsorted(keys, queries),
            np.flatnonzero(np.diff(keys, append=np.inf)) + 1,
        )
        run_ends = np.repeat(runs, np.diff(runs, prepend=0)).take(first, mode="clip")
        last = np.where(keys.take(first, mode="clip") == queries, run_ends, first)
        low, high = (levels_before[place - features * own.shape[1]] for place in (first, last))
        sums = np.pad(targets.cumsum(axis=1), ((0, 0), (1, 0)))
        mean = (sums[features, high] - sums[features, low]) / np.maximum(high - low, 1)
        return np.where(high > low, np.rint(mean), targets[features, np.maximum(low - 1, 0)]).T

    parts = blocks(len(active), max(counts.shape[0], n_levels))
    return counts.with_features(
        active, counts.take_features(active).by_feature_blocks(match, parts)
    )
