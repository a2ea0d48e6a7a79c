"""Sparse matrices, row by row."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import csr_matrix

from ..runtime.parallel import pmap
from .sparse import Sparse


def stack_rows(rows: Iterable[tuple[np.ndarray, np.ndarray]], width: int) -> csr_matrix:
    """A sparse matrix from each row's ascending columns and its values."""
    columns, values = zip(*rows, strict=True)
    pointers = np.cumsum([0, *map(len, columns)])
    layout = np.concatenate(values), np.concatenate(columns), pointers
    return csr_matrix(layout, (len(columns), width))


def interleaved(pieces: Sequence[csr_matrix], groups: Sequence[np.ndarray]) -> Sparse:
    """Counts or proportions, from those of each group's rows."""
    lengths = np.zeros(sum(map(len, groups)), np.int32)
    for piece, rows in zip(pieces, groups, strict=True):
        lengths[rows] = np.diff(piece.indptr)
    starts = np.append(0, lengths.cumsum())
    values, columns = np.empty(starts[-1]), np.empty(starts[-1], np.int32)

    def fill(piece: csr_matrix, rows: np.ndarray) -> None:
        for number, row in enumerate(rows):
            span = slice(starts[row], starts[row + 1])
            columns[span], values[span] = row_of(piece, number)

    pmap(lambda pair: fill(*pair), zip(pieces, groups, strict=True))
    return Sparse(csr_matrix((values, columns, starts), (len(lengths), pieces[0].shape[1])))


def row_of(matrix: csr_matrix, row: int) -> tuple[np.ndarray, np.ndarray]:
    """One row's columns and values."""
    span = slice(*matrix.indptr[row : row + 2])
    return matrix.indices[span], matrix.data[span]
