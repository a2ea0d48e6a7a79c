"""Each feature's distribution in one batch, as a few knots of its detected log proportions.

A value's place is given as a *tail share*: the share of the batch's samples that have more of the
feature. It runs from 0 to the feature's prevalence, so that curves line up at their abundant end
whatever each batch's limit of detection.
"""

from dataclasses import dataclass

import numpy as np

KNOTS = 24
SPAN = 1024.0  # Wider than the range of a double's logarithm.


@dataclass(frozen=True, eq=False)
class Detections:
    """The non-zero cells of a matrix of proportions."""

    rows: np.ndarray
    features: np.ndarray
    logs: np.ndarray

    @classmethod
    def of(cls, abundances: np.ndarray) -> "Detections":
        rows, features = np.nonzero(abundances)
        return cls(
            rows, features, np.log(abundances[rows, features] / abundances.sum(axis=1)[rows])
        )


@dataclass(frozen=True, eq=False)
class Curves:
    size: int  # Samples in the batch.
    detected: np.ndarray  # Features: samples that have it.
    knots: np.ndarray  # Features x KNOTS: evenly spaced order statistics, ascending.

    @classmethod
    def of(cls, abundances: np.ndarray) -> "Curves":
        cells = Detections.of(abundances)
        detected = np.bincount(cells.features, minlength=abundances.shape[1])
        ordered = cells.logs[np.argsort(cells.features * SPAN + cells.logs)]
        first = np.cumsum(detected) - detected
        places = first[:, None] + np.maximum(detected - 1, 0)[:, None] * np.linspace(0, 1, KNOTS)
        knots = np.interp(places, np.arange(len(ordered) + 1), np.append(ordered, 0.0))
        return cls(len(abundances), detected, np.maximum.accumulate(knots, axis=1))

    @property
    def prevalence(self) -> np.ndarray:
        return self.detected / self.size

    def knot_shares(self) -> np.ndarray:
        """Features x KNOTS: the tail share at each knot."""
        return self._shares(np.arange(len(self.knots))[:, None], np.linspace(0, 1, KNOTS))

    def shares_of(self, cells: Detections) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's tail share, and how far it lies outside its curve. Ties share one place."""
        inside = np.clip(cells.logs, self.knots[cells.features, 0], self.knots[cells.features, -1])
        # Offsetting each feature by SPAN lays all the curves end to end, for one interpolation.
        keys = (self.knots + SPAN * np.arange(len(self.knots))[:, None]).round(7).ravel()
        middles = (np.searchsorted(keys, keys) + np.searchsorted(keys, keys, "right") - 1) / 2
        places = np.interp((inside + SPAN * cells.features).round(7), keys, middles)
        along = np.clip((places - KNOTS * cells.features) / (KNOTS - 1), 0, 1)
        return self._shares(cells.features, along), cells.logs - inside

    def at(self, shares: np.ndarray) -> np.ndarray:
        """Log proportions at features x tail shares. Past its prevalence, a curve stays level."""
        detected = self.detected[:, None]
        along = (detected - 0.5 - shares * self.size) / np.maximum(detected - 1, 1)
        return read_off(self.knots, np.arange(len(shares))[:, None], along)

    def _shares(self, features: np.ndarray, along: np.ndarray) -> np.ndarray:
        return (0.5 + (1 - along) * np.maximum(self.detected[features] - 1, 0)) / self.size


def read_off(curves: np.ndarray, features: np.ndarray, along: np.ndarray) -> np.ndarray:
    """Interpolate the rows `features` of `curves`, at fractions `along` of their length."""
    places = np.clip(along, 0, 1) * (curves.shape[1] - 1)
    before = np.minimum(places.astype(np.intp), curves.shape[1] - 2)
    low, high = curves[features, before], curves[features, before + 1]
    return low + (places - before) * (high - low)
