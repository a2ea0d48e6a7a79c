"""Rank tests of every feature against a phenotype, with control of false discoveries."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from ..numerics.ranks import centred_ranks
from ..study.columns import is_labels
from ..study.encoding import joint_basis, members, orthonormal_span, widest_of
from ..study.exchange import Stratum, contrasts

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


@dataclass(frozen=True, eq=False)
class SortedCells:
    """A table's cells above their feature's minimum, sorted once by feature and value.

    Any subset of the samples is then already in order, and the minima are one more run of ties.
    """

    shape: tuple[int, int]
    samples: np.ndarray
    features: np.ndarray
    runs: np.ndarray  # Equal for tied cells of one feature.

    @classmethod
    def of(cls, values: np.ndarray) -> "SortedCells":
        columns = np.ascontiguousarray(values.T)
        order = np.argsort(columns, axis=1)
        ordered = np.take_along_axis(columns, order, axis=1)
        above = ordered > ordered[:, :1]
        rises = (np.diff(ordered, axis=1, prepend=ordered[:, :1]) > 0)[above]
        parts = order[above], np.nonzero(above)[0], np.cumsum(rises)
        return cls((len(values), len(columns)), *(part.astype(np.int32) for part in parts))

    def _marks(self, *groups: np.ndarray) -> np.ndarray:
        """For each cell, the number from 1 of its sample's group, or 0."""
        marks = np.zeros(self.shape[0], np.int8)
        for number, rows in enumerate(groups, 1):
            marks[rows] = number
        return marks[self.samples]

    def among(self, rows: np.ndarray) -> "SortedCells":
        kept = np.flatnonzero(self._marks(rows) > 0)
        return SortedCells(self.shape, self.samples[kept], self.features[kept], self.runs[kept])

    def rank_sum_p(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Wilcoxon's two-sided test, as a normal with corrections for ties and continuity."""
        size, marks = len(first) + len(second), self._marks(first, second)
        kept = np.flatnonzero(marks > 0)
        starts = np.flatnonzero(np.diff(self.runs[kept], prepend=-1) > 0)
        edges = np.append(starts, len(kept))
        ties, in_first = np.diff(edges), np.diff(np.append(0, np.cumsum(marks[kept] == 1))[edges])
        bounds = np.searchsorted(self.features[kept[starts]], np.arange(self.shape[1] + 1))

        def by_feature(per_run: np.ndarray) -> np.ndarray:
            return np.diff(np.append(0, np.cumsum(per_run))[bounds])

        # Twice the first group's ranks, less their expectation: above the minimum, then at it.
        minima, first_above = size - np.diff(edges[bounds]), by_feature(in_first)
        twice = by_feature(in_first * (2 * starts + ties))
        twice += first_above * (2 * (minima - edges[bounds[:-1]]) - size)
        twice += (len(first) - first_above) * (minima - size)
        spread = (size**3 - minima**3 - by_feature(ties * ties * ties)) / (12 * size * (size - 1))
        deviations = np.sqrt(np.maximum(len(first) * len(second) * spread, 1e-12))
        return np.minimum(2 * ndtr((1 - np.abs(twice)) / 2 / deviations), 1)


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
        self.squares = np.square(self.ranks)
        starts = np.cumsum([0, *(stratum.blocks.max() + 1 for stratum in strata)])
        self.blocks = np.concatenate([s.blocks + at for s, at in zip(strata, starts, strict=False)])

    def p_values(self, phenotype: pd.Series) -> np.ndarray:
        column = phenotype if is_labels(phenotype) else phenotype.rank()
        own = joint_basis([column], len(column))
        tested = np.vstack([contrasts(stratum, own, self.given)[1] for stratum in self.strata])
        if not (basis := orthonormal_span(tested)[0]).size:
            return np.ones(self.ranks.shape[1])
        # Blocks differ in how much a feature varies, and in how much they say of the phenotype.
        sizes, leverage = np.bincount(self.blocks), np.square(basis).mean(axis=1)
        weights = (np.bincount(self.blocks, leverage) / np.maximum(sizes - 1, 1))[self.blocks]
        variances = np.maximum(weights @ self.squares, 1e-20)
        return chdtrc(basis.shape[1], np.square(basis.T @ self.ranks).sum(axis=0) / variances)
