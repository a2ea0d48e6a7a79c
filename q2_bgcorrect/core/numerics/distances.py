"""Distances between rows, by matrix products and sparsity where the metric allows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from ..runtime.errors import InputError
from ..runtime.parallel import CACHE_CELLS, blocks, imap, pmap
from ..runtime.progress import Progress
from .matrix import Matrix
from .ranks import centred_ranks
from .sparse import Sparse
from .sparse_rows import row_of

TILE = 256
TILE_CELLS = 1 << 22
FEWER_SAMPLES = "Use fewer samples."
MOST_KENDALL_WORK = 2e14  # Multiplications; about an hour on one core.


def _symmetric(size: int, strip: Callable[[slice], np.ndarray], width: int = TILE) -> np.ndarray:
    """Assemble a matrix from `strip(columns)`, the entries of rows 0 to `columns.stop`."""
    matrix = np.empty((size, size))
    progress = Progress("Distances")

    def fill(columns: slice) -> None:
        part = strip(columns)
        corner = np.triu(part[columns], 1)
        part[columns] = corner + corner.T
        matrix[: columns.stop, columns], matrix[columns, : columns.stop] = part, part.T
        progress.update(f"{1 - (columns.start / size) ** 2:.0%}")

    pmap(fill, reversed(blocks(size, 1, min(width, max(size // 4, 32)))))
    return matrix


def _row_products(values: Matrix, shift: bool) -> tuple[Callable[[slice], np.ndarray], np.ndarray]:
    """Strips of values @ values.T, as `_symmetric` takes them, and its diagonal.

    With `shift`, the features are moved towards 0 first, which keeps the digits of differences.
    """
    common, rare, _ = values.split(shift)
    common, weights = common - common.mean(axis=0) if shift else common, np.ones(rare.shape[1])

    def strip(columns: slice) -> np.ndarray:
        products = common[: columns.stop] @ common[columns].T
        if len(weights):
            products += rare.row_products(slice(columns.stop), columns, weights)
        return products

    own = np.einsum("ij,ij->i", common, common)
    for rows in blocks(len(own), 1, TILE) if len(weights) else []:
        own[rows] += rare.row_products(rows, rows, weights).diagonal()
    return strip, own


def euclidean(values: Matrix) -> np.ndarray:
    products, lengths = _row_products(values, shift=True)

    def strip(columns: slice) -> np.ndarray:
        sums = lengths[: columns.stop, None] + lengths[columns]
        squares = sums - 2 * products(columns)
        # Subtraction loses the digits of very close pairs, so those are summed directly.
        first, second = np.nonzero(np.triu(squares <= 1e-6 * sums, 1 - columns.start))
        for part in blocks(len(first), values.shape[1]):
            pair = values.take(first[part]), values.take(second[part] + columns.start)
            gaps = pair[0].dense() - pair[1].dense()
            squares[first[part], second[part]] = np.einsum("ij,ij->i", gaps, gaps)
        return np.sqrt(np.maximum(squares, 0))

    return _symmetric(values.shape[0], strip)


def _by_shared_abundance(
    values: Sparse, n_rows: int, others: Sparse, columns: slice, relative: bool
) -> np.ndarray:
    """From the first `n_rows` of `values` to the rows `columns` of `others`.

    sum |x - y| = sum x + sum y - 2 sum min(x, y), and only features that both have count there.
    """
    part = others.take(columns)
    present = part.detected() > 0
    tile = part.take_features(np.flatnonzero(present)).stored.toarray(order="F").T
    place = np.where(present, present.cumsum() - 1, -1)
    sums = values.totals[:n_rows, None] + part.totals
    shared = np.zeros_like(sums)
    for row, out in enumerate(shared):
        features, own = row_of(values.stored, row)
        places = place.take(features)
        both = places >= 0
        places, own = places[both], own[both]
        for some in blocks(len(places), tile.shape[1]):
            least = tile.take(places[some], axis=0)
            np.minimum(least, own[some, None], out=least)
            out += np.ones(len(least)) @ least
    gaps = sums - 2 * shared
    gaps[gaps < 1e-14 * sums] = 0
    return gaps / sums if relative else gaps


def _tile_width(values: Sparse) -> int:
    """Rows whose features, held densely, take about `TILE_CELLS` cells at most."""
    richness = max(values.lengths.mean(), 1)
    fitting = max(TILE_CELLS / values.shape[1], np.sqrt(TILE_CELLS / richness))
    return int(np.clip(fitting, 32, TILE))


def _all_by_shared_abundance(values: Sparse, relative: bool) -> np.ndarray:
    return _symmetric(
        values.shape[0],
        lambda columns: _by_shared_abundance(values, columns.stop, values, columns, relative),
        _tile_width(values),
    )


def braycurtis_between(values: Sparse, others: Sparse) -> np.ndarray:
    """From each row of `values` to each row of `others`."""

    def strip(columns: slice) -> np.ndarray:
        return _by_shared_abundance(values, values.shape[0], others, columns, relative=True)

    return np.hstack(pmap(strip, blocks(others.shape[0], 1, _tile_width(others))))


def braycurtis(values: Sparse) -> np.ndarray:
    return _all_by_shared_abundance(values, relative=True)


def cityblock(values: Matrix) -> np.ndarray:
    if not isinstance(values, Sparse) or values.floors is not None:
        signed = values.dense()  # Moving a feature changes no distance, so each can start at 0.
        values = Sparse.of(signed - signed.min(axis=0))
    return _all_by_shared_abundance(values, relative=False)


def jaccard(values: Sparse) -> np.ndarray:
    present = Sparse(values.stored.astype(bool).astype(np.float32))
    products, richness = _row_products(present, shift=False)[0], values.lengths.astype(float)

    def strip(columns: slice) -> np.ndarray:
        shared = products(columns)
        return 1 - shared / (richness[: columns.stop, None] + richness[columns] - shared)

    return _symmetric(values.shape[0], strip)


def _one_minus_correlation(products: Callable[[slice], np.ndarray], own: np.ndarray) -> np.ndarray:
    def strip(columns: slice) -> np.ndarray:
        return np.maximum(
            1 - products(columns) / np.sqrt(np.outer(own[: columns.stop], own[columns])), 0
        )

    return _symmetric(len(own), strip)


def spearman(values: Matrix) -> np.ndarray:
    """1 - rho. The tied rank of a sample's zeros is its floor."""

    def ranked(rows: slice) -> tuple[Any, np.ndarray]:
        ranks = centred_ranks(values.row_block(rows))
        floors = ranks.min(axis=1)
        return scipy.sparse.csr_matrix(ranks - floors[:, None]), floors

    above, floors = zip(*pmap(ranked, blocks(*values.shape, 4 * CACHE_CELLS)), strict=True)
    ranks = Sparse(scipy.sparse.vstack(above), np.concatenate(floors))
    return _one_minus_correlation(*_row_products(ranks, shift=False))


def kendall(matrix: Matrix) -> np.ndarray:
    """1 - tau-b.

    With a = 1 where a feature is above its sample's minimum, the sign of a pair of features f, g
    is (a_f - a_g) + a_f a_g sign(x_f - x_g). Only the product of the second terms needs pairs of
    features, and only among the samples that have both.
    """
    values, (n_samples, n_features) = matrix.dense(), matrix.shape
    present = values > values.min(axis=1, keepdims=True)
    order = np.argsort(present.sum(axis=0), kind="stable")
    present, ranks = present[:, order], centred_ranks(values[:, order])
    work = present.sum(axis=0, dtype=float) ** 2 @ np.arange(n_features, 0, -1)
    if work > MOST_KENDALL_WORK:
        raise InputError(
            f"Kendall distances on {n_samples:,} samples x {n_features:,} features are past the "
            "limit of about an hour's work. Use `spearman`, or remove the rare features first."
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


METRICS: dict[str, Callable[[Any], np.ndarray]] = {
    "euclidean": euclidean,
    "braycurtis": braycurtis,
    "jaccard": jaccard,
    "cityblock": cityblock,
    "manhattan": cityblock,
    "spearman": spearman,
    "kendall": kendall,
}
