"""Effective library sizes, by the trimmed mean of log ratios."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...runtime.parallel import blocks, pmap
from ..matrix import Matrix

RATIO_TRIM, ABUNDANCE_TRIM = 0.3, 0.05


def _log2(values: np.ndarray) -> np.ndarray:
    """The C library's, as in R. The last digit settles ties, and numpy's varies by processor."""
    return np.fromiter(map(math.log2, values.tolist()), float, len(values))


def _untrimmed(values: np.ndarray, share: float) -> np.ndarray:
    """Mask of the values whose rank, with ties averaged, is in neither tail."""
    _, inverse, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks, cut = (np.cumsum(ties) - (ties - 1) / 2)[inverse], np.floor(len(values) * share)
    return (ranks >= cut + 1) & (ranks <= len(values) - cut)


def tmm_factors(counts: Matrix) -> np.ndarray:
    """The trimmed mean of log ratios to a typical sample (Robinson and Oshlack 2010)."""
    counts = counts.take_features(np.flatnonzero(counts.feature_sums()))
    totals = np.maximum(counts.totals, 1)

    def by_sample(of_block: Callable[[slice, np.ndarray], Any]) -> np.ndarray:
        parts = blocks(*counts.shape)
        return np.concatenate(pmap(lambda rows: of_block(rows, counts.row_block(rows)), parts))

    quartiles = by_sample(lambda _, block: np.quantile(block, 0.75, axis=1)) / totals
    if np.median(quartiles) > 0:
        typical = np.abs(quartiles - quartiles.mean()).argmin()
    else:
        typical = by_sample(lambda _, block: np.sqrt(block).sum(axis=1)).argmax()
    (reference,) = counts.row_block(slice(typical, typical + 1))

    def log_factor(sample: np.ndarray, total: float) -> float:
        both = (sample > 0) & (reference > 0)
        own, other = sample[both] / total, reference[both] / totals[typical]
        ratios = _log2(own / other)
        variances = (1 / own - 1) / total + (1 / other - 1) / totals[typical]
        kept = _untrimmed(ratios, RATIO_TRIM) & _untrimmed(_log2(own * other), ABUNDANCE_TRIM)
        kept &= variances > 0
        return np.average(ratios[kept], weights=1 / variances[kept]) if kept.any() else 0.0

    logs = by_sample(lambda rows, block: list(map(log_factor, block, totals[rows])))
    return 2 ** (logs - logs.mean())


def library_sizes(counts: Matrix) -> np.ndarray:
    return np.maximum(counts.totals, 1) * tmm_factors(counts)
