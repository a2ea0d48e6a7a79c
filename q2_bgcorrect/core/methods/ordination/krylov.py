"""The growing space in which AC-PCoA is solved for many samples."""

from collections.abc import Generator

import numpy as np
import scipy.linalg

from ...numerics.eigen import Operator

SPARE_VECTORS = 8

LARGEST_BASIS = 3000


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
