"""What a batch's make-up, such as its share of cases, leads us to expect of its averages.

Effects are estimated inside batches, so no bias can enter them. They serve only to set each
batch's factors, so no sample's own label enters its values.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import chdtri

from ...numerics.linear import group_sums
from ...study.columns import is_labels
from ...study.design import Design
from ...study.encoding import indicators
from .averages import LEAST_RATIO, Sums, Typical
from .factors import ratio

# An effect with this p-value is half allowed for. The phenotype's must be clear, since allowing
# for one that is only noise would plant it between the batches, as a false finding.
PROTECTED_P, PHENOTYPE_P = 0.05, 0.001
SHARPNESS = 8  # Of the step from ignoring an effect to allowing for all of it.


@dataclass(frozen=True, eq=False)
class Biology:
    columns: np.ndarray  # Samples x model columns. An empty cell has its column's mean.
    sources: np.ndarray  # For each, the metadata column that it comes from.
    p_values: list[float]  # For each metadata column.

    @classmethod
    def of(cls, design: Design) -> "Biology":
        protected = [column.name for column in design.protected]
        parts = [_encoded(column) for column in design.biological]
        return cls(
            np.hstack([np.empty((len(design.need("batch")), 0)), *parts]),
            np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts]).astype(int),
            [PROTECTED_P if c.name in protected else PHENOTYPE_P for c in design.biological],
        )

    @property
    def is_strict(self) -> bool:
        return PHENOTYPE_P in self.p_values

    def lenient(self) -> "Biology":
        """With the phenotype treated as a protected column."""
        return replace(self, p_values=[PROTECTED_P] * len(self.p_values))

    def expected(
        self,
        sums: Sums,
        typical: Typical,
        shares: np.ndarray,
        gram: np.ndarray,
        make_up: np.ndarray,
    ) -> np.ndarray:
        """Each level's means, were there no bias. `gram` is of the columns inside the levels."""
        inverse, rank = _inverse(gram)
        if not rank:
            return typical.means
        slopes = inverse @ sums.products
        left = np.maximum(sums.scatter.sum(axis=0) - (slopes * sums.products).sum(axis=0), 0)
        noise = left / max(sums.sizes.sum() - len(sums.sizes) - rank, 1)
        # What some features gain, others lose. It falls to those whose slopes are least certain.
        per_share = ratio(shares, typical.means * typical.elasticities)
        for source, p_value in enumerate(self.p_values):
            own = self.sources == source
            precision, degrees = _inverse(inverse[np.ix_(own, own)] * len(self.columns))
            signal = (slopes[own] * (precision @ slopes[own])).sum(axis=0) * len(self.columns)
            bar = chdtri(max(degrees, 1), p_value) * noise
            odds = np.minimum(ratio(signal, np.maximum(bar, 1e-12)), 1e3) ** SHARPNESS
            kept = odds / (1 + odds)
            slopes[own] *= kept
            give = per_share * noise * (1 - kept)
            slopes[own] -= np.outer(slopes[own] @ per_share, ratio(give, give @ per_share))
        centred = make_up - sums.sizes @ make_up / sums.sizes.sum()
        return np.maximum(typical.means + centred @ slopes, LEAST_RATIO * typical.means)


def inside_levels(
    columns: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted means of each level that occurs, and the columns less those."""
    local = np.unique(codes, return_inverse=True)[1]
    sizes = np.bincount(local, weights)
    means = group_sums(columns * weights[:, None], local, len(sizes)) / sizes[:, None]
    return means, columns - means[local]


def beyond(gram: np.ndarray) -> np.ndarray:
    """The combination of some columns that is the first, less what the others explain of it."""
    return np.append(1, -_inverse(gram[1:, 1:])[0] @ gram[1:, 0])


def standardised(column: pd.Series) -> np.ndarray:
    """An empty cell becomes 0."""
    return np.nan_to_num(ratio(column.to_numpy(float) - column.mean(), column.std()))


def _encoded(column: pd.Series) -> np.ndarray:
    if not is_labels(column):
        return standardised(column)[:, None]
    matrix, known = indicators(column), column.notna().to_numpy()
    matrix[~known] = ratio(matrix.sum(axis=0), known.sum())
    return matrix


def _inverse(gram: np.ndarray) -> tuple[np.ndarray, int]:
    """The pseudo-inverse of a symmetric matrix on the scale of sample counts, and its rank."""
    values, vectors = np.linalg.eigh(gram)
    real = values > 1e-7
    return vectors[:, real] / values[real] @ vectors[:, real].T, int(real.sum())
