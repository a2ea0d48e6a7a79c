"""Wilcoxon's rank-sum test of every feature, for many pairs of groups from one table."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr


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
