"""Distances between samples, by matrix products and sparsity where the metric allows."""

from collections.abc import Callable

import numpy as np

from ..runtime.errors import InputError
from ..runtime.parallel import blocks, imap, pmap
from ..runtime.progress import Progress
from ..runtime.resources import SHRINK_TABLE
from .ranks import centred_ranks

TILE = 256
FEWER_SAMPLES = "Keep fewer samples with `qiime diversity filter-distance-matrix`."
MOST_KENDALL_WORK = 2e14  # Multiplications; about an hour on one core.


def _symmetric(size: int, strip: Callable[[slice], np.ndarray]) -> np.ndarray:
    """Assemble a matrix from `strip(columns)`, the entries of rows 0 to `columns.stop`."""
    matrix = np.empty((size, size))
    progress = Progress("Distances")

    def fill(columns: slice) -> None:
        part = strip(columns)
        corner = np.triu(part[columns], 1)
        part[columns] = corner + corner.T
        matrix[: columns.stop, columns], matrix[columns, : columns.stop] = part, part.T
        progress.update(f"{1 - (columns.start / size) ** 2:.0%}")

    pmap(fill, reversed(blocks(size, 1, min(TILE, max(size // 4, 32)))))
    return matrix


def euclidean(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=0)
    lengths = np.einsum("ij,ij->i", centred, centred)

    def strip(columns: slice) -> np.ndarray:
        sums = lengths[: columns.stop, None] + lengths[columns]
        squares = sums - 2 * (centred[: columns.stop] @ centred[columns].T)
        # Subtraction loses the digits of very close pairs, so those are summed directly.
        first, second = np.nonzero(squares <= 1e-6 * sums)
        for part in blocks(len(first), values.shape[1]):
            gaps = values[first[part]] - values[columns][second[part]]
            squares[first[part], second[part]] = np.einsum("ij,ij->i", gaps, gaps)
        return np.sqrt(squares)

    return _symmetric(len(values), strip)


def _by_shared_abundance(
    values: np.ndarray, others: np.ndarray, relative: bool
) -> Callable[[slice, slice], np.ndarray]:
    """sum |x - y| = sum x + sum y - 2 sum min(x, y), and only x's non-zero features count there.

    Gives a function of the rows of `values` and of `others` to compare.
    """
    totals, other_totals = values.sum(axis=1), others.sum(axis=1)
    present = [np.flatnonzero(row) for row in values]

    def between(rows: slice, columns: slice) -> np.ndarray:
        tile = np.ascontiguousarray(others[columns].T)
        sums = totals[rows, None] + other_totals[columns]
        shared = np.zeros_like(sums)
        for out, row, features in zip(shared, values[rows], present[rows], strict=True):
            for part in blocks(len(features), tile.shape[1]):
                least = tile.take(features[part], axis=0)
                np.minimum(least, row[features[part], None], out=least)
                out += np.ones(len(least)) @ least
        gaps = sums - 2 * shared
        gaps[gaps < 1e-14 * sums] = 0
        return gaps / sums if relative else gaps

    return between


def _all_by_shared_abundance(values: np.ndarray, relative: bool) -> np.ndarray:
    between = _by_shared_abundance(values, values, relative)
    return _symmetric(len(values), lambda columns: between(slice(columns.stop), columns))


def braycurtis_between(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """From each row of `values` to each row of `others`."""
    between = _by_shared_abundance(values, others, relative=True)
    return np.hstack(pmap(lambda part: between(slice(None), part), blocks(len(others), 1, TILE)))


def braycurtis(values: np.ndarray) -> np.ndarray:
    return _all_by_shared_abundance(values, relative=True)


def cityblock(values: np.ndarray) -> np.ndarray:
    if values.min() >= 0:
        return _all_by_shared_abundance(values, relative=False)
    from scipy.spatial.distance import cdist

    return _symmetric(len(values), lambda c: cdist(values[: c.stop], values[c], "cityblock"))


def jaccard(values: np.ndarray) -> np.ndarray:
    present = (values > 0).astype(np.float32)
    richness = present.sum(axis=1, dtype=float)

    def strip(columns: slice) -> np.ndarray:
        shared = present[: columns.stop] @ present[columns].T
        return 1 - shared / (richness[: columns.stop, None] + richness[columns] - shared)

    return _symmetric(len(values), strip)


def _one_minus_correlation(products: Callable[[slice], np.ndarray], own: np.ndarray) -> np.ndarray:
    def strip(columns: slice) -> np.ndarray:
        return np.maximum(
            1 - products(columns) / np.sqrt(np.outer(own[: columns.stop], own[columns])), 0
        )

    return _symmetric(len(own), strip)


def spearman(values: np.ndarray) -> np.ndarray:
    """1 - rho."""
    ranks = centred_ranks(values)
    own = np.einsum("ij,ij->i", ranks, ranks)
    return _one_minus_correlation(lambda columns: ranks[: columns.stop] @ ranks[columns].T, own)


def kendall(values: np.ndarray) -> np.ndarray:
    """1 - tau-b.

    With a = 1 where a feature is above its sample's minimum, the sign of a pair of features f, g
    is (a_f - a_g) + a_f a_g sign(x_f - x_g). Only the product of the second terms needs pairs of
    features, and only among the samples that have both.
    """
    n_samples, n_features = values.shape
    present = values > values.min(axis=1, keepdims=True)
    order = np.argsort(present.sum(axis=0), kind="stable")
    present, ranks = present[:, order], centred_ranks(values[:, order])
    work = present.sum(axis=0, dtype=float) ** 2 @ np.arange(n_features, 0, -1)
    if work > MOST_KENDALL_WORK:
        raise InputError(
            f"Kendall distances on {n_samples:,} samples x {n_features:,} features are past the "
            f"limit of about an hour's work. Use `spearman`. Or: {SHRINK_TABLE}"
        )
    flags, richness = present.astype(float), present.sum(axis=1)
    ranks = (ranks - (n_features - richness)[:, None]) * present  # Now among present features.
    cross = flags @ (ranks + n_features / 2 * flags).T
    concordance = cross + cross.T - np.outer(richness, richness)
    ranks, flags = ranks.astype(np.float32), flags.astype(np.float32)

    def pairs(features: slice) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(present[:, features].any(axis=1))
        later, weights = ranks[rows, features.start :], flags[rows, features.start :]
        total = np.zeros((len(rows), len(rows)))
        for first in range(features.stop - features.start):
            signs = np.sign(later[:, first + 1 :] - later[:, first, None])
            signs *= weights[:, first + 1 :]
            signs *= weights[:, first, None]
            total += signs @ signs.T
        return rows, total

    # Rare features go one at a time, for their few samples; common ones share their samples.
    n_rare = int((present.mean(axis=0) < 0.7).sum())
    groups = blocks(n_rare, 1, 1) + [
        slice(n_rare + part.start, n_rare + part.stop)
        for part in blocks(n_features - n_rare, 1, 16)
    ]
    progress = Progress("Kendall distances")
    for group, (rows, total) in zip(groups, imap(pairs, groups), strict=True):
        concordance[np.ix_(rows, rows)] += total
        progress.update(f"feature {group.stop:,} of {n_features:,}")
    return _one_minus_correlation(lambda c: concordance[: c.stop, c], np.diag(concordance))


METRICS = {
    "euclidean": euclidean,
    "braycurtis": braycurtis,
    "jaccard": jaccard,
    "cityblock": cityblock,
    "manhattan": cityblock,
    "spearman": spearman,
    "kendall": kendall,
}
