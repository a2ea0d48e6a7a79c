"""A table's residuals, known by their products, so that a sparse table stays sparse."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from ..runtime.parallel import PRODUCT_CELLS, sum_over_rows
from .linear import membership
from .matrix import EVERY, Matrix


@dataclass(frozen=True, eq=False)
class Centred:
    """(I - QQ') (X - 1 means') diag(weights), for orthonormal columns Q."""

    values: Matrix
    means: np.ndarray
    squares: np.ndarray  # Each feature's, about its mean and before its weight.
    weights: np.ndarray
    removed: Any = None  # Q, dense or sparse.

    @classmethod
    def of(cls, values: Matrix, removed: Any = None) -> "Centred":
        means = values.means()
        return cls(values, means, values.squares_about(means), np.ones(values.shape[1]), removed)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def _residuals(self, vectors: np.ndarray) -> np.ndarray:
        vectors = vectors - vectors.mean(axis=0)
        return (
            vectors if self.removed is None else vectors - self.removed @ (self.removed.T @ vectors)
        )

    def times(self, right: np.ndarray) -> np.ndarray:
        """Samples x k, from features x k."""
        return self._residuals(self.values.times(self.weights[:, None] * right))

    def transposed_times(self, left: np.ndarray) -> np.ndarray:
        """Features x k, from samples x k."""
        return (self.values.weighted_sums(self._residuals(left).T) * self.weights).T

    def sample_gram(self) -> np.ndarray:
        """Samples x samples."""
        common, rare, is_common = self.values.split(shift=True)
        means, weights = self.means[is_common], self.weights[is_common]
        gram = rare.row_products(EVERY, EVERY, self.weights[~is_common] ** 2)
        gram += sum_over_rows(
            common.shape[::-1],
            lambda part: _gram(_weighted(common[:, part] - means[part], weights[part]).T),
            PRODUCT_CELLS,
        )
        return self._residuals(self._residuals(gram).T)

    def feature_gram(self) -> np.ndarray:
        """Features x features."""
        gram = sum_over_rows(
            self.shape, lambda rows: _gram(self.values.row_block(rows) - self.means), PRODUCT_CELLS
        )
        if self.removed is not None:
            shift = np.outer(self.removed.T @ np.ones(self.shape[0]), self.means)
            gram -= _gram(self.values.weighted_sums(self.removed.T) - shift)
        return gram * np.outer(self.weights, self.weights)


def _weighted(block: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return block if (weights == 1).all() else np.multiply(block, weights, out=block)


def _gram(matrix: np.ndarray) -> np.ndarray:
    return matrix.T @ matrix


def group_basis(groups: np.ndarray) -> Any:
    """Sparse orthonormal columns that span the groups, whose codes run from 0."""
    sizes = np.bincount(groups)
    return (scipy.sparse.diags(sizes**-0.5) @ membership(groups, len(sizes))).T
