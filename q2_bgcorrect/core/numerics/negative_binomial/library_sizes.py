"""Effective library sizes, by the trimmed mean of log ratios."""

import numpy as np

from ...runtime.parallel import pmap

RATIO_TRIM, ABUNDANCE_TRIM = 0.3, 0.05


def _untrimmed(values: np.ndarray, share: float) -> np.ndarray:
    """Mask of the values whose rank, with ties averaged, is in neither tail."""
    _, inverse, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks, cut = (np.cumsum(ties) - (ties - 1) / 2)[inverse], np.floor(len(values) * share)
    return (ranks >= cut + 1) & (ranks <= len(values) - cut)


def tmm_factors(counts: np.ndarray) -> np.ndarray:
    """The trimmed mean of log ratios to a typical sample (Robinson and Oshlack 2010)."""
    counts = counts[:, counts.any(axis=0)]
    totals = np.maximum(counts.sum(axis=1), 1)
    quartiles = np.quantile(counts, 0.75, axis=1) / totals
    if np.median(quartiles) > 0:
        typical = np.abs(quartiles - quartiles.mean()).argmin()
    else:
        typical = np.sqrt(counts).sum(axis=1).argmax()

    def log_factor(sample: int) -> float:
        both = (counts[sample] > 0) & (counts[typical] > 0)
        own, other = (counts[row, both] / totals[row] for row in (sample, typical))
        ratios = np.log2(own / other)
        variances = (1 / own - 1) / totals[sample] + (1 / other - 1) / totals[typical]
        kept = _untrimmed(ratios, RATIO_TRIM) & _untrimmed(np.log2(own * other), ABUNDANCE_TRIM)
        kept &= variances > 0
        return np.average(ratios[kept], weights=1 / variances[kept]) if kept.any() else 0.0

    logs = np.array(pmap(log_factor, range(len(counts))))
    return 2 ** (logs - logs.mean())


def library_sizes(counts: np.ndarray) -> np.ndarray:
    return np.maximum(counts.sum(axis=1), 1) * tmm_factors(counts)
