"""A likelihood-ratio test of differential abundance, like edgeR's (Robinson et al. 2010)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..numerics.matrix import Matrix
from ..numerics.negative_binomial.dispersion import fit_features, profile_features, shrink_to_trend
from ..numerics.negative_binomial.glm import Model
from ..runtime.errors import InputError
from ..study.encoding import groups_and_terms


def count_model(sizes: np.ndarray, variables: list[pd.Series]) -> Model:
    return Model.of(sizes, *groups_and_terms(variables, len(sizes)))


@dataclass(frozen=True, eq=False)
class Tests:
    statistics: np.ndarray
    p_values: np.ndarray


def likelihood_ratio_tests(
    counts: Matrix, sizes: np.ndarray, tested: pd.Series, given: list[pd.Series]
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
    abundances = counts.weighted_sums(1 / sizes[None])[0]
    dispersions = shrink_to_trend(profiles.values, abundances, full.residual_degrees)
    gain = fit_features(full, counts, dispersions, profiles.coefficients).objective
    statistics = np.maximum(2 * (gain - fit_features(null, counts, dispersions).objective), 0)
    return Tests(statistics, chdtrc(degrees, statistics))
