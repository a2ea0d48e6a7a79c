"""Leading eigenvectors of large symmetric matrices, with deterministic signs."""

import itertools
from collections.abc import Callable

import numpy as np
import scipy.linalg

from ..runtime.errors import InputError
from ..runtime.progress import Progress

Operator = Callable[[np.ndarray], np.ndarray]

LEAST_BASIS = 24
LARGE, LARGE_BASIS = 4000, 36  # With more rows than this, a restart costs more than spare steps.
MOST_RESTARTS = 1000
CHECK_BASIS, CHECK_TOLERANCE = 7, 0.1  # Of the rough search for an eigenvalue that was missed.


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


def _arpack(
    apply: Operator, start: np.ndarray, count: int, basis: int, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh

    size = len(start)
    operator = LinearOperator((size, size), lambda v: apply(v.reshape(size, 1)), dtype=float)
    try:
        return eigsh(
            operator,
            count,
            which="LA",
            v0=start,
            ncv=min(basis, size),
            maxiter=MOST_RESTARTS,
            tol=tolerance,
        )
    except ArpackNoConvergence as error:
        raise InputError("The components did not converge. Ask for fewer.") from error


def top_eigenpairs(
    apply: Operator, size: int, count: int, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """As `top_eigenpairs_dense`, for a matrix known by its products. `count` is under `size`."""
    progress, rng, steps = (
        Progress("Finding components"),
        np.random.default_rng(0),
        itertools.count(1),
    )
    start = rng.standard_normal(size)
    scale = np.linalg.norm(apply(start[:, None])) / np.linalg.norm(start)
    if not scale:
        return np.zeros(count), np.eye(size, count)

    def shifted(vector: np.ndarray) -> np.ndarray:
        """ARPACK's tolerance is relative to each eigenvalue, so none may be zero."""
        progress.update(f"step {next(steps):,}")
        return apply(vector) / scale + vector

    def deflated(vector: np.ndarray) -> np.ndarray:
        return shifted(vector) - vectors @ ((values[:, None] - 1) * (vectors.T @ vector))

    basis = max(3 * count, LARGE_BASIS if size > LARGE else LEAST_BASIS)
    values, vectors = _arpack(shifted, start, count, basis, tolerance)
    # From one start, Lanczos can miss copies of a repeated eigenvalue. Look from others.
    for _ in range(count - 1):
        (rough,), missed = _arpack(
            deflated, rng.standard_normal(size), 1, CHECK_BASIS, CHECK_TOLERANCE
        )
        if rough <= values.min() + 100 * tolerance * values.max():
            break
        (value,), missed = _arpack(deflated, missed[:, 0], 1, LEAST_BASIS, tolerance)
        smallest = values.argmin()
        values[smallest], vectors[:, smallest] = value, missed[:, 0]
    order = np.argsort(-values, kind="stable")
    return (values[order] - 1) * scale, vectors[:, order]
