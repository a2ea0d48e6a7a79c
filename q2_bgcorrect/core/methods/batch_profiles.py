"""What each fitted batch looked like, to tell whether later samples belong to the one they name."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtri

from ..numerics.linear import group_means
from ..runtime.findings import Finding, warning
from ..study.encoding import codes, members
from ..study.table import Table

FEATURES = 100
UNLIKELY = 1e-3
NOTABLE = 0.1  # The mean squared gap, beyond chance's, in variances within a batch.
LARGEST_GAP = 16.0  # Squared standard errors: no single bloom can make a batch a misfit.
FEWEST_SAMPLES = 3


def _roots(table: Table, columns: np.ndarray) -> np.ndarray:
    return (table.values.take_features(columns).dense() / table.values.totals[:, None]) ** 0.25


@dataclass(frozen=True, eq=False)
class BatchProfiles:
    """Of the fourth roots of the proportions of the commonest features."""

    columns: np.ndarray
    sizes: np.ndarray
    means: np.ndarray  # Batches x those features.
    variances: np.ndarray
    degrees: np.ndarray  # One number: how many independent features they are worth.

    @classmethod
    def of(cls, table: Table, batch: pd.Series) -> "BatchProfiles":
        order = np.lexsort([table.feature_ids, -table.values.detected()])
        roots, groups = _roots(table, columns := np.sort(order[:FEATURES])), codes(batch)
        gaps = roots - (means := group_means(roots, groups))[groups]
        degrees = max(len(roots) - len(means), 1)
        pooled = np.maximum(np.square(gaps).sum(axis=0) / degrees, 1e-12)
        variances = np.maximum(group_means(gaps**2, groups), pooled)
        correlations = gaps.T @ gaps / degrees / np.sqrt(np.outer(pooled, pooled))
        worth = len(columns) ** 2 / max(np.square(correlations).sum(), len(columns))
        return cls(columns, np.bincount(groups), means, variances, np.array([worth]))

    def misfits(self, table: Table, batch: pd.Series, names: list[str]) -> list[Finding]:
        """`table` starts with the fitted features, and `names` are the fitted batches."""
        roots, found = _roots(table, self.columns), []
        chance = chdtri(self.degrees[0], UNLIKELY) / self.degrees[0]
        for name, rows in members(batch).items():
            if name not in names or len(rows) < FEWEST_SAMPLES:
                continue
            noise, own = 1 / len(rows) + 1 / self.sizes, names.index(name)
            squares = np.square(roots[rows].mean(axis=0) - self.means) / self.variances
            tested = np.minimum(squares[own] / noise[own], LARGEST_GAP).mean()
            gaps = squares.mean(axis=1) - noise
            if tested > chance and gaps[own] > NOTABLE:
                closer = names[gaps.argmin()] if gaps.min() < gaps[own] / 3 else None
                found.append(warning("batch-misfit", batch=name, samples=len(rows), closer=closer))
        return found
