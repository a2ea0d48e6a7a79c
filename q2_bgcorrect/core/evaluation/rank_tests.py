"""Rank tests of every feature against a phenotype, with control of false discoveries."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from ..design import codes, independent_columns, members, model_matrix
from ..linear import group_residuals
from ..ranks import centred_ranks

LEAST_PREVALENCE = 0.1
FALSE_DISCOVERY_RATE = 0.05


def discoveries(p_values: np.ndarray) -> np.ndarray:
    """Mask of the tests with a Benjamini-Hochberg q below 0.05."""
    ordered = np.sort(p_values)
    passing = ordered < FALSE_DISCOVERY_RATE * np.arange(1, len(ordered) + 1) / len(ordered)
    return p_values <= ordered[passing].max(initial=-1)


def signed_rank_p(changes: np.ndarray) -> float:
    """The two-sided paired Wilcoxon test."""
    from scipy.stats import wilcoxon

    changes = np.round(changes, 10)
    return float(wilcoxon(changes[changes != 0]).pvalue) if changes.any() else 1.0


def rank_keys(values: np.ndarray) -> np.ndarray:
    """Samples x features: even whole numbers in the order of each column, for `rank_sum_p`."""
    ranks = centred_ranks(np.ascontiguousarray(values.T)).T
    return np.ascontiguousarray(2 * (ranks + len(values)), np.int32)


def rank_sum_p(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Wilcoxon's two-sided test on `rank_keys`, as a normal with tie and continuity corrections."""
    size, pairs = len(first) + len(second), len(first) * len(second)
    keys = np.vstack([first + 1, second]).T.copy()  # The lowest bit marks the first group.
    keys.sort(axis=1)
    opens_run = np.ones(keys.shape, bool)
    np.greater(keys[:, 1:], keys[:, :-1] | 1, out=opens_run[:, 1:])
    starts = np.flatnonzero(opens_run)
    ties = np.diff(starts, append=keys.size)
    marked = np.add.reduceat((keys & 1).ravel(), starts)
    offsets = size * np.arange(len(keys))
    by_feature = np.searchsorted(starts, offsets)
    twice_sum = np.add.reduceat(marked * (2 * starts + ties), by_feature)
    excess = np.abs(twice_sum - len(first) * (2 * offsets + size)) / 2
    variance = (
        pairs
        * (size**3 - np.add.reduceat(ties * ties * ties, by_feature))
        / (12 * size * (size - 1))
    )
    return np.minimum(2 * ndtr((0.5 - excess) / np.sqrt(np.maximum(variance, 1e-12))), 1)


class RankTest:
    """Kruskal and Wallis's test for labels and Spearman's for numbers, pooled or within strata."""

    def __init__(self, values: np.ndarray, strata: pd.Series | None = None) -> None:
        self.groups = np.zeros(len(values), np.intp) if strata is None else codes(strata)
        self.ranks: np.ndarray = np.empty(values.shape)
        for rows in [np.arange(len(values))] if strata is None else members(strata).values():
            self.ranks[rows] = centred_ranks(np.ascontiguousarray(values[rows].T)).T / (
                len(rows) + 1
            )

    def p_values(self, phenotype: pd.Series) -> np.ndarray:
        numeric = pd.api.types.is_numeric_dtype(phenotype)
        matrix = model_matrix(
            (phenotype.rank() if numeric else phenotype).to_frame(), len(phenotype)
        )
        matrix = matrix[:, independent_columns(matrix, self.groups)]
        if not matrix.size:
            return np.ones(self.ranks.shape[1])
        basis = np.linalg.qr(group_residuals(matrix, self.groups))[0]
        # Strata differ in how much a feature varies, and in how much they say of the phenotype.
        sizes, leverage = np.bincount(self.groups), np.square(basis).mean(axis=1)
        weights = (np.bincount(self.groups, leverage) / np.maximum(sizes - 1, 1))[self.groups]
        variances = np.maximum(weights @ np.square(self.ranks), 1e-300)
        return chdtrc(basis.shape[1], np.square(basis.T @ self.ranks).sum(axis=0) / variances)
