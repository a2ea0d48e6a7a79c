"""The distribution function and its inverse, cell by cell. Arguments are flat and of one length."""

import numpy as np
from scipy.special import betainc, gammaln, ndtri

MOST_ROUNDS = 200
FUZZ = 1e-12  # So that a count maps to itself under an unchanged distribution.


def zero_probability(means: np.ndarray, dispersions: np.ndarray) -> np.ndarray:
    return np.exp(-np.log1p(dispersions * means) / dispersions)


def log_mass(counts: np.ndarray, means: np.ndarray, dispersions: np.ndarray) -> np.ndarray:
    size, odds = 1 / dispersions, dispersions * means
    ways = gammaln(counts + size) - gammaln(size) - gammaln(counts + 1)
    return ways + counts * np.log(odds) - (counts + size) * np.log1p(odds)


def distribution(counts: np.ndarray, means: np.ndarray, dispersions: np.ndarray) -> np.ndarray:
    """P(Y <= count)."""
    return betainc(1 / dispersions, counts + 1, 1 / (1 + dispersions * means))


def mid_percentile(counts: np.ndarray, means: np.ndarray, dispersions: np.ndarray) -> np.ndarray:
    """P(Y < count) + P(Y = count) / 2."""
    result, seen = zero_probability(means, dispersions) / 2, counts > 0
    cells = counts[seen], means[seen], dispersions[seen]
    result[seen] = distribution(*cells) - np.exp(log_mass(*cells)) / 2
    return result


def _gamma_guess(p: np.ndarray, means: np.ndarray, dispersions: np.ndarray) -> np.ndarray:
    """Wilson and Hilferty's quantile of the gamma distribution with the same two moments."""
    spread = (dispersions + 1 / means) / 9
    return np.rint(means * np.maximum(1 - spread + ndtri(p) * np.sqrt(spread), 0) ** 3)


def quantile(p: np.ndarray, means: np.ndarray, dispersions: np.ndarray) -> np.ndarray:
    """The smallest count whose distribution function reaches p, for p below 1.

    Newton's method, with the mass as the slope, inside a bracket that falls back on bisection.
    """
    result = np.zeros(len(p))
    p = p * (1 - FUZZ)
    cells = np.flatnonzero(zero_probability(means, dispersions) < p)
    p, means, dispersions = p[cells], means[cells], dispersions[cells]
    low, high = np.ones(len(p)), np.full(len(p), np.inf)  # The answer lies within these.
    counts = np.maximum(_gamma_guess(p, means, dispersions), 1)
    for attempt in range(MOST_ROUNDS):
        if not len(cells):
            return result
        gap = p - distribution(counts, means, dispersions)
        mass = np.exp(np.maximum(log_mass(counts, means, dispersions), -600))
        odds = dispersions * means
        following = mass * (counts + 1 / dispersions) / (counts + 1) * odds / (1 + odds)
        # The masses give the distribution function at both neighbours for nothing.
        above = gap > 0
        beyond = np.where(above, gap > following, gap + mass <= 0)
        low = np.maximum(low, np.where(above, counts + 1 + beyond, np.where(beyond, 0, counts)))
        high = np.minimum(
            high, np.where(above, np.where(beyond, np.inf, counts + 1), counts - beyond)
        )
        newton = np.ceil(counts + gap / np.where(above, np.maximum(following, 1e-300), mass))
        reach = np.minimum(high, 4 * low + np.floor(means))
        trusted = (attempt < 8) & (newton >= low - 1) & (newton <= reach + 1)
        counts = np.where(trusted, np.clip(newton, low, reach), np.floor((low + reach) / 2))
        done = low >= high
        result[cells[done]] = np.maximum(high[done], 1)
        cells, p, means, dispersions, low, high, counts = (
            array[~done] for array in (cells, p, means, dispersions, low, high, counts)
        )
    raise RuntimeError("A negative binomial quantile was not found. This is a bug.")
