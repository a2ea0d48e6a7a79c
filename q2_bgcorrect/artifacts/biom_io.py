"""Read and write BIOM 2.1 with h5py, block by block.

The layout is that of https://biom-format.org/documentation/format_versions/biom-2.1.html.
What BIOM has no place for goes in one extra group, which other readers pass over.
"""

import json
import zlib
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import scipy.sparse

from .. import __version__
from ..core.runtime.errors import InputError
from ..core.runtime.parallel import blocks, imap, pmap
from ..core.runtime.resources import require_memory
from ..core.study.table import Origin, Scale, Table

OWN_GROUP = "bgcorrect"
BLOCK_CELLS = 1 << 20
COPIES_TO_READ = 2  # The table itself, and room for any action's result.
MOST_ENTRIES = np.iinfo(np.int32).max


def read_biom(path: Path, scale: Scale) -> Table:
    with h5py.File(path, "r") as file:
        shape = len(file["sample/ids"]), len(file["observation/ids"])
        require_memory(
            COPIES_TO_READ * 8 * shape[0] * shape[1],
            f"A dense table of {shape[0]:,} samples x {shape[1]:,} features",
        )
        own = file.get(OWN_GROUP, {})
        return Table(
            _read_matrix(file["sample/matrix"], shape),
            _read_ids(file["sample/ids"]),
            _read_ids(file["observation/ids"]),
            scale,
            Origin(**json.loads(own["origin"][()])) if "origin" in own else None,
            own["depths"][:] if "depths" in own else None,
        )


def _read_ids(dataset: h5py.Dataset) -> pd.Index:
    return pd.Index(dataset.asstr("utf-8")[:] if len(dataset) else [], dtype=object)


def _read_matrix(group: h5py.Group, shape: tuple[int, int]) -> np.ndarray:
    values = np.zeros(shape)
    data, indices, starts = group["data"], group["indices"], group["indptr"][:]

    def read(rows: slice) -> None:
        stored = slice(starts[rows.start], starts[rows.stop])
        if stored.stop > stored.start:
            pointers = starts[rows.start : rows.stop + 1] - stored.start
            parts = data[stored].astype(float, copy=False), indices[stored], pointers
            block = scipy.sparse.csr_matrix(parts, values[rows].shape)
            block.check_format()  # toarray() would write wherever a damaged index points.
            block.toarray(out=values[rows])

    if values.size:
        pmap(read, blocks(*shape, 4 * BLOCK_CELLS))
    return values


def write_biom(path: Path, table: Table) -> None:
    n_entries = int(np.count_nonzero(table.values))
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
        for axis, ids, values in (
            ("sample", table.sample_ids, table.values),
            ("observation", table.feature_ids, table.values.T),
        ):
            group = file.create_group(axis)
            group.create_group("metadata")
            group.create_group("group-metadata")
            group.create_dataset("ids", data=ids.to_numpy(object), dtype=h5py.string_dtype())
            _write_matrix(group.create_group("matrix"), values, n_entries)
        if table.origin is not None:
            file[f"{OWN_GROUP}/origin"] = json.dumps(asdict(table.origin))
        if table.source_depths is not None:
            file[f"{OWN_GROUP}/depths"] = table.source_depths


def _write_matrix(group: h5py.Group, values: np.ndarray, n_entries: int) -> None:
    """Compressed sparse rows. Values are left for the archive's zip to compress, once."""
    full = n_entries == values.size
    parts = blocks(len(values), values.shape[1], BLOCK_CELLS)
    data = group.create_dataset("data", (n_entries,), float)
    if full:
        _write_repeating_indices(group, values.shape, parts[0].stop)
    else:
        group.create_dataset("indices", (n_entries,), np.int32)

    def pack(rows: slice) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        block = np.ascontiguousarray(values[rows])
        if full:
            return block.ravel(), None, np.full(len(block), block.shape[1])
        stored = block != 0
        cells = np.flatnonzero(stored)
        return block.ravel()[cells], (cells % block.shape[1]).astype(np.int32), stored.sum(axis=1)

    written, lengths = 0, [np.zeros(1, int)]
    for entries, columns, row_lengths in imap(pack, parts):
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
