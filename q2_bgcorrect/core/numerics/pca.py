"""Principal components of a table, with features centred and not scaled."""

from dataclasses import dataclass

import numpy as np

from .centred import Centred
from .eigen import axis_signs, top_eigenpairs, top_eigenpairs_dense

# Past this many samples and features, iteration beats a Gram matrix. Under a tenth of the cells
# stored, it does so sooner.
LARGEST_GRAM = 1000
NEGLIGIBLE_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False)
class Components:
    means: np.ndarray  # Features.
    loadings: np.ndarray  # Features x components, orthonormal.
    scores: np.ndarray  # Samples x components.
    variances: np.ndarray
    total_variance: float  # Before anything but the means was removed.

    @property
    def explained(self) -> np.ndarray:
        return self.variances / self.total_variance


def most_components(shape: tuple[int, int]) -> int:
    return min(shape[0] - 1, shape[1])


def principal_components(table: Centred, count: int, tolerance: float = 1e-9) -> Components:
    """The top `count` components, or fewer if the table's rank is lower."""
    (n_samples, n_features), means = table.shape, table.means
    count = max(min(count, most_components(table.shape)), 1)
    total = float(table.squares @ table.weights**2)
    by_samples, size = n_samples <= n_features, min(table.shape)

    def gram_product(vectors: np.ndarray) -> np.ndarray:
        if by_samples:
            return table.times(table.transposed_times(vectors))
        return table.transposed_times(table.times(vectors))

    if size <= max(LARGEST_GRAM * min(10 * table.values.density, 1), 10 * count):
        gram = table.sample_gram() if by_samples else table.feature_gram()
        squares, vectors = top_eigenpairs_dense(gram, count)
    else:
        squares, vectors = top_eigenpairs(gram_product, size, count, tolerance)

    level = n_samples * np.square(means * table.weights).sum()
    real = squares > NEGLIGIBLE_VARIANCE * max(total, NEGLIGIBLE_VARIANCE * level)
    squares, vectors = squares[real], vectors[:, real]
    loadings = table.transposed_times(vectors) / np.sqrt(squares) if by_samples else vectors
    scores = table.times(loadings)
    signs = axis_signs(scores)
    degrees = max(n_samples - 1, 1)
    return Components(means, loadings * signs, scores * signs, squares / degrees, total / degrees)
