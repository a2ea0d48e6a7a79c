"""Least squares of every feature on batches and protected columns at once."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from ..runtime.parallel import blocks, fill_rows, pmap


@dataclass(frozen=True, eq=False)
class BatchFit:
    """values = locations[batch] + protected @ slopes + residuals."""

    sizes: np.ndarray  # Batches.
    locations: np.ndarray  # Batches x features.
    slopes: np.ndarray  # Protected columns x features.
    squares: np.ndarray  # Batches x features: the residual sum of squares.


def group_sums(values: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Groups x columns: the sum of each group's rows, in one pass however many groups there are."""
    rows = np.arange(len(groups))
    membership = scipy.sparse.csr_matrix(
        (np.ones(len(rows)), (groups, rows)), (n_groups, len(rows))
    )
    return membership @ values


def group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    sizes = np.bincount(groups)
    return group_sums(values, groups, len(sizes)) / sizes[:, None]


def group_residuals(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row less its group's mean."""
    means = group_means(values, groups)
    return fill_rows((len(values), means.shape[1]), lambda rows: values[rows] - means[groups[rows]])


def fit_batches(
    values: np.ndarray, batch: np.ndarray, protected: np.ndarray, with_squares: bool = True
) -> BatchFit:
    """`batch` holds codes from 0. Slopes come from variation within batches (Frisch-Waugh)."""
    sizes = np.bincount(batch)
    means, protected_means = group_means(values, batch), group_means(protected, batch)
    within = protected - protected_means[batch]
    lengths = np.linalg.norm(within, axis=0)
    slopes = np.empty((0, values.shape[1]))
    if len(lengths):
        slopes = (np.linalg.pinv(within / lengths) / lengths[:, None]) @ values

    def squares(code: int) -> np.ndarray:
        members = np.flatnonzero(batch == code)
        total = np.zeros(values.shape[1])
        for part in blocks(len(members), values.shape[1]):
            residuals = values[members[part]]
            residuals -= means[code]
            if len(slopes):
                residuals -= within[members[part]] @ slopes
            total += np.einsum("ij,ij->j", residuals, residuals)
        return total

    summed = np.array(pmap(squares, range(len(sizes) if with_squares else 0)))
    return BatchFit(sizes, means - protected_means @ slopes, slopes, summed)
