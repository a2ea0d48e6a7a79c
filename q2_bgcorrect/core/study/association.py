"""How closely axes, such as principal components, follow metadata columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from ..numerics.linear import group_sums
from ..runtime.findings import Finding
from .columns import is_labels, usable_columns
from .encoding import codes

DEPTH_COLUMN = "sequencing-depth"


@dataclass(frozen=True, eq=False)
class Associations:
    """Axes in rows and metadata columns in columns."""

    correlations: pd.DataFrame
    p_values: pd.DataFrame
    chance: pd.Series  # The R-squared that an unrelated column with as many levels would get.
    n_samples: pd.Series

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


def associations(axes: pd.DataFrame, metadata: pd.DataFrame) -> Associations:
    """Canonical correlations, which for one axis are the root of its R-squared, with F tests.

    Each column uses the samples that have a value in it.
    """
    correlations, p_values, chance = {}, {}, {}
    for name, column in metadata.items():
        known = column.notna().to_numpy()
        share, degrees = r_squared(axes.to_numpy()[known], column[known])
        residual = known.sum() - 1 - degrees
        statistic = share / np.maximum(1 - share, 1e-300) * residual / degrees
        correlations[name] = np.sqrt(share)
        p_values[name] = fdtrc(degrees, residual, statistic)
        chance[name] = degrees / (known.sum() - 1)
    return Associations(
        pd.DataFrame(correlations, axes.columns),
        pd.DataFrame(p_values, axes.columns),
        pd.Series(chance, dtype=float),
        metadata.count(),
    )


def with_depth(metadata: pd.DataFrame, depths: np.ndarray | None) -> pd.DataFrame:
    """Add log10 reads per sample as a column, where they are known and vary."""
    if depths is None or np.ptp(depths) <= 1e-9 * depths.max():
        return metadata
    name = DEPTH_COLUMN if DEPTH_COLUMN not in metadata else f"{DEPTH_COLUMN} (from the table)"
    return metadata.assign(**{name: np.log10(depths)})


def related_columns(
    samples: pd.DataFrame, named: Sequence[pd.Series], depths: np.ndarray | None
) -> tuple[pd.DataFrame, list[Finding]]:
    """`usable_columns`, with the sequencing depth."""
    columns, notes = usable_columns(samples, named)
    return with_depth(columns, depths), notes
