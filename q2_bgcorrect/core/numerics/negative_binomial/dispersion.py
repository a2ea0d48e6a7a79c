"""Dispersions, from each feature's Cox-Reid profile likelihood on a grid (McCarthy et al. 2012)."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy.sparse
from scipy.special import gammaln

from ...runtime.parallel import blocks, pmap
from ..matrix import Matrix
from .glm import Fit, Model, Observations

PRIOR_DEGREES = 10
TREND_SPAN = 0.25


@dataclass(frozen=True)
class Grid:
    """The dispersions that are tried. Each is twice the last, and their number is odd."""

    smallest: float = 0.1 / 1024
    size: int = 21
    points_per_step: int = 50  # Of the spline on which the best is sought.
    first_guess: float = 0.3

    @property
    def values(self) -> np.ndarray:
        return self.smallest * 2.0 ** np.arange(self.size)


GRID = Grid()


def _count_terms(cells: Observations, grid: np.ndarray) -> np.ndarray:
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
    cells: Observations, means: np.ndarray, adjust_for: Model | None, grid: Grid = GRID
) -> np.ndarray:
    """Features x grid: the log-likelihood at these means, less half the log information."""
    counts = cells.weigh(np.array(cells.counts))
    result = _count_terms(cells, grid.values) + (counts * np.log(means)).sum(axis=0)[:, None]
    spread, work = np.empty_like(means), np.empty_like(means)
    adjustments = []
    for place, (column, dispersion) in enumerate(zip(result.T, grid.values, strict=True)):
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


def maximise(profiles: np.ndarray, grid: Grid = GRID) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best dispersion, and the height there."""
    spline = _spline(grid.size, grid.points_per_step)
    places, heights = np.empty(len(profiles)), np.empty(len(profiles))
    for rows in blocks(len(profiles), spline.shape[1]):
        curves = profiles[rows] @ spline
        places[rows], heights[rows] = curves.argmax(axis=1), curves.max(axis=1)
    return grid.smallest * 2 ** (places / grid.points_per_step), heights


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
    model: Model, counts: Matrix, dispersions: np.ndarray, start: np.ndarray | None = None
) -> Fit:
    """Fit every column of `counts`. Dispersions are per feature."""

    def fit(part: slice) -> Fit:
        cells = Observations(counts.feature_block(part), dispersions[part])
        return model.fit(cells, None if start is None else start[:, part])

    return Fit.join(pmap(fit, model.feature_blocks(counts.shape[1])))


@dataclass(frozen=True, eq=False)
class Profiles:
    coefficients: np.ndarray
    values: np.ndarray  # Features x grid.


def profile_features(
    model: Model,
    counts: Matrix,
    earlier: Profiles | None = None,
    adjust: bool = True,
    grid: Grid = GRID,
) -> Profiles:
    """Fit the means, at the `earlier` profiles' best dispersions, and profile the dispersions.

    Means and dispersions are orthogonal, so a second round is as good as a fit at every point.
    """
    guess = np.full(counts.shape[1], grid.first_guess)
    if earlier:
        guess = maximise(earlier.values, grid)[0]
    fit = fit_features(model, counts, guess, earlier.coefficients if earlier else None)

    def curves(part: slice) -> np.ndarray:
        cells = Observations(counts.feature_block(part), guess[part])
        means = model.means(fit.coefficients[:, part])
        return profile(cells, means, model if adjust else None, grid)

    return Profiles(
        fit.coefficients, np.vstack(pmap(curves, model.feature_blocks(counts.shape[1])))
    )
