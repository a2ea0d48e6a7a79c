"""Confounder kernels K. AC-PCoA penalises an axis z by z'Kz."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse

from ...numerics.eigen import Operator
from ...numerics.linear import group_sums
from ...runtime.commands import Source
from ...runtime.errors import InputError, name_some
from ...runtime.parallel import PRODUCT_CELLS, fill_rows
from ...study.columns import is_labels
from ...study.design_checks import require_replicates, require_variation
from ...study.encoding import RANK_TOLERANCE, centred_basis, codes, encode, indicators

BETWEEN_GROUPS, AS_GIVEN = "between-groups", "as-given"
LINEAR, GAUSSIAN = "linear", "gaussian"
MOST_BANDWIDTH_POINTS = 1000


@dataclass(frozen=True, eq=False)
class Kernel:
    apply: Operator
    relative: bool  # Whether the tuning threshold is a share of the unpenalised ratio.
    factor: np.ndarray | None = None  # Q, where K = QQ' and Q is dense.
    bandwidth: float | None = None


def _linear(factor: np.ndarray) -> Kernel:
    return Kernel(lambda vectors: factor @ (factor.T @ vectors), False, factor)


def between_groups(confounders: pd.DataFrame) -> Kernel:
    """The projection on the confounders, so that z'Kz / z'z is the axis's R-squared."""
    return _linear(centred_basis(confounders))


def within_replicates(confounders: pd.DataFrame, replicates: pd.Series) -> Kernel:
    """The projection on the confounders inside each group of replicates."""
    require_replicates(replicates)
    matrix = encode(confounders)
    matrix = matrix / np.abs(matrix).max(axis=0)
    order = np.argsort(codes(replicates), kind="stable")
    bases = []
    for group in np.split(matrix[order], np.bincount(codes(replicates)).cumsum()[:-1]):
        left, strengths, _ = np.linalg.svd(group - group.mean(axis=0), full_matrices=False)
        bases.append(scipy.sparse.coo_array(left[:, strengths > RANK_TOLERANCE]))
    if not any(basis.size for basis in bases):
        raise InputError(
            f"No group in column '{replicates.name}' spans two values of "
            f"{name_some(confounders.columns)}, so the replicates say nothing of the confounders. "
            "Name groups that do, or leave `replicates` out."
        )
    factor = scipy.sparse.block_diag(bases, "csr")[np.argsort(order)]
    return Kernel(lambda vectors: factor @ (factor.T @ vectors), True)


def gaussian(points: np.ndarray, bandwidth: float | None) -> Kernel:
    """exp(-|y - y'|² / 2h²), evaluated in blocks among the distinct rows and never stored."""
    from scipy.spatial.distance import cdist, pdist

    distinct, inverse = np.unique(points, axis=0, return_inverse=True)
    inverse = inverse.ravel()
    stride = -(-len(distinct) // MOST_BANDWIDTH_POINTS)
    width = bandwidth or float(np.median(pdist(distinct[::stride])))

    def apply(vectors: np.ndarray) -> np.ndarray:
        sums = group_sums(vectors, inverse, len(distinct))

        def smooth(rows: slice) -> np.ndarray:
            return np.exp(cdist(distinct[rows], distinct, "sqeuclidean") / (-2 * width**2)) @ sums

        cells = max(PRODUCT_CELLS // len(distinct), 1) * sums.shape[1]
        return fill_rows(sums.shape, smooth, cells)[inverse]

    return Kernel(apply, True, bandwidth=width)


def _centred(confounders: pd.DataFrame) -> np.ndarray:
    return (confounders - confounders.mean()).to_numpy(float)


def _standardised(confounders: pd.DataFrame) -> np.ndarray:
    """Two levels of a column are as far apart as two numbers drawn from one, on average."""
    return np.column_stack(
        [
            indicators(column) if is_labels(column) else (column - column.mean()) / column.std()
            for _, column in confounders.items()
        ]
    )


def confounder_kernel(
    confounders: pd.DataFrame,
    replicates: pd.Series | None = None,
    design: str = BETWEEN_GROUPS,
    kernel: str = LINEAR,
    bandwidth: float | None = None,
) -> Kernel:
    if bandwidth is not None and kernel != GAUSSIAN:
        raise InputError(f"`bandwidth` applies only together with `kernel` {GAUSSIAN}.")
    if replicates is not None and (design, kernel) != (BETWEEN_GROUPS, LINEAR):
        raise InputError(
            f"`replicates` is a design of its own, and does not combine with {AS_GIVEN} or the "
            f"{GAUSSIAN} kernel. Leave one of them out."
        )
    averages_levels = replicates is None and design == BETWEEN_GROUPS
    advice = "leave them out of the fit with `fit_where`" if averages_levels else None
    require_variation(confounders, Source.DISTANCES, advice)
    if replicates is not None:
        return within_replicates(confounders, replicates)
    if kernel == GAUSSIAN:
        read = _centred if design == AS_GIVEN else _standardised
        return gaussian(read(confounders), bandwidth)
    return _linear(_centred(confounders)) if design == AS_GIVEN else between_groups(confounders)
