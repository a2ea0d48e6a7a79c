"""Least squares of every feature on batches and protected columns at once."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from ..runtime.parallel import fill_rows
from .matrix import Matrix

EXACT_FIT = 1e-13  # A residual sum of squares under this share of the whole is rounding error.


@dataclass(frozen=True, eq=False)
class BatchFit:
    """values = locations[batch] + protected @ slopes + residuals."""

    sizes: np.ndarray  # Batches.
    means: np.ndarray  # Batches x features.
    locations: np.ndarray  # The means, less what each batch's make-up explains.
    slopes: np.ndarray  # Protected columns x features.
    within: np.ndarray  # The protected columns, less their batch's means.

    def squares(self, values: Matrix, code: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One batch's sums of squares: about its means, and of its residuals."""
        whole = values.squares_about(self.means[code], rows)
        if not len(self.slopes):
            return whole, whole
        within = self.within[rows]
        weights = scipy.sparse.csr_matrix(within.T) @ membership(rows, len(self.within)).T
        gradient = within.T @ within @ self.slopes - 2 * values.weighted_sums(weights)
        left = whole + np.einsum("ij,ij->j", self.slopes, gradient)
        return whole, np.where(left > EXACT_FIT * whole, left, 0)


def membership(groups: np.ndarray, n_groups: int) -> scipy.sparse.csr_matrix:
    """Groups x samples, one-hot."""
    rows = np.arange(len(groups))
    return scipy.sparse.csr_matrix((np.ones(len(rows)), (groups, rows)), (n_groups, len(rows)))


def group_sums(values: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Groups x columns: the sum of each group's rows, in one pass however many groups there are."""
    return membership(groups, n_groups) @ values


def group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    sizes = np.bincount(groups)
    return group_sums(values, groups, len(sizes)) / sizes[:, None]


def group_residuals(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row less its group's mean."""
    means = group_means(values, groups)
    return fill_rows((len(values), means.shape[1]), lambda rows: values[rows] - means[groups[rows]])


def within_slopes(values: Matrix, within: np.ndarray) -> np.ndarray:
    """Each feature's slopes on columns that sum to zero within every batch (Frisch-Waugh)."""
    lengths = np.linalg.norm(within, axis=0)
    if not len(lengths):
        return np.empty((0, values.shape[1]))
    return values.weighted_sums(np.linalg.pinv(within / lengths) / lengths[:, None])


def fit_batches(values: Matrix, batch: np.ndarray, protected: np.ndarray) -> BatchFit:
    """`batch` holds codes from 0."""
    sizes, make_up = np.bincount(batch), group_means(protected, batch)
    means = values.weighted_sums(membership(batch, len(sizes)))
    means /= sizes[:, None]
    within = protected - make_up[batch]
    slopes = within_slopes(values, within)
    return BatchFit(
        sizes, means, means - make_up @ slopes if len(slopes) else means, slopes, within
    )
