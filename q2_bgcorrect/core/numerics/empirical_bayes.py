"""ComBat's shrinkage of one batch's locations and scales across features (Johnson et al. 2007).

Each `shrink` takes the batch's standardised data by its sufficient statistics, one per feature:
the mean (gamma), the sum of squares about that mean, and an estimate of the scale (delta squared).
"""

from collections.abc import Callable

import numpy as np

from ..runtime.errors import InputError
from ..runtime.parallel import fill_rows
from .cells import Cells

MOST_ITERATIONS = 1000
Shrinkage = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def shrink_location(
    means: np.ndarray, sizes: np.ndarray | float, scales: np.ndarray | float
) -> np.ndarray:
    """The posterior mean under a normal prior fitted to `means` by moments."""
    weight = sizes * means.var(ddof=1)
    return (weight * means + scales * means.mean()) / (weight + scales)


def shrink_parametric(
    means: np.ndarray,
    squares: np.ndarray,
    scales: np.ndarray,
    sizes: np.ndarray | float,
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Posterior locations and scales under normal and inverse gamma priors fitted by moments."""
    centre = scales.mean()
    spread = max(scales.var(ddof=1), 1e-12 * centre**2)
    shape, rate = 2 + centre**2 / spread, centre + centre**3 / spread
    for _ in range(MOST_ITERATIONS):
        locations = shrink_location(means, sizes, scales)
        about_location = squares + sizes * (means - locations) ** 2
        previous, scales = scales, (rate + about_location / 2) / (sizes / 2 + shape - 1)
        if (np.abs(scales - previous) <= tolerance * scales).all():
            return locations, scales
    raise InputError(
        "The empirical Bayes estimates did not converge. Remove rare features, or use `mean_only`."
    )


def shrink_nonparametric(
    means: np.ndarray, squares: np.ndarray, scales: np.ndarray, size: float
) -> tuple[np.ndarray, np.ndarray]:
    """Average the other features' estimates, weighted by how likely they make this one's data."""
    # The log-likelihood of feature g under feature j's estimates is a product of rank three.
    data = np.column_stack([np.ones_like(means), squares + size * means**2, size * means])
    candidates = np.array(
        [-size / 2 * (np.log(scales) + means**2 / scales), -0.5 / scales, means / scales]
    )
    estimates = np.column_stack([np.ones_like(means), means, scales])

    def weighted_sums(rows: slice) -> np.ndarray:
        weights = data[rows] @ candidates
        np.fill_diagonal(weights[:, rows], -np.inf)
        weights -= weights.max(axis=1, keepdims=True)
        # The floor keeps exp() off its slow path for subnormal results.
        return np.exp(np.maximum(weights, -100, out=weights), out=weights) @ estimates

    sums = fill_rows((len(means), 3), weighted_sums, cells=3 * max((1 << 17) // len(means), 8))
    return sums[:, 1] / sums[:, 0], sums[:, 2] / sums[:, 0]


def affine_map(
    locations: np.ndarray,
    squares: np.ndarray,
    centres: np.ndarray,
    deviations: np.ndarray,
    shrink: Shrinkage,
) -> tuple[np.ndarray, np.ndarray]:
    """One batch's correction, as gain * value + shift for each feature.

    `shrink` turns its standardised means and squares into their posterior locations and scales.
    """
    if len(locations) < 2:  # The priors need a spread.
        return np.ones(len(locations)), np.zeros(len(locations))
    means, scales = shrink((locations - centres) / deviations, squares / deviations**2)
    gains = scales**-0.5
    return gains, centres - gains * (centres + means * deviations)


def adjusted(
    cells: Cells, gains: np.ndarray, shifts: np.ndarray, protected: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    """Apply each cell's gain and shift to all but the part that the protected columns explain."""
    values = cells.values * gains
    values += shifts
    if len(slopes):
        values += (1 - gains) * cells.product(protected, slopes)
    return values
