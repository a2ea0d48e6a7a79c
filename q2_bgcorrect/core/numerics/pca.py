"""Principal components of a table, with features centred and not scaled."""

from dataclasses import dataclass

import numpy as np

from ..runtime.parallel import CACHE_CELLS, PRODUCT_CELLS, matmul, sum_over_rows
from .eigen import axis_signs, top_eigenpairs, top_eigenpairs_dense

LARGEST_DENSE = 1000  # Past this many samples and features, iteration beats a Gram matrix.
NEGLIGIBLE_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False)
class Components:
    means: np.ndarray  # Features.
    loadings: np.ndarray  # Features x components, orthonormal.
    scores: np.ndarray  # Samples x components.
    variances: np.ndarray
    total_variance: float

    @property
    def explained(self) -> np.ndarray:
        return self.variances / self.total_variance


def most_components(shape: tuple[int, int]) -> int:
    return min(shape[0] - 1, shape[1])


def principal_components(values: np.ndarray, count: int, tolerance: float = 1e-9) -> Components:
    """The top `count` components, or fewer if the table's rank is lower."""
    n_samples, n_features = values.shape
    count = max(min(count, most_components((n_samples, n_features))), 1)
    means = values.mean(axis=0)
    total = sum_over_rows(
        (n_samples, n_features), lambda rows: np.square(values[rows] - means).sum()
    )

    def project(loadings: np.ndarray) -> np.ndarray:
        return matmul(values, loadings) - means @ loadings

    def back_project(scores: np.ndarray) -> np.ndarray:
        parts = sum_over_rows(
            (n_samples, n_features), lambda rows: scores[rows].T @ values[rows], PRODUCT_CELLS
        )
        return parts.T - np.outer(means, scores.sum(axis=0))

    by_samples = n_samples <= n_features
    tall = values.T if by_samples else values

    def gram_product(vectors: np.ndarray) -> np.ndarray:
        """Each block is multiplied both ways while it is in the cache."""

        def of_block(part: slice) -> np.ndarray:
            shift = np.outer(means[part], vectors.sum(axis=0)) if by_samples else means @ vectors
            inner = (tall[part] @ vectors - shift).T
            centre = inner @ means[part, None] if by_samples else np.outer(inner.sum(axis=1), means)
            return inner @ tall[part] - centre

        return sum_over_rows(tall.shape, of_block, max(2 * CACHE_CELLS, 64 * tall.shape[1])).T

    if tall.shape[1] <= max(LARGEST_DENSE, 10 * count):
        gram = sum_over_rows(
            tall.shape,
            lambda part: _gram(tall[part] - (means[part, None] if by_samples else means)),
            PRODUCT_CELLS,
        )
        squares, vectors = top_eigenpairs_dense(gram, count)
    else:
        squares, vectors = top_eigenpairs(gram_product, tall.shape[1], count, tolerance)

    real = squares > NEGLIGIBLE_VARIANCE * max(
        total, NEGLIGIBLE_VARIANCE * n_samples * (means @ means)
    )
    squares, vectors = squares[real], vectors[:, real]
    loadings = back_project(vectors) / np.sqrt(squares) if by_samples else vectors
    scores = project(loadings)
    signs = axis_signs(scores)
    degrees = max(n_samples - 1, 1)
    return Components(means, loadings * signs, scores * signs, squares / degrees, total / degrees)


def _gram(matrix: np.ndarray) -> np.ndarray:
    return matrix.T @ matrix
