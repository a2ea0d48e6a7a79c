"""A likelihood-ratio test of differential abundance, like edgeR's (Robinson et al. 2010)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..design import groups_and_terms
from ..errors import InputError
from ..parallel import pmap
from .dispersion import fit_features, profile_features, shrink_to_trend
from .glm import Model

RATIO_TRIM, ABUNDANCE_TRIM = 0.3, 0.05


def _untrimmed(values: np.ndarray, share: float) -> np.ndarray:
    """Mask of the values whose rank, with ties averaged, is in neither tail."""
    _, inverse, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks, cut = (np.cumsum(ties) - (ties - 1) / 2)[inverse], np.floor(len(values) * share)
    return (ranks >= cut + 1) & (ranks <= len(values) - cut)


def tmm_factors(counts: np.ndarray) -> np.ndarray:
    """The trimmed mean of log ratios to a typical sample (Robinson and Oshlack 2010)."""
    counts = counts[:, counts.any(axis=0)]
    totals = np.maximum(counts.sum(axis=1), 1)
    quartiles = np.quantile(counts, 0.75, axis=1) / totals
    if np.median(quartiles) > 0:
        typical = np.abs(quartiles - quartiles.mean()).argmin()
    else:
        typical = np.sqrt(counts).sum(axis=1).argmax()

    def log_factor(sample: int) -> float:
        both = (counts[sample] > 0) & (counts[typical] > 0)
        own, other = (counts[row, both] / totals[row] for row in (sample, typical))
        ratios = np.log2(own / other)
        variances = (1 / own - 1) / totals[sample] + (1 / other - 1) / totals[typical]
        kept = _untrimmed(ratios, RATIO_TRIM) & _untrimmed(np.log2(own * other), ABUNDANCE_TRIM)
        kept &= variances > 0
        return np.average(ratios[kept], weights=1 / variances[kept]) if kept.any() else 0.0

    logs = np.array(pmap(log_factor, range(len(counts))))
    return 2 ** (logs - logs.mean())


def library_sizes(counts: np.ndarray) -> np.ndarray:
    return np.maximum(counts.sum(axis=1), 1) * tmm_factors(counts)


def count_model(sizes: np.ndarray, variables: list[pd.Series]) -> Model:
    return Model.of(sizes, *groups_and_terms(variables, len(sizes)))


@dataclass(frozen=True, eq=False)
class Tests:
    statistics: np.ndarray
    p_values: np.ndarray


def likelihood_ratio_tests(
    counts: np.ndarray, sizes: np.ndarray, tested: pd.Series, given: list[pd.Series]
) -> Tests:
    """Test each feature against one column, with the `given` ones in both models."""
    full, null = count_model(sizes, [tested, *given]), count_model(sizes, given)
    degrees = null.residual_degrees - full.residual_degrees
    if degrees < 1 or full.residual_degrees < 1:
        raise InputError(
            f"Column '{tested.name}' cannot be tested: it needs two or more values, repeated "
            "among the samples" + (f" and not determined by '{given[0].name}'." if given else ".")
        )
    profiles = profile_features(full, counts)
    abundances = (1 / sizes) @ counts
    dispersions = shrink_to_trend(profiles.values, abundances, full.residual_degrees)
    gain = fit_features(full, counts, dispersions, profiles.coefficients).objective
    statistics = np.maximum(2 * (gain - fit_features(null, counts, dispersions).objective), 0)
    return Tests(statistics, chdtrc(degrees, statistics))
