"""Bias as factors, and what the samples look like once those are divided out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_matrix

from ...numerics.cells import Entries
from ...numerics.matrix import EVERY
from ...numerics.sparse import Sparse
from ...runtime.parallel import CACHE_CELLS
from .constants import Constants

MOST_LEVELS = 4  # In one piece of work, roughly.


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

    def at(self, rows: np.ndarray, lengths: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The log factors of some samples' cells, of which each has `lengths`."""
        cells = np.repeat(self.codes[rows] * self.logs.shape[1], lengths)
        logs = self.logs.ravel().take(np.add(cells, places, out=cells))
        return logs if self.doses is None else logs * np.repeat(self.doses[rows], lengths)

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

    def logs(self, rows: np.ndarray, lengths: np.ndarray, places: np.ndarray) -> np.ndarray:
        """As `Term.at`, for all terms together."""
        logs = reduce(np.add, (term.at(rows, lengths, places) for term in self.terms))
        return np.clip(logs, -self.constants.largest_log, self.constants.largest_log, out=logs)

    def weights(self, cells: Entries, rows: np.ndarray) -> np.ndarray:
        """The cells of these samples, each divided by its factor."""
        return self._divided(cells, rows, self.places.take(cells.features))

    def _divided(self, cells: Entries, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
        logs = self.logs(rows, cells.lengths, places)
        logs *= places >= 0
        return np.divide(cells.values, np.exp(logs, out=logs), out=logs)

    def found(self, rows: np.ndarray) -> Entries:
        """These samples' corrected proportions, with features by their modelled places."""
        cells = self.detections.take(rows).entries()
        places = self.places.take(cells.features)
        values, lengths = self._divided(cells, rows, places), cells.lengths
        values *= cells.spread(1 / cells.reduce(np.add, values))
        if not (kept := places >= 0).all():
            lengths = cells.reduce(np.add, 1.0 * kept).astype(np.intp)
            places, values = places[kept], values[kept]
        return Entries(EVERY, EVERY, lengths, places, values)

    def pieces(self, rows: np.ndarray, levels: np.ndarray | None = None) -> list[np.ndarray]:
        """Cut samples into runs of few detections and, if sorted by level, of few levels."""
        cost = self.detections.lengths[rows].astype(float)
        if levels is not None:
            cost += max(self.width / 2, CACHE_CELLS / MOST_LEVELS) * (
                np.diff(levels[rows], prepend=-1) > 0
            )
        piece = cost.cumsum() // max(CACHE_CELLS, 4 * self.width)
        edges = [0, *np.flatnonzero(np.diff(piece)) + 1, len(rows)]
        return [rows[start:stop] for start, stop in pairwise(edges)]


def as_matrix(cells: Entries, values: np.ndarray, width: int) -> csr_matrix:
    """The cells that `Samples.found` gave, with these values."""
    layout = values, cells.features, np.append(0, cells.lengths.cumsum())
    return csr_matrix(layout, (len(cells.lengths), width))


def ratio(top: np.ndarray | float, bottom: np.ndarray | float) -> np.ndarray:
    """`top / bottom`, and 0 where the bottom is not positive."""
    result = np.zeros(np.broadcast_shapes(np.shape(top), np.shape(bottom)))
    return np.divide(top, bottom, out=result, where=np.greater(bottom, 0))
