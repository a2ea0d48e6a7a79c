"""A feature's distribution in one batch, as a curve through its detected log proportions.

A value's place is given as a *tail share*: the share of the batch's samples that have more of the
feature. It runs from 0 to the feature's prevalence, so that curves line up at their abundant end
whatever each batch's limit of detection.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .cells import Entries
from .matrix import EVERY
from .sparse import Sparse

SPAN = 1024.0  # Wider than the range of a double's logarithm.
TIE_DECIMALS = 7


def log_proportions(abundances: Sparse, rows: slice = EVERY) -> Entries:
    cells = abundances.entries(rows)
    return replace(cells, values=np.log(cells.values / cells.spread(abundances.totals)))


@dataclass(frozen=True, eq=False)
class Curves:
    """There is a curve only where a batch has a feature. It is read at `n_knots` evenly spaced
    order statistics, and keeps no more points than that, nor more than it has detections."""

    n_knots: int
    features: np.ndarray
    sizes: np.ndarray  # Samples in the curve's batch.
    detected: np.ndarray  # Of those, how many have the feature.
    first: np.ndarray  # Where its points start.
    lengths: np.ndarray
    points: np.ndarray

    @classmethod
    def of(cls, cells: Entries, n_knots: int) -> "Curves":
        """From one batch's log proportions."""
        detected = np.bincount(cells.features)
        features = np.flatnonzero(detected).astype(np.int32)
        detected = detected[features].astype(np.int32)
        ordered = cells.values[np.argsort(cells.features * SPAN + cells.values)]
        lengths = np.minimum(detected, n_knots)
        first = lengths.cumsum() - lengths
        curve = np.repeat(np.arange(len(features)), lengths)
        steps = (np.arange(len(curve)) - first[curve]) * (detected - 1)[curve]
        places = steps / np.maximum(lengths - 1, 1)[curve]
        points = _between(ordered, (detected.cumsum() - detected)[curve], places)
        sizes = np.full(len(features), len(cells.lengths), np.int32)
        return cls(n_knots, features, sizes, detected, first, lengths, points)

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, which: slice | np.ndarray) -> "Curves":
        columns = self.features, self.sizes, self.detected, self.first, self.lengths
        features, sizes, detected, first, lengths = (column[which] for column in columns)
        return Curves(self.n_knots, features, sizes, detected, first, lengths, self.points)

    def by_feature(self, width: int) -> np.ndarray:
        """Each feature's place among one batch's curves, or -1."""
        places = np.full(width, -1)
        places[self.features] = np.arange(len(self))
        return places

    @cached_property
    def knots(self) -> np.ndarray:
        """Curves x knots, ascending."""
        places = np.outer(self.lengths - 1, np.arange(self.n_knots)) / (self.n_knots - 1)
        return np.maximum.accumulate(_between(self.points, self.first[:, None], places), axis=1)

    def knot_shares(self) -> np.ndarray:
        """Curves x knots: the tail share at each knot."""
        return self._shares(np.arange(len(self))[:, None], np.linspace(0, 1, self.n_knots))

    @cached_property
    def _ladder(self) -> tuple[np.ndarray, np.ndarray]:
        """All curves end to end, for one interpolation: the distinct knots, and their places."""
        keys = (self.knots + SPAN * self.features[:, None]).round(TIE_DECIMALS).ravel()
        starts = np.flatnonzero(np.diff(keys, prepend=-np.inf))
        return keys[starts], (starts + np.append(starts[1:], len(keys)) - 1) / 2

    def shares_of(self, curve: np.ndarray, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each value's tail share on its curve, and how far outside that it lies.

        Ties share one place. The curves must be one batch's, in order.
        """
        if not len(logs):
            return logs, logs
        inside = np.clip(logs, self.knots[curve, 0], self.knots[curve, -1])
        keys = (inside + SPAN * self.features[curve]).round(TIE_DECIMALS)
        places = np.interp(keys, *self._ladder) - self.n_knots * curve
        return self._shares(curve, np.clip(places / (self.n_knots - 1), 0, 1)), logs - inside

    def at(self, shares: np.ndarray) -> np.ndarray:
        """Log proportions at curves x tail shares. Past its prevalence, a curve stays level."""
        detected = self.detected[:, None]
        along = (detected - 0.5 - shares * self.sizes[:, None]) / np.maximum(detected - 1, 1)
        return read_off(self.knots, np.arange(len(self))[:, None], along)

    def _shares(self, curve: np.ndarray, along: np.ndarray) -> np.ndarray:
        return (0.5 + (1 - along) * (self.detected[curve] - 1)) / self.sizes[curve]


def _between(points: np.ndarray, first: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Interpolate `points` at fractional places, each counted from its own `first`."""
    before = places.astype(np.intp)
    beyond = places - before
    before += first
    low = points.take(before)
    return low + beyond * (points.take(before + (beyond > 0)) - low)


def read_off(curves: np.ndarray, rows: np.ndarray, along: np.ndarray) -> np.ndarray:
    """Interpolate these rows of `curves`, at fractions `along` of their length."""
    width = curves.shape[1]
    return _between(curves.ravel(), rows * np.intp(width), np.clip(along, 0, 1) * (width - 1))
