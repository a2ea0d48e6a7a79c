"""How closely axes, such as principal components, follow metadata columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from ..numerics.linear import group_sums
from .columns import is_labels
from .encoding import codes
from .exchange import Stratum, groupings_beside, strata_of


@dataclass(frozen=True, eq=False)
class Associations:
    """Axes in rows and metadata columns in columns."""

    correlations: pd.DataFrame
    p_values: pd.DataFrame
    chance: pd.DataFrame  # The R-squared that an unrelated column with as many levels would get.

    @property
    def excess_r_squared(self) -> pd.DataFrame:
        """The share of the way from chance to 1, which is the adjusted R-squared."""
        return (self.correlations**2 - self.chance) / (1 - self.chance)


def r_squared(axes: np.ndarray, column: pd.Series) -> tuple[np.ndarray, int]:
    """Each axis's R-squared on a column with no empty cell, and the model's degrees of freedom."""
    centred = axes - axes.mean(axis=0)
    if is_labels(column):
        groups = codes(column.cat.remove_unused_categories())
        sizes = np.bincount(groups)
        explained = (group_sums(centred, groups, len(sizes)) ** 2 / sizes[:, None]).sum(axis=0)
        degrees = len(sizes) - 1
    else:
        numbers = column.to_numpy(float) - column.mean()
        explained, degrees = (numbers @ centred) ** 2 / (numbers @ numbers), 1
    total = (centred**2).sum(axis=0)
    return np.minimum(explained / np.where(total > 0, total, np.inf), 1), degrees


def _f_test(
    axes: np.ndarray, column: pd.Series, stratum: Stratum
) -> tuple[np.ndarray, np.ndarray] | None:
    """Each axis's p-value, and the sum of squares that chance would give the column."""
    values, own = stratum.centred(axes), column.iloc[stratum.first_rows]
    if not is_labels(own):
        own = pd.Series(stratum.centred(column.to_numpy(float)[:, None])[:, 0])
    if own.nunique() < 2:
        return None
    share, degrees = r_squared(values, own)
    residual = stratum.degrees - degrees
    statistic = share / np.maximum(1 - share, 1e-300) * residual / degrees
    squares = stratum.sizes @ np.square(values) * min(degrees / stratum.degrees, 1)
    return (fdtrc(degrees, residual, statistic) if residual > 0 else np.ones(len(share))), squares


def associations(
    axes: pd.DataFrame, metadata: pd.DataFrame, groupings: Sequence[pd.Series] = ()
) -> Associations:
    """Canonical correlations, which for one axis are the root of its R-squared, with F tests.

    Each column uses the samples that have a value in it. It is tested within subjects where it
    varies in them, and on their means where it does not; Fisher's method joins the two.
    """
    values, correlations, p_values, chance = axes.to_numpy(), {}, {}, {}
    for name, column in metadata.items():
        known = column.notna().to_numpy()
        correlations[name] = np.sqrt(r_squared(values[known], column[known])[0])
        strata = strata_of(column, groupings_beside(column, groupings))
        tests = [test for stratum in strata if (test := _f_test(values, column, stratum))]
        evidence = sum(-2 * np.log(np.maximum(p, 1e-300)) for p, _ in tests)
        p_values[name] = chdtrc(2 * len(tests), evidence) if tests else np.nan
        totals = np.maximum(values[known].var(axis=0) * known.sum(), 1e-300)
        chance[name] = np.minimum(sum(squares for _, squares in tests) / totals, 1 - 1e-9)
    frames = (pd.DataFrame(found, axes.columns) for found in (correlations, p_values, chance))
    return Associations(*frames)
