"""Leading eigenvectors of large symmetric matrices, with deterministic signs."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from ..runtime.errors import InputError
from ..runtime.progress import Progress

Operator = Callable[[np.ndarray], np.ndarray]

LEAST_BASIS = 32
MOST_RESTARTS = 1000


def axis_signs(vectors: np.ndarray) -> np.ndarray:
    """The sign that makes each column's largest entry positive."""
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    return np.where(largest < 0, -1.0, 1.0)


def top_eigenpairs_dense(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest eigenvalues, descending, and their eigenvectors in columns."""
    size = len(matrix)
    values, vectors = scipy.linalg.eigh(
        matrix, subset_by_index=(size - count, size - 1), check_finite=False
    )
    return values[::-1], vectors[:, ::-1]


def top_eigenpairs(
    apply: Operator, size: int, count: int, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """As `top_eigenpairs_dense`, for a matrix known by its products. `count` is under `size`."""
    from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

    progress, start = Progress("Finding components"), np.random.default_rng(0).standard_normal(size)
    scale = np.linalg.norm(apply(start[:, None])) / np.linalg.norm(start)
    if not scale:
        return np.zeros(count), np.eye(size, count)
    products = 0

    def shifted(vector: np.ndarray) -> np.ndarray:
        """ARPACK's tolerance is relative to each eigenvalue, so none may be zero."""
        nonlocal products
        products += 1
        progress.update(f"step {products:,}")
        return apply(vector.reshape(size, 1)).ravel() / scale + vector.ravel()

    operator = LinearOperator((size, size), shifted, dtype=float)
    basis = min(size, max(3 * count, LEAST_BASIS))
    try:
        values, vectors = eigsh(
            operator, count, which="LA", v0=start, ncv=basis, maxiter=MOST_RESTARTS, tol=tolerance
        )
    except ArpackNoConvergence as error:
        raise InputError(f"The top {count} components did not converge. Ask for fewer.") from error
    order = np.argsort(-values, kind="stable")
    return (values[order] - 1) * scale, vectors[:, order]
