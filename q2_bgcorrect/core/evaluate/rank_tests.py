"""Rank tests of every feature against a phenotype, with control of false discoveries."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..numerics.linear import group_sums, membership
from ..numerics.ranks import centred_ranks
from ..study.columns import is_labels
from ..study.encoding import joint_basis, members, orthonormal_span, widest_of
from ..study.exchange import Stratum
from .contrasts import contrasts

TESTED_PREVALENCE = 0.1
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


class RankTest:
    """Kruskal and Wallis's test for labels and Spearman's for numbers, as a score test.

    Ranks are taken within the levels of the given column that has the most, and are averaged over
    each unit of the `strata`. Each feature's variance is that of shuffles within their blocks.
    """

    def __init__(
        self, values: np.ndarray, strata: Sequence[Stratum], given: Sequence[pd.Series] = ()
    ) -> None:
        ranks, widest = np.empty(values.shape), widest_of(given)
        for rows in [np.arange(len(values))] if widest is None else members(widest).values():
            ranks[rows] = centred_ranks(np.ascontiguousarray(values[rows].T)).T / (len(rows) + 1)
        self.strata, self.given = strata, joint_basis(given, len(values))
        self.ranks = np.vstack([stratum.centred(ranks) for stratum in strata])
        starts = np.cumsum([0, *(stratum.blocks.max() + 1 for stratum in strata)])
        self.blocks = np.concatenate([s.blocks + at for s, at in zip(strata, starts, strict=False)])
        spare = np.maximum(np.bincount(self.blocks) - 1, 1)
        self.variances = group_sums(np.square(self.ranks), self.blocks, len(spare)) / spare[:, None]

    def p_values(self, phenotype: pd.Series) -> np.ndarray:
        column = phenotype if is_labels(phenotype) else phenotype.rank()
        own = joint_basis([column], len(column))
        tested = np.vstack([contrasts(stratum, own, self.given)[1] for stratum in self.strata])
        if not (basis := orthonormal_span(tested)[0]).size:
            return np.ones(self.ranks.shape[1])
        # Blocks differ in how much a feature varies, and in which contrasts they hold. So the sum
        # of squares is held against a scaled chi-square with its own mean and variance.
        mean = np.maximum(
            np.bincount(self.blocks, np.square(basis).sum(axis=1)) @ self.variances, 1e-20
        )
        degrees = basis.shape[1]
        if degrees > 1 and len(self.variances) > 1:
            by_block = membership(self.blocks, len(self.variances))
            overlaps = by_block @ (by_block @ np.square(basis @ basis.T)).T
            squared = np.einsum("bf,bf->f", self.variances, overlaps @ self.variances)
            degrees = np.maximum(mean**2 / np.maximum(squared, 1e-40), 1)
        return chdtrc(degrees, degrees * np.square(basis.T @ self.ranks).sum(axis=0) / mean)
