"""AC-PCoA (Wang et al. 2022): principal coordinates that are penalised for following confounders.

With X = U Λ^(1/2) from the positive eigenvalues of Gower's matrix, the axes are Z = XV, where V
holds the top eigenvectors of X'X - λ X'KX.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from ...numerics.eigen import axis_signs
from ...numerics.gower import NEGLIGIBLE_EIGENVALUE, Gower, project
from ...runtime.errors import InputError, counted, require_at_most
from ...runtime.parallel import fill_rows, matmul
from ...runtime.progress import Progress
from ...runtime.resources import require_memory
from .kernels import Kernel
from .krylov import LARGEST_BASIS, SPARE_VECTORS, block_lanczos
from .penalty import Pencil

SAMPLES_PER_VECTOR = 50  # With fewer samples for each starting vector, a full solution is faster.
WIDEST_FACTOR = 40
TOLERANCE = 2e-4
FIRST_CHECK = 8


@dataclass(frozen=True, eq=False)
class Axes:
    coordinates: np.ndarray  # Fitted samples x axes.
    weights: np.ndarray  # U Λ^(-1/2) V, for `gower.project`.
    eigenvalues: np.ndarray  # Of the penalised problem.
    ratios: np.ndarray
    penalty: float
    limit: float
    error: float = 0.0  # The last change of an iterative solution, relative to the axis's length.


@dataclass(frozen=True, eq=False)
class _Space:
    """Principal coordinates, exact or approximate, as combinations of a basis."""

    basis: np.ndarray
    rotation: np.ndarray
    roots: np.ndarray
    pencil: Pencil

    @classmethod
    def of(cls, gower: np.ndarray, basis: np.ndarray | None, kernel: Kernel) -> "_Space":
        """`gower` is written in the orthonormal `basis`, or in that of the samples."""
        values, vectors = scipy.linalg.eigh(gower, driver="evd", check_finite=False)
        kept = np.flatnonzero(values > NEGLIGIBLE_EIGENVALUE * values[-1])[::-1]
        values, rotation = values[kept], vectors[:, kept]
        if basis is None:
            basis, rotation = rotation, np.eye(len(kept))
        if kernel.factor is None:
            confounded = rotation.T @ matmul(basis.T, kernel.apply(basis)) @ rotation
        else:
            loadings = kernel.factor.T @ basis @ rotation
            confounded = loadings.T @ loadings
        roots = np.sqrt(values)
        pencil = Pencil(np.diag(values), confounded * np.outer(roots, roots))
        return cls(basis, rotation, roots, pencil)

    def axes(self, count: int, relative: bool, penalty: float | None) -> Axes:
        limit = self.pencil.limit(count, relative)
        if penalty is None:
            penalty = self.pencil.tune(count, limit)
        eigenvalues, vectors = self.pencil.solve(penalty, count)
        coordinates = self.basis @ (self.rotation * self.roots @ vectors)
        weights = self.basis @ (self.rotation / self.roots @ vectors)
        weights -= weights.mean(axis=0)
        signs, ratios = axis_signs(coordinates), self.pencil.ratios(vectors)
        return Axes(coordinates * signs, weights * signs, eigenvalues, ratios, penalty, limit)


def _change(before: Axes, after: Axes) -> float:
    old, new = before.coordinates, after.coordinates
    if old.shape != new.shape:
        return 1.0
    gaps = new - old * np.sign((old * new).sum(axis=0))
    return float((np.linalg.norm(gaps, axis=0) / np.linalg.norm(new, axis=0)).max())


def _iterate(
    gower: Gower, kernel: Kernel, start: np.ndarray, count: int, penalty: float | None
) -> Axes:
    """Solve in a growing Krylov space of G, which must come to hold Kz as well as z."""
    progress = Progress("AC-PCoA")
    lanczos = block_lanczos(gower.apply, start)
    basis, _, projected = next(lanczos)
    axes: Axes | None = None
    further, steps, error = None, FIRST_CHECK, 1.0
    while True:  # Lanczos ends by `LARGEST_BASIS` columns.
        try:
            for _ in range(steps):
                basis, _, projected = lanczos.send(further)
                further = None
        except StopIteration:
            last = _Space.of(projected, basis, kernel).axes(count, kernel.relative, penalty)
            complete = len(projected) < LARGEST_BASIS or len(projected) == len(gower)
            return last if complete else replace(last, error=error)
        space, before = _Space.of(projected, basis, kernel), axes
        axes = space.axes(count, kernel.relative, before.penalty if before else penalty)
        error = _change(before, axes) if before else 1.0
        if penalty is None and before and (error < 100 * TOLERANCE or kernel.factor is None):
            axes = space.axes(count, kernel.relative, None)
        if before and error < TOLERANCE and np.isclose(axes.penalty, before.penalty, 1e-3, 0):
            return replace(axes, error=error)
        progress.update(f"{len(projected):,} vectors, change {error:.1e}")
        pull = kernel.apply(axes.coordinates)
        pull -= pull.mean(axis=0)
        further = pull / np.maximum(np.linalg.norm(pull, axis=0), np.finfo(float).tiny)
        steps = FIRST_CHECK // 2


def _solve(gower: Gower, kernel: Kernel, count: int, penalty: float | None, exact: bool) -> Axes:
    size, factor = len(gower), kernel.factor
    known = np.empty((size, 0)) if factor is None or factor.shape[1] > WIDEST_FACTOR else factor
    width = count + SPARE_VECTORS + known.shape[1]
    if exact or size <= SAMPLES_PER_VECTOR * width * (1 if known.size else 2):
        way_out = "Leave `exact` off, and ask for few axes."
        require_memory(48 * size**2, f"A full decomposition for {size:,} samples", way_out)
        return _Space.of(gower.dense(), None, kernel).axes(count, kernel.relative, penalty)
    start = np.random.default_rng(0).standard_normal((size, width))
    start[:, : known.shape[1]] = known / np.linalg.norm(known, axis=0)
    return _iterate(gower, kernel, start - start.mean(axis=0), count, penalty)


def adjusted_axes(
    gower: Gower,
    kernel: Kernel,
    count: int,
    penalty: float | None = None,
    *,
    exact: bool = False,
    shrink: bool = False,
) -> Axes:
    """`count` axes, tuning the penalty unless it is given. `shrink` allows fewer, if need be."""
    if not shrink:
        require_at_most("n_components", count, len(gower) - 1, f"{len(gower)} samples are fitted")
    axes = _solve(gower, kernel, min(count, len(gower) - 1), penalty, exact)
    found = len(axes.ratios)
    free = found if penalty is not None else int((axes.ratios <= axes.limit).sum())
    if not free:
        raise InputError(
            f"No penalty brings any axis's ratio down to {axes.limit:.2g}: the confounders run "
            "through all the variation in these distances. Name fewer confounders, or set "
            "`penalty` to accept a partial adjustment."
        )
    if shrink:
        return axes if free == found else adjusted_axes(gower, kernel, free, shrink=True)
    because = f"the distances have only {counted(free, 'axis', 'axes')}"
    if free < found:
        because += f" that a penalty can bring to a ratio of {axes.limit:.2g} (or set `penalty`)"
    require_at_most("n_components", count, free, because)
    return axes


def place_samples(
    distances: np.ndarray, fitted: np.ndarray, gower: Gower, axes: Axes
) -> np.ndarray:
    """Coordinates of every sample, from its distances to those at the positions `fitted`."""
    return fill_rows(
        (len(distances), axes.weights.shape[1]),
        lambda rows: project(distances[rows].take(fitted, 1), gower.means, axes.weights),
        cells=64 * axes.weights.shape[1],
    )
