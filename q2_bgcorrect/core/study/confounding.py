"""How far a phenotype can be told apart from the batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from ..runtime.errors import InputError, name_some
from ..runtime.findings import Finding, warning
from .columns import is_labels, prune
from .design import Design
from .design_checks import cross_table
from .encoding import centred_basis, unexplained

UNBALANCED = 0.3  # Of Cramér's V, beyond chance.
INSEPARABLE = 0.05  # A contrast with less than this share of its variance within batches is lost.


@dataclass(frozen=True, eq=False)
class Confounding:
    counts: pd.DataFrame  # Batches x phenotype; a number is cut at its quartiles.
    cramers_v: float  # For a number, the correlation ratio.
    unbalanced: bool
    informative_samples: int  # In batches within which the phenotype varies.
    effective_samples: float  # A balanced study of this size would be as precise.

    @property
    def oddest_batch(self) -> str:
        """The one whose mix adds most to the imbalance."""
        counts = self.counts
        expected = np.outer(counts.sum(axis=1), counts.sum()) / counts.to_numpy().sum()
        return (np.square(counts - expected) / np.maximum(expected, 1e-9)).sum(axis=1).idxmax()

    @classmethod
    def of(
        cls, batch: pd.Series, phenotype: pd.Series, subjects: pd.Series | None = None
    ) -> "Confounding":
        known = phenotype.notna()
        size = independent = int(known.sum())
        if subjects is not None:  # A subject's repeats in one batch are no further evidence.
            size = len(pd.concat([batch, phenotype, subjects], axis=1)[known].drop_duplicates())
            independent = len(pd.concat([phenotype, subjects], axis=1)[known].drop_duplicates())
        batch, phenotype = prune(batch[known]), prune(phenotype[known])
        shares = _shares_left(centred_basis(phenotype.to_frame()), [batch])
        degrees = batch.nunique() - 1, len(shares)
        squared = (1 - shares).sum() / max(min(degrees), 1)
        varies = phenotype.groupby(batch, observed=True).transform("nunique") > 1
        levels = phenotype if is_labels(phenotype) else _quarters(phenotype)
        return cls(
            pd.crosstab(batch, levels),
            float(np.sqrt(squared)),
            squared - max(degrees) / max(size - 1, 1) > UNBALANCED**2,
            int(varies.sum()),
            float(independent * shares.mean()),
        )


def _quarters(numbers: pd.Series) -> pd.Series:
    edges = np.unique(numbers.quantile([0, 0.25, 0.5, 0.75, 1]))
    names = [f"{low:.6g} to {high:.6g}" for low, high in pairwise(edges)]
    return pd.cut(numbers, edges, labels=names, include_lowest=True, ordered=False)


def _shares_left(contrasts: np.ndarray, given: Sequence[pd.Series]) -> np.ndarray:
    """The share of each principal contrast's variance that these columns do not explain."""
    left = unexplained(contrasts, given)
    return np.clip(np.linalg.eigvalsh(left.T @ left), 0, 1)


def inseparable(design: Design) -> Finding | None:
    """The first biological column that the technical ones determine, in whole or one contrast."""
    for column in design.biological:
        known = column.notna().to_numpy()
        contrasts = centred_basis(prune(column[known]).to_frame())
        technical = [prune(design.filled(factor)[known]) for factor in design.technical]
        together = [technical] if len(technical) > 1 else []
        for given in [[factor] for factor in technical] + together:
            if _shares_left(contrasts, given).min(initial=1) < INSEPARABLE:
                return warning("inseparable", column=column.name, factors=[f.name for f in given])
    return None


def require_told_apart(design: Design) -> None:
    """Refuse to correct where that would take the biology with it."""
    if (found := inseparable(design)) is None:
        return
    columns = pd.DataFrame({c.name: c for c in (*design.technical, *design.biological)})
    name, factors = found.figures["column"], found.figures["factors"]
    raise InputError(
        f"'{name}' cannot be told apart from {name_some(factors)}, within whose levels it hardly "
        "varies. A correction would remove the biology with the batch, so no table is written. "
        "Keep only batches that hold several of its values, correct each of its groups on its own, "
        "or sequence some samples of each group together."
        f"\n\n{cross_table(columns[factors], columns[[name]])}"
    )
