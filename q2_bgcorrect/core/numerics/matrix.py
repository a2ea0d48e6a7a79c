"""What a method may ask of a table's values, whether they are held densely or sparsely.

A method for log-scale values is written once, against `Matrix` and `Cells`, and serves both. One
for counts or proportions may rely on their being `Sparse`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from ..runtime.parallel import PRODUCT_CELLS, fill_rows, matmul, sum_over_rows
from .cells import Cells, Rule, WholeRows

EVERY = slice(None)
ROUNDING = 1e-12  # A standard deviation this small, relative to the values, is no variation.


class Matrix(ABC):
    """Samples x features. Neither it nor an array that it gives is ever changed in place."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @property
    @abstractmethod
    def density(self) -> float:
        """The share of the cells that are stored."""

    @property
    @abstractmethod
    def totals(self) -> np.ndarray:
        """Each sample's sum."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> "Matrix":
        """The samples at these positions."""

    @abstractmethod
    def take_features(self, columns: np.ndarray) -> "Matrix":
        """The features at these positions."""

    @abstractmethod
    def scaled(self, by_sample: np.ndarray) -> "Matrix": ...

    @abstractmethod
    def row_block(self, rows: slice) -> np.ndarray:
        """Some samples, densely."""

    @abstractmethod
    def feature_block(self, columns: slice) -> np.ndarray:
        """Some features, densely."""

    @abstractmethod
    def dense(self) -> np.ndarray: ...

    @abstractmethod
    def at(self, cells: Cells) -> np.ndarray:
        """Its values at some detections of the table that it was made from."""

    @abstractmethod
    def split(self, shift: bool) -> "tuple[np.ndarray, Matrix, np.ndarray]":
        """The features that multiply faster densely, the rest, and the mask of the former.

        `shift` allows it to move the rest by a constant, to keep the digits of their differences.
        """

    @abstractmethod
    def for_trees(self) -> Any:
        """In single precision, and in the layout in which scikit-learn's trees grow faster."""

    @abstractmethod
    def times(self, right: np.ndarray) -> np.ndarray:
        """self @ right."""

    @abstractmethod
    def weighted_sums(self, left: Any) -> np.ndarray:
        """left @ self, for a dense or a sparse `left`."""

    @abstractmethod
    def row_products(self, first: slice, second: slice, weights: np.ndarray) -> np.ndarray:
        """self[first] @ diag(weights) @ self[second].T."""

    @abstractmethod
    def sum_of_squares(self) -> float: ...

    @abstractmethod
    def squares_about(self, centres: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Each feature's sum of squares about its centre, in all samples or in these."""

    @abstractmethod
    def detected(self, rows: np.ndarray | None = None) -> np.ndarray:
        """For each feature, how many of all samples, or of these, have it.

        Dense values no longer record that, and can only be read for it.
        """

    def feature_sums(self) -> np.ndarray:
        return self.weighted_sums(np.ones((1, self.shape[0])))[0]

    def means(self) -> np.ndarray:
        return self.feature_sums() / self.shape[0]

    def varies(self) -> np.ndarray:
        """Mask of the features that are not constant."""
        means = self.means()
        return self.squares_about(means) > self.shape[0] * (ROUNDING * means) ** 2

    def everywhere(self, rule: Rule) -> "Dense":
        """Every cell's new value."""
        return Dense(
            fill_rows(self.shape, lambda rows: rule(WholeRows(rows, self.row_block(rows))))
        )


@dataclass(frozen=True, eq=False)
class Dense(Matrix):
    array: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.array), self.array.shape[1]

    @property
    def density(self) -> float:
        return 1.0

    @property
    def totals(self) -> np.ndarray:
        return self.array.sum(axis=1)

    def take(self, rows: np.ndarray) -> "Dense":
        return Dense(self.array[rows])

    def take_features(self, columns: np.ndarray) -> "Dense":
        return Dense(self.array.take(columns, axis=1))

    def scaled(self, by_sample: np.ndarray) -> "Dense":
        return Dense(self.array * by_sample[:, None])

    def row_block(self, rows: slice) -> np.ndarray:
        return self.array[rows]

    def feature_block(self, columns: slice) -> np.ndarray:
        return np.ascontiguousarray(self.array[:, columns])

    def dense(self) -> np.ndarray:
        return self.array

    def at(self, cells: Cells) -> np.ndarray:
        return cells.pick(self.array, np.arange(len(self.array)))

    def split(self, shift: bool) -> tuple[np.ndarray, Matrix, np.ndarray]:
        return self.array, Dense(self.array[:, :0]), np.ones(self.shape[1], bool)

    def for_trees(self) -> np.ndarray:
        return np.asfortranarray(self.array, np.float32)

    def times(self, right: np.ndarray) -> np.ndarray:
        return matmul(self.array, right)

    def weighted_sums(self, left: Any) -> np.ndarray:
        if scipy.sparse.issparse(left):
            return left @ self.array
        cells = max(PRODUCT_CELLS, 16 * len(left) * self.shape[1])
        return sum_over_rows(self.shape, lambda rows: left[:, rows] @ self.array[rows], cells)

    def row_products(self, first: slice, second: slice, weights: np.ndarray) -> np.ndarray:
        return self.array[first] * weights @ self.array[second].T

    def sum_of_squares(self) -> float:
        return float(self._summed(lambda block: np.vdot(block, block), None))

    def squares_about(self, centres: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        def squares(block: np.ndarray) -> np.ndarray:
            gaps = block - centres
            return np.einsum("ij,ij->j", gaps, gaps)

        return self._summed(squares, rows)

    def detected(self, rows: np.ndarray | None = None) -> np.ndarray:
        """A transform has turned each sample's zeros into its tied minimum."""

        def count(block: np.ndarray) -> np.ndarray:
            above = block > block.min(axis=1, keepdims=True)
            above[above.sum(axis=1) == block.shape[1] - 1] = True
            return above.sum(axis=0, dtype=np.int32)

        return self._summed(count, rows)

    def _summed(self, of_block: Callable[[np.ndarray], Any], rows: np.ndarray | None) -> Any:
        shape = self.shape if rows is None else (len(rows), self.shape[1])
        return sum_over_rows(
            shape, lambda part: of_block(self.array[part if rows is None else rows[part]])
        )
