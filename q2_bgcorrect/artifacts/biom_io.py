"""Read and write BIOM 2.1 with h5py, block by block.

The layout is that of https://biom-format.org/documentation/format_versions/biom-2.1.html.
What BIOM has no place for goes in one extra group, which other readers pass over.
"""

import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import scipy.sparse

from .. import __version__
from ..core.numerics.matrix import Dense, Matrix
from ..core.numerics.sparse import Sparse
from ..core.runtime.errors import InputError
from ..core.runtime.parallel import blocks, imap, pmap
from ..core.study.matching import Samples
from ..core.study.size import Size
from ..core.study.table import ABUNDANCES, Origin, Scale, Table

OWN_GROUP = "bgcorrect"
BLOCK_CELLS = 1 << 20
TRANSPOSED_CELLS, MOST_TRANSPOSED_PARTS = 1 << 21, 24
# Values, their columns (None if every row has them all), and each row's length.
Block = tuple[np.ndarray, np.ndarray | None, np.ndarray]
MOST_ENTRIES = np.iinfo(np.int32).max


@dataclass(frozen=True, eq=False)
class StoredTable:
    """A table whose values are still in its file, so that a job can see first whether it fits."""

    path: Path
    sample_ids: pd.Index
    feature_ids: pd.Index
    size: Size

    @classmethod
    def at(cls, path: Path, scale: Scale) -> "StoredTable":
        with h5py.File(path, "r") as file:
            ids = _read_ids(file["sample/ids"]), _read_ids(file["observation/ids"])
            detected = np.diff(file["observation/matrix/indptr"][:])
        return cls(path, *ids, Size(len(ids[0]), np.sort(detected)[::-1], scale))

    @property
    def samples(self) -> Samples:
        return Samples(self.sample_ids, self.size.scale, self.feature_ids)

    def read(self) -> Table:
        """The values as they are stored, unchecked."""
        shape, scale = (len(self.sample_ids), len(self.feature_ids)), self.size.scale
        with h5py.File(self.path, "r") as file:
            own, matrix = file.get(OWN_GROUP, {}), file["sample/matrix"]
            return Table(
                (_read_sparse if scale in ABUNDANCES else _read_dense)(matrix, shape),
                self.sample_ids,
                self.feature_ids,
                scale,
                Origin(**json.loads(own["origin"][()])) if "origin" in own else None,
                own["depths"][:] if "depths" in own else None,
            )


def _read_ids(dataset: h5py.Dataset) -> pd.Index:
    return pd.Index(dataset.asstr("utf-8")[:] if len(dataset) else [], dtype=object)


def _read_rows(group: h5py.Group, rows: slice, width: int) -> scipy.sparse.csr_matrix:
    starts = group["indptr"][rows.start : rows.stop + 1]
    if not len(starts) or starts[-1] == starts[0]:
        return scipy.sparse.csr_matrix((rows.stop - rows.start, width))
    stored = slice(starts[0], starts[-1])
    parts = group["data"][stored].astype(float, copy=False), group["indices"][stored]
    block = scipy.sparse.csr_matrix((*parts, starts - starts[0]), (len(starts) - 1, width))
    block.check_format()  # Or a damaged index could point anywhere in memory.
    return block


def _read_sparse(group: h5py.Group, shape: tuple[int, int]) -> Matrix:
    stored = _read_rows(group, slice(0, shape[0]), shape[1])
    stored.sum_duplicates()
    stored.eliminate_zeros()
    return Sparse(stored)


def _read_dense(group: h5py.Group, shape: tuple[int, int]) -> Matrix:
    values = np.zeros(shape)
    if values.size:
        parts = blocks(*shape, 4 * BLOCK_CELLS)
        pmap(lambda rows: _read_rows(group, rows, shape[1]).toarray(out=values[rows]), parts)
    return Dense(values)


def write_biom(path: Path, table: Table) -> None:
    # Log-scale values have a number in every cell, which BIOM must hold.
    values = table.detections if table.scale in ABUNDANCES else table.values.dense()
    n_entries = values.stored.nnz if isinstance(values, Sparse) else int(np.count_nonzero(values))
    if n_entries > MOST_ENTRIES:
        raise InputError("BIOM holds at most 2.1 billion non-zero values. Remove rare features.")
    with h5py.File(path, "w") as file:
        file.attrs.update(
            {
                "id": "No Table ID",
                "type": "OTU table",
                "format-url": "http://biom-format.org",
                "format-version": (2, 1),
                "generated-by": f"q2-bgcorrect {__version__}",
                "creation-date": datetime.now().isoformat(),
                "shape": table.shape[::-1],
                "nnz": n_entries,
            }
        )
        for axis, ids in (("sample", table.sample_ids), ("observation", table.feature_ids)):
            group = file.create_group(axis)
            group.create_group("metadata")
            group.create_group("group-metadata")
            group.create_dataset("ids", data=ids.to_numpy(object), dtype=h5py.string_dtype())
            _write_matrix(group.create_group("matrix"), values, axis == "sample", n_entries)
        if table.origin is not None:
            file[f"{OWN_GROUP}/origin"] = json.dumps(asdict(table.origin))
        if table.source_depths is not None:
            file[f"{OWN_GROUP}/depths"] = table.source_depths


def _sparse_blocks(values: Sparse, by_sample: bool) -> Iterable[Block]:
    """Features are transposed a few at a time, so that the second copy is never whole."""
    stored = values.stored
    if by_sample:
        return [(stored.data, stored.indices, values.lengths)]

    def transposed(edges: tuple[int, int]) -> Block:
        block = stored[:, slice(*edges)].tocsc()
        return block.data, block.indices, np.diff(block.indptr)

    cells = max(TRANSPOSED_CELLS, stored.nnz // MOST_TRANSPOSED_PARTS)
    cuts = np.searchsorted(np.cumsum(values.detected()), np.arange(cells, stored.nnz, cells))
    return imap(transposed, pairwise(np.unique([0, *cuts, values.shape[1]])))


def _dense_blocks(values: np.ndarray, full: bool) -> Iterator[Block]:
    def pack(rows: slice) -> Block:
        block = np.ascontiguousarray(values[rows])
        if full:
            return block.ravel(), None, np.full(len(block), block.shape[1])
        stored = block != 0
        cells = np.flatnonzero(stored)
        return block.ravel()[cells], (cells % block.shape[1]).astype(np.int32), stored.sum(axis=1)

    return imap(pack, blocks(len(values), values.shape[1], BLOCK_CELLS))


def _write_matrix(group: h5py.Group, values: Any, by_sample: bool, n_entries: int) -> None:
    """Compressed rows or columns. Values are left for the archive's zip to compress, once."""
    shape = values.shape if by_sample else values.shape[::-1]
    if isinstance(values, Sparse):
        full, parts = False, _sparse_blocks(values, by_sample)
    else:
        full = n_entries == values.size
        parts = _dense_blocks(values if by_sample else values.T, full)
    data = group.create_dataset("data", (n_entries,), float)
    if full:
        _write_repeating_indices(group, shape, blocks(shape[0], shape[1], BLOCK_CELLS)[0].stop)
    else:
        group.create_dataset("indices", (n_entries,), np.int32)

    written, lengths = 0, [np.zeros(1, int)]
    for entries, columns, row_lengths in parts:
        span = slice(written, written := written + len(entries))
        data[span] = entries
        if columns is not None:
            group["indices"][span] = columns
        lengths.append(row_lengths)
    group["indptr"] = np.concatenate(lengths).cumsum().astype(np.int32)


def _write_repeating_indices(group: h5py.Group, shape: tuple[int, int], chunk_rows: int) -> None:
    """With no zeros, every chunk of column indices is the same, so it is compressed only once."""
    chunk = np.tile(np.arange(shape[1], dtype="<i4"), chunk_rows)
    indices = group.create_dataset(
        "indices",
        (shape[0] * shape[1],),
        "<i4",
        chunks=chunk.shape,
        compression="gzip",
        shuffle=True,
    )
    shuffled = chunk.view(np.uint8).reshape(-1, 4).T.tobytes()
    compressed = zlib.compress(shuffled, 4)
    for start in range(0, len(indices), len(chunk)):
        indices.id.write_direct_chunk((start,), compressed)
