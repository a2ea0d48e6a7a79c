"""Dispersions, from each feature's Cox-Reid profile likelihood on a grid (McCarthy et al. 2012)."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy.sparse
from scipy.special import gammaln

from ...runtime.parallel import blocks, pmap
from .glm import Cells, Fit, Model

GRID = 0.1 * 2.0 ** np.arange(-10, 11)
POINTS_PER_STEP = 50
PRIOR_DEGREES = 10
TREND_SPAN = 0.25
FIRST_GUESS = 0.3
LEAST_READS = 5  # With fewer, a feature says nothing of its dispersion.


def _count_terms(cells: Cells, grid: np.ndarray) -> np.ndarray:
    """Features x grid: the terms without the mean. Each distinct count is evaluated once."""
    samples, features = np.nonzero(cells.counts)
    distinct, inverse = np.unique(cells.counts[samples, features], return_inverse=True)
    weights = np.ones(len(samples)) if cells.weights is None else cells.weights[samples, features]
    shape = cells.counts.shape[1], len(distinct)
    tally = scipy.sparse.coo_matrix((weights, (features, inverse)), shape)
    counts = distinct[:, None]
    terms = gammaln(counts + 1 / grid) - gammaln(1 / grid) + counts * np.log(grid)
    return tally @ (terms - gammaln(counts + 1))


def profile(
    cells: Cells, means: np.ndarray, adjust_for: Model | None, grid: np.ndarray = GRID
) -> np.ndarray:
    """Features x grid: the log-likelihood at these means, less half the log information.

    The grid has an odd number of points.
    """
    counts = cells.weigh(np.array(cells.counts))
    result = _count_terms(cells, grid) + (counts * np.log(means)).sum(axis=0)[:, None]
    spread, work = np.empty_like(means), np.empty_like(means)
    adjustments = []
    for place, (column, dispersion) in enumerate(zip(result.T, grid, strict=True)):
        np.add(means, 1 / dispersion, out=spread)
        spread *= dispersion
        np.log(spread, out=work)
        column -= np.einsum("ij,ij->j", work, counts) + cells.weigh(work).sum(axis=0) / dispersion
        if adjust_for is not None and place % 2 == 0:  # It is smooth, and the costliest part.
            weights = cells.weigh(np.divide(means, spread, out=work))
            adjustments.append(adjust_for.log_determinant(weights, cells.prior) / 2)
    return (
        result - np.transpose(adjustments) @ _spline(len(adjustments), 2) if adjustments else result
    )


@cache
def _spline(n_points: int, per_step: int) -> np.ndarray:
    """The matrix that takes values on a grid to their cubic spline on a finer one."""
    from scipy.interpolate import CubicSpline

    fine = np.arange((n_points - 1) * per_step + 1) / per_step
    return CubicSpline(np.arange(n_points), np.eye(n_points))(fine).T


def maximise(profiles: np.ndarray, grid: np.ndarray = GRID) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best dispersion, and the height there. The grid must double at each step."""
    spline = _spline(len(grid), POINTS_PER_STEP)
    places, heights = np.empty(len(profiles)), np.empty(len(profiles))
    for rows in blocks(len(profiles), spline.shape[1]):
        curves = profiles[rows] @ spline
        places[rows], heights[rows] = curves.argmax(axis=1), curves.max(axis=1)
    return grid[0] * 2 ** (places / POINTS_PER_STEP), heights


def shrink_to_trend(profiles: np.ndarray, abundances: np.ndarray, degrees: float) -> np.ndarray:
    """Add to each profile the average of those of like abundance, weighted as a prior."""
    ordered = np.sort(abundances)
    order, half = np.argsort(abundances), max(int(TREND_SPAN * len(ordered) / 2), 10)
    # Features of equal abundance share a window, so that their order is irrelevant.
    low = np.maximum(np.searchsorted(ordered, abundances) - half, 0)
    high = np.minimum(np.searchsorted(ordered, abundances, "right") + half, len(ordered))
    low, high = (
        np.searchsorted(ordered, ordered[low]),
        np.searchsorted(ordered, ordered[high - 1], "right"),
    )
    centred = profiles - profiles.max(axis=1, keepdims=True)
    sums = np.vstack([np.zeros(profiles.shape[1]), centred[order].cumsum(axis=0)])
    trend = (sums[high] - sums[low]) / (high - low)[:, None]
    return maximise(centred + PRIOR_DEGREES / max(degrees, 1) * trend)[0]


def fit_features(
    model: Model, counts: np.ndarray, dispersions: np.ndarray, start: np.ndarray | None = None
) -> Fit:
    """Fit every column of `counts`. Dispersions are per feature."""

    def fit(part: slice) -> Fit:
        cells = Cells(np.ascontiguousarray(counts[:, part]), dispersions[part])
        return model.fit(cells, None if start is None else start[:, part])

    return Fit.join(pmap(fit, model.feature_blocks(counts.shape[1])))


@dataclass(frozen=True, eq=False)
class Profiles:
    coefficients: np.ndarray
    values: np.ndarray  # Features x grid.


def profile_features(
    model: Model, counts: np.ndarray, earlier: Profiles | None = None, adjust: bool = True
) -> Profiles:
    """Fit the means, at the `earlier` profiles' best dispersions, and profile the dispersions.

    Means and dispersions are orthogonal, so a second round is as good as a fit at every point.
    """
    guess = maximise(earlier.values)[0] if earlier else np.full(counts.shape[1], FIRST_GUESS)
    fit = fit_features(model, counts, guess, earlier.coefficients if earlier else None)

    def curves(part: slice) -> np.ndarray:
        cells = Cells(np.ascontiguousarray(counts[:, part]), guess[part])
        return profile(cells, model.means(fit.coefficients[:, part]), model if adjust else None)

    return Profiles(
        fit.coefficients, np.vstack(pmap(curves, model.feature_blocks(counts.shape[1])))
    )
