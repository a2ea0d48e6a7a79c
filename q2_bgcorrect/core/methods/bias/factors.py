"""Bias as factors, and what the samples look like once those are divided out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ...numerics.cells import Entries
from ...numerics.sparse import Sparse
from ...runtime.parallel import CACHE_CELLS
from .constants import Constants


@dataclass(eq=False)
class Term:
    """One technical column. A sample's log factors are its level's, times its dose.

    Labels have a dose of 1. A numeric column is a single level, and its values are the doses.
    """

    codes: np.ndarray  # Each sample's level.
    logs: np.ndarray  # Levels x modelled features.
    doses: np.ndarray | None = None
    variances: np.ndarray | None = None  # Of the logs, and 0 where nothing is known of them.

    # Levels x modelled features. No factor explains an absence, so one is no evidence of bias.
    present: np.ndarray = field(default_factory=lambda: np.ones((0, 0), bool))

    @classmethod
    def blank(cls, codes: np.ndarray, width: int, doses: np.ndarray | None = None) -> "Term":
        return cls(codes, np.zeros((codes.max() + 1, width)), doses)

    def at(self, samples: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The log factors of some cells."""
        logs = self.logs.ravel().take(self.codes[samples] * self.logs.shape[1] + places)
        return logs if self.doses is None else logs * self.doses[samples]

    def mean_over(self, rows: np.ndarray) -> np.ndarray:
        doses = None if self.doses is None else self.doses[rows]
        return np.bincount(self.codes[rows], doses, len(self.logs)) @ self.logs / len(rows)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What some samples say of one term's log factors, as levels x modelled features.

    Samples are compared inside groups, so `contrast` is what is left of `weight` once each group's
    own composition has been fitted.
    """

    score: np.ndarray  # The slope of the log likelihood.
    weight: np.ndarray
    contrast: np.ndarray

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(*(getattr(self, part) + getattr(other, part) for part in vars(self)))

    @property
    def precisions(self) -> np.ndarray:
        """Those of independent estimates, one for each level, whose differences are as certain."""
        if len(self.weight) == 1:
            return self.contrast
        others = 1 - ratio(self.weight, self.weight.sum(axis=0))
        return np.where(self.contrast > 1e-9 * self.weight, ratio(self.contrast, others), 0)


@dataclass(frozen=True, eq=False)
class Found:
    """Some samples' detections of the modelled features."""

    owners: np.ndarray  # Positions among those samples.
    places: np.ndarray  # Positions among the modelled features.
    shares: np.ndarray  # Of the whole sample, after correction.


@dataclass(frozen=True, eq=False)
class Samples:
    """A table under the current estimates."""

    detections: Sparse
    modelled: np.ndarray  # Mask of the features that get factors.
    terms: Sequence[Term]  # The batch is first.
    constants: Constants

    @cached_property
    def places(self) -> np.ndarray:
        return np.where(self.modelled, self.modelled.cumsum() - 1, -1)

    @cached_property
    def width(self) -> int:
        return int(self.modelled.sum())

    def under(self, term: Term) -> "Samples":
        """With one more term."""
        return replace(self, terms=[*self.terms, term])

    def logs(self, samples: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Some cells' log factors, all terms together."""
        logs = sum((term.at(samples, places) for term in self.terms), np.zeros(len(places)))
        return np.clip(logs, -self.constants.largest_log, self.constants.largest_log, out=logs)

    def weights(self, cells: Entries, rows: np.ndarray) -> np.ndarray:
        """The cells of these samples, each divided by its factor."""
        places = self.places[cells.features]
        logs = self.logs(np.repeat(rows, cells.lengths), places) * (places >= 0)
        return cells.values * np.exp(-logs)

    def found(self, rows: np.ndarray) -> Found:
        cells = self.detections.take(rows).entries()
        values, places = self.weights(cells, rows), self.places[cells.features]
        owners, kept = np.repeat(np.arange(len(rows)), cells.lengths), places >= 0
        values /= cells.spread(cells.reduce(np.add, values))
        return Found(owners[kept], places[kept], values[kept])

    def pieces(self, rows: np.ndarray, levels: np.ndarray | None = None) -> list[np.ndarray]:
        """Cut samples into runs of few detections and, if sorted by level, of few levels."""
        cost = self.detections.lengths[rows].astype(float)
        if levels is not None:
            cost += self.width / 2 * (np.diff(levels[rows], prepend=-1) > 0)
        piece = cost.cumsum() // max(CACHE_CELLS, 4 * self.width)
        edges = [0, *np.flatnonzero(np.diff(piece)) + 1, len(rows)]
        return [rows[start:stop] for start, stop in pairwise(edges)]


def ratio(top: np.ndarray | float, bottom: np.ndarray | float) -> np.ndarray:
    """`top / bottom`, and 0 where the bottom is not positive."""
    result = np.zeros(np.broadcast_shapes(np.shape(top), np.shape(bottom)))
    return np.divide(top, bottom, out=result, where=np.greater(bottom, 0))
