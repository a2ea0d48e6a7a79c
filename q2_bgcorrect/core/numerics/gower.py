"""Gower's matrix, whose eigenvectors are the principal coordinates."""

from dataclasses import dataclass

import numpy as np

from ..runtime.errors import InputError
from ..runtime.parallel import fill_rows, matmul
from ..runtime.resources import require_memory
from .distances import FEWER_SAMPLES

NEGLIGIBLE_EIGENVALUE = 1e-8  # Relative to the largest, so that units do not matter.


@dataclass(frozen=True, eq=False)
class Gower:
    """G = J A J, for the similarities A = -D∘D / 2 and the centring matrix J."""

    similarities: np.ndarray
    means: np.ndarray

    @classmethod
    def of(cls, distances: np.ndarray, fitted: np.ndarray | None = None) -> "Gower":
        """Among all samples, or those at the ascending positions `fitted`."""
        size = len(distances if fitted is None else fitted)
        require_memory(9 * size**2, f"An ordination of {size:,} samples", FEWER_SAMPLES)

        def among(rows: slice) -> np.ndarray:
            if fitted is None or size == len(distances):
                return distances[rows]
            return distances[fitted[rows]].take(fitted, 1)

        similarities = fill_rows((size, size), lambda rows: _similarities(among(rows)))
        means = similarities.mean(axis=1)
        if not means.any():
            raise InputError("All distances between the samples are 0, so there are no axes.")
        return cls(similarities, means)

    def __len__(self) -> int:
        return len(self.means)

    @property
    def trace(self) -> float:
        """The total sum of squares."""
        return -self.means.sum()

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        product = matmul(self.similarities, vectors - vectors.mean(axis=0))
        return product - product.mean(axis=0)

    def dense(self) -> np.ndarray:
        matrix = self.similarities - self.means
        matrix -= (self.means - self.means.mean())[:, None]
        return matrix


def _similarities(distances: np.ndarray) -> np.ndarray:
    return -0.5 * np.square(distances)


def project(distances: np.ndarray, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Coordinates from distances to the fitted samples, as in kernel PCA. Weights sum to 0."""
    return (_similarities(distances) - means) @ weights
