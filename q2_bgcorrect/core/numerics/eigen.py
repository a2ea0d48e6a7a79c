"""Leading eigenvectors of large symmetric matrices, with deterministic signs."""

from collections.abc import Callable, Generator

import numpy as np
import scipy.linalg

from ..runtime.errors import InputError
from ..runtime.progress import Progress

Operator = Callable[[np.ndarray], np.ndarray]

SPARE_VECTORS = 8
LARGEST_BASIS = 3000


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


def block_lanczos(
    apply: Operator, start: np.ndarray
) -> Generator[tuple[np.ndarray, np.ndarray, np.ndarray], np.ndarray | None, None]:
    """Grow an orthonormal Krylov basis V of a symmetric A, yielding V, AV and V'AV at each step.

    It ends when the basis spans an invariant subspace, or has `LARGEST_BASIS` columns.
    Unit vectors that are sent to it join the next block, as further starting points.
    """
    size = len(start)
    room = min(size, max(LARGEST_BASIS, 4 * start.shape[1]))
    basis, images = np.empty((size, room), order="F"), np.empty((size, room), order="F")
    projected = np.empty((room, room))
    used, block, scale = 0, start, np.linalg.norm(start, axis=0).max()
    while used < room:
        known = basis[:, :used]
        block = block - known @ (known.T @ block)
        fresh, triangle, _ = scipy.linalg.qr(block, mode="economic", pivoting=True)
        fresh = fresh[:, np.abs(np.diag(triangle)) > 1e-12 * scale][:, : room - used]
        if not fresh.shape[1]:
            return
        new = slice(used, used := used + fresh.shape[1])
        basis[:, new] = np.linalg.qr(fresh - known @ (known.T @ fresh))[0]
        block = images[:, new] = apply(basis[:, new])
        projected[:used, new] = basis[:, :used].T @ block
        projected[new, :used] = projected[:used, new].T
        scale = np.abs(np.diag(projected)[:used]).max()
        further = yield basis[:, :used], images[:, :used], projected[:used, :used]
        if further is not None:
            block = np.hstack([block, scale * further])


def top_eigenpairs(
    apply: Operator, size: int, count: int, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """As `top_eigenpairs_dense`, for a matrix known by its products.

    `tolerance` bounds each residual, relative to the largest eigenvalue.
    """
    progress = Progress("Finding components")
    start = np.random.default_rng(0).standard_normal((size, max(count + 2, SPARE_VECTORS)))
    for step, (basis, images, projected) in enumerate(block_lanczos(apply, start)):
        if step > 10 and step % 3 and len(projected) < size:
            continue  # By now a test of convergence costs as much as a step.
        values, rotation = top_eigenpairs_dense(projected, count)
        vectors = basis @ rotation
        residual = np.linalg.norm(images @ rotation - vectors * values, axis=0).max()
        if residual <= tolerance * abs(values[0]):
            return values, vectors
        progress.update(f"step {step + 1}, error {residual / abs(values[0]):.1e}")
    raise InputError(f"The top {count} components did not converge. Ask for fewer.")
