"""How far a phenotype can be told apart from the batch."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from ..numerics.linear import group_residuals
from .columns import is_labels, prune
from .encoding import centred_basis, codes

UNBALANCED = 0.3  # Of Cramér's V, beyond chance.


@dataclass(frozen=True, eq=False)
class Confounding:
    counts: pd.DataFrame  # Batches x phenotype; a number is cut at its quartiles.
    cramers_v: float  # For a number, the correlation ratio.
    unbalanced: bool
    informative_samples: int  # In batches within which the phenotype varies.
    effective_samples: float  # A balanced study of this size would be as precise.
    worst_share: float  # The least share of any contrast's variance that lies within batches.

    @property
    def oddest_batch(self) -> str:
        """The one whose mix adds most to the imbalance."""
        counts = self.counts
        expected = np.outer(counts.sum(axis=1), counts.sum()) / counts.to_numpy().sum()
        return (np.square(counts - expected) / np.maximum(expected, 1e-9)).sum(axis=1).idxmax()

    @classmethod
    def of(cls, batch: pd.Series, phenotype: pd.Series) -> "Confounding":
        known = phenotype.notna()
        batch, phenotype = prune(batch[known]), prune(phenotype[known])
        within = group_residuals(centred_basis(phenotype.to_frame()), codes(batch))
        shares = np.clip(np.linalg.eigvalsh(within.T @ within), 0, 1)
        degrees = batch.nunique() - 1, len(shares)
        squared = (1 - shares).sum() / max(min(degrees), 1)
        varies = phenotype.groupby(batch, observed=True).transform("nunique") > 1
        levels = phenotype if is_labels(phenotype) else _quarters(phenotype)
        return cls(
            pd.crosstab(batch, levels),
            float(np.sqrt(squared)),
            squared - max(degrees) / (len(batch) - 1) > UNBALANCED**2,
            int(varies.sum()),
            float(len(batch) * shares.mean()),
            float(shares.min()),
        )


def _quarters(numbers: pd.Series) -> pd.Series:
    edges = np.unique(numbers.quantile([0, 0.25, 0.5, 0.75, 1]))
    names = [f"{low:.6g} to {high:.6g}" for low, high in pairwise(edges)]
    return pd.cut(numbers, edges, labels=names, include_lowest=True, ordered=False)
