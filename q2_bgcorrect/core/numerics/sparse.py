"""Values that cost memory and time only where a feature was detected."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csr_matrix

from ..runtime.parallel import CACHE_CELLS, blocks, imap, pmap
from .cells import Cells, Entries
from .matrix import EVERY, Matrix

# From these shares of stored cells upward, a dense layout is the faster one.
DENSE_FOR_PRODUCTS = 0.1
DENSE_FOR_TREES = 0.1
DENSE_FOR_LOGS = 0.5  # And there it is hardly larger.
BLOCK_CELLS = 1 << 19


@dataclass(frozen=True, eq=False)
class Sparse(Matrix):
    """Each value is its sample's floor, plus what is stored for its cell.

    Counts and proportions have no floors, and store no zero. A transform turns all of a sample's
    zeros into one number, which is its floor, so log-scale values store the same cells.
    """

    stored: csr_matrix  # With sorted indices.
    floors: np.ndarray | None = None

    @classmethod
    def of(cls, array: np.ndarray) -> "Sparse":
        present = np.ascontiguousarray(array) != 0
        columns = np.broadcast_to(np.arange(array.shape[1], dtype=np.int32), array.shape)[present]
        layout = array[present].astype(float), columns, np.append(0, present.sum(axis=1).cumsum())
        return cls(csr_matrix(layout, array.shape))

    @property
    def shape(self) -> tuple[int, int]:
        return self.stored.shape

    @property
    def density(self) -> float:
        return self.stored.nnz / max(self.shape[0] * self.shape[1], 1)

    @cached_property
    def lengths(self) -> np.ndarray:
        """How many features each sample has."""
        return np.diff(self.stored.indptr)

    @cached_property
    def totals(self) -> np.ndarray:
        sums = self.by_sample(np.add)
        return sums if self.floors is None else sums + self.shape[1] * self.floors

    @cached_property
    def fractional(self) -> np.ndarray:
        """Mask of the samples that have a value which is not a whole number."""

        def of_rows(rows: slice) -> np.ndarray:
            cells = self.entries(rows)
            return cells.reduce(np.logical_or, cells.values != np.rint(cells.values)) > 0

        return np.concatenate(pmap(of_rows, self.parts()))

    @cached_property
    def by_feature(self) -> Any:
        """A second copy of the stored cells, in compressed columns."""
        return self.stored.tocsc()

    @property
    def cells_per_sum(self) -> int:
        """Enough stored cells to repay a result that has an entry for each feature."""
        return max(CACHE_CELLS, 2 * self.shape[1])

    def parts(self, cells: int = CACHE_CELLS) -> list[slice]:
        """Runs of samples that have about this many stored cells."""
        cuts = np.searchsorted(self.stored.indptr, np.arange(cells, self.stored.nnz, cells))
        edges = np.unique([0, *cuts, self.shape[0]]).tolist()
        return [slice(start, stop) for start, stop in pairwise(edges)]

    def entries(self, rows: slice = EVERY) -> Entries:
        start, stop, _ = rows.indices(self.shape[0])
        span, lengths = slice(*self.stored.indptr[[start, stop]]), self.lengths[rows]
        values = self.stored.data[span]
        if self.floors is not None:
            values = values + np.repeat(self.floors[rows], lengths)
        return Entries(rows, span, lengths, self.stored.indices[span], values)

    def by_sample(self, operation: np.ufunc) -> np.ndarray:
        """Combine what is stored for each sample. One with nothing gets 0."""
        everything = Sparse(self.stored).entries()
        return everything.reduce(operation, everything.values)

    def places(self, rows: np.ndarray) -> np.ndarray:
        """Where these samples' cells lie among all of the stored cells."""
        lengths = self.lengths[rows]
        offsets = self.stored.indptr[rows] - (lengths.cumsum() - lengths)
        return np.repeat(offsets, lengths) + np.arange(lengths.sum())

    def at(self, cells: Cells) -> np.ndarray:
        return self.entries(cells.rows).values

    def at_detections(self, rule: Callable[[Entries], np.ndarray]) -> np.ndarray:
        """Every stored cell's new value."""
        values = np.empty(self.stored.nnz)

        def fill(rows: slice) -> None:
            cells = self.entries(rows)
            values[cells.span] = rule(cells)

        pmap(fill, self.parts())
        return values

    def with_stored(self, values: np.ndarray, floors: np.ndarray | None = None) -> "Sparse":
        """The same cells with other values. Without floors, those that are zero go.

        It takes `values` over, which must be a new array of which no view is kept.
        """
        if floors is not None or values.all():
            layout = values, self.stored.indices, self.stored.indptr
            return Sparse(csr_matrix(layout, self.shape), floors)
        # The values shrink in place before their columns are copied, which keeps the peak low.
        kept, lengths, filled = values != 0, np.zeros(self.shape[0] + 1, int), 0
        for cells in map(self.entries, self.parts()):
            own = values[cells.span][kept[cells.span]]
            values[filled : (filled := filled + len(own))] = own
            lengths[1:][cells.rows] = cells.reduce(np.add, 1.0 * kept[cells.span])
        values.resize(filled, refcheck=False)
        return Sparse(csr_matrix((values, self.stored.indices[kept], lengths.cumsum()), self.shape))

    def mapped(
        self,
        function: Callable[[np.ndarray, np.ndarray], np.ndarray],
        by_sample: np.ndarray,
        centred: bool = False,
    ) -> Matrix:
        """`function(value, its sample's entry)` of every cell, the zeros included.

        If `centred`, each sample's mean is then subtracted.
        """

        def whole_rows(cells: Cells) -> np.ndarray:
            block = function(cells.values, by_sample[cells.rows, None])
            return (
                np.subtract(block, block.mean(axis=1, keepdims=True), out=block)
                if centred
                else block
            )

        def above_floor(cells: Entries) -> np.ndarray:
            return function(cells.values, cells.spread(by_sample)) - cells.spread(floors)

        if self.density >= DENSE_FOR_LOGS:
            return self.everywhere(whole_rows)
        floors, gappy = np.zeros(self.shape[0]), self.lengths < self.shape[1]
        floors[gappy] = function(floors[gappy], by_sample[gappy])
        result = self.with_stored(self.at_detections(above_floor), floors)
        return (
            Sparse(result.stored, -result.by_sample(np.add) / self.shape[1]) if centred else result
        )

    def closed(self) -> "Sparse":
        """Each sample scaled to sum to 1. An empty one stays empty."""
        totals = self.totals
        return self.with_stored(
            self.at_detections(lambda cells: cells.values / cells.spread(totals))
        )

    def take(self, rows: np.ndarray | slice) -> "Sparse":
        return Sparse(self.stored[rows], None if self.floors is None else self.floors[rows])

    def take_features(self, columns: np.ndarray) -> "Sparse":
        if len(columns) == self.shape[1] and (columns == np.arange(len(columns))).all():
            return self
        stored = self.stored[:, columns]
        stored.sort_indices()
        return Sparse(stored, self.floors)

    def placed(self, columns: np.ndarray, width: int) -> "Sparse":
        """Counts or proportions, as these features of a wider table."""
        indices = columns.astype(self.stored.indices.dtype)[self.stored.indices]
        stored = csr_matrix((self.stored.data, indices, self.stored.indptr), (self.shape[0], width))
        return Sparse(stored if stored.has_sorted_indices else stored.sorted_indices())

    def with_features(self, columns: np.ndarray, replacement: "Sparse") -> "Sparse":
        """Counts or proportions in which these features, which ascend, are replaced."""
        if len(columns) == self.shape[1]:
            return replacement
        others = np.delete(np.arange(self.shape[1]), columns)
        kept, replaced = self.take_features(others), replacement.placed(columns, self.shape[1])
        if not kept.stored.nnz:
            return replaced
        return Sparse(replaced.stored + kept.placed(others, self.shape[1]).stored)

    def by_feature_blocks(
        self, make: Callable[[slice, np.ndarray], np.ndarray], parts: Sequence[slice]
    ) -> "Sparse":
        """Counts from `make(part, its features)`, of which only a few blocks are dense at once."""
        pieces = pmap(lambda part: Sparse.of(make(part, self.feature_block(part)).T).stored, parts)
        return Sparse(scipy.sparse.vstack(pieces).T.tocsr()) if pieces else self

    def scaled(self, by_sample: np.ndarray) -> "Sparse":
        values = self.stored.data * np.repeat(by_sample, self.lengths)
        return self.with_stored(values, None if self.floors is None else self.floors * by_sample)

    def row_block(self, rows: slice, out: np.ndarray | None = None) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        pointers = self.stored.indptr[start : stop + 1]
        span = slice(pointers[0], pointers[-1])
        layout = self.stored.data[span], self.stored.indices[span], pointers - pointers[0]
        block = csr_matrix(layout, (stop - start, self.shape[1])).toarray(out=out)
        return block if self.floors is None else np.add(block, self.floors[rows, None], out=block)

    def feature_block(self, columns: slice) -> np.ndarray:
        block = np.ascontiguousarray(self.by_feature[:, columns].toarray())
        return block if self.floors is None else np.add(block, self.floors[:, None], out=block)

    def dense(self) -> np.ndarray:
        array = np.empty(self.shape, self.stored.dtype)
        pmap(lambda rows: self.row_block(rows, array[rows]), blocks(*self.shape, BLOCK_CELLS))
        return array

    def split(self, shift: bool) -> tuple[np.ndarray, Matrix, np.ndarray]:
        common = self.detected() >= DENSE_FOR_PRODUCTS * self.shape[0]
        rare = self.take_features(np.flatnonzero(~common))
        if shift and self.floors is not None:
            rare = Sparse(rare.stored, self.floors - self.floors.mean())
        return self.take_features(np.flatnonzero(common)).dense(), rare, common

    def for_trees(self) -> Any:
        if self.floors is None and self.density < DENSE_FOR_TREES:
            return self.stored.astype(np.float32).tocsc()
        array = np.empty(self.shape, np.float32, "F")
        for rows in blocks(*self.shape, 4 * BLOCK_CELLS):
            array[rows] = self.row_block(rows)
        return array

    def times(self, right: np.ndarray) -> np.ndarray:
        product = self.stored @ right
        return (
            product if self.floors is None else product + np.outer(self.floors, right.sum(axis=0))
        )

    def weighted_sums(self, left: Any) -> np.ndarray:
        sums = left @ self.stored
        sums = sums.toarray() if scipy.sparse.issparse(sums) else sums
        return (
            sums if self.floors is None else np.add(sums, (left @ self.floors)[:, None], out=sums)
        )

    def row_products(self, first: slice, second: slice, weights: np.ndarray) -> np.ndarray:
        left, right = self.stored[first], self.stored[second]
        products = (left @ (right @ scipy.sparse.diags(weights)).T).toarray()
        if self.floors is not None:
            products += np.outer(left @ weights, self.floors[second])
            products += np.outer(
                self.floors[first], right @ weights + weights.sum() * self.floors[second]
            )
        return products

    def sum_of_squares(self) -> float:
        floors = np.zeros(self.shape[0]) if self.floors is None else self.floors
        from_floors = floors @ (2 * self.totals - self.shape[1] * floors)
        return float(self.stored.data @ self.stored.data + from_floors)

    def squares_about(self, centres: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        part = self if rows is None else self.take(rows)
        size, width = part.shape
        floors = np.zeros(size) if part.floors is None else part.floors

        def sums(cells: Entries) -> np.ndarray:
            own = centres[cells.features]
            terms = np.square(cells.values - own), np.square(cells.spread(floors) - own)
            return np.array([np.bincount(cells.features, term, width) for term in terms])

        stored, replaced = part.summed(sums)
        # What the feature would have if it were absent everywhere, less the cells where it is not.
        absent = size * (floors.var() + np.square(floors.mean() - centres)) - replaced
        return stored + np.maximum(absent, 0) * (part.detected() < size)

    def detected(self, rows: np.ndarray | None = None) -> np.ndarray:
        if rows is None:
            return self._detected
        width, indices, starts = self.shape[1], self.stored.indices, self.stored.indptr
        counts = np.zeros(width, int)
        for part in blocks(len(rows), int(self.lengths[rows].mean()), self.cells_per_sum):
            spans = zip(starts[rows[part]].tolist(), starts[rows[part] + 1].tolist(), strict=True)
            counts += np.bincount(np.concatenate([indices[a:b] for a, b in spans]), None, width)
        return counts

    @cached_property
    def _detected(self) -> np.ndarray:
        width = self.shape[1]
        return Sparse(self.stored).summed(lambda cells: np.bincount(cells.features, None, width))

    def summed(self, of_cells: Callable[[Entries], np.ndarray]) -> Any:
        """Add up, over all stored cells, something that has an entry for each feature."""
        parts = self.parts(self.cells_per_sum)
        return sum(imap(lambda rows: of_cells(self.entries(rows)), parts))
