"""Distance matrices, which QIIME 2 stores as text, read and written block by block."""

import io
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from q2_types.distance_matrix import LSMatFormat
from qiime2.plugin import Plugin

from ..core.methods.distances import Distances, check_distances
from ..core.numerics.distances import FEWER_SAMPLES
from ..core.runtime.errors import InputError
from ..core.runtime.parallel import blocks, current_threads, imap, pmap, using_threads
from ..core.runtime.resources import require_memory

BLOCK_CELLS = 1 << 19
TINY = 1e-290  # Anything smaller is written as 0.
NUMBER = np.dtype([("lead", "S3"), ("decimals", "S4", 3), ("exponent", "S5")])


def _content_lines(lines: Iterable[bytes]) -> Iterator[bytes]:
    return (line for line in lines if not line.isspace())


def read_distances(path: Path) -> Distances:
    with open(path, "rb", buffering=1 << 22) as file:
        lines = _content_lines(file)
        header = next(line for line in lines if not line.lstrip().startswith(b"#") or line[0] == 9)
        ids = pd.Index([name.strip() for name in header.decode().split("\t")[1:]], dtype=object)
        if not (size := len(ids)):
            raise InputError("The distance matrix must be separated by tabs. Import it as a TSV.")
        # Every action that reads distances also holds Gower's matrix of them.
        require_memory(18 * size**2, f"An ordination of {size:,} samples", FEWER_SAMPLES)
        values = np.empty((size, size))

        def parse(block: tuple[slice, list[bytes]]) -> None:
            rows, text = block
            split = [line.rstrip().partition(b"\t") for line in text]
            if [name.decode().strip() for name, _, _ in split] != list(ids[rows]) or any(
                numbers.count(b"\t") != size - 1 for _, _, numbers in split
            ):
                raise InputError(
                    f"The distance matrix does not match its header at or after row "
                    f"'{ids[rows.start]}'. It must be square, with rows and columns in one order."
                )
            # As one long column, which pandas parses several times faster than many short ones.
            column = io.BytesIO(b"\t".join(numbers for _, _, numbers in split))
            parsed = pd.read_csv(
                column, header=None, lineterminator="\t", dtype=float, skip_blank_lines=False
            )
            values[rows] = parsed.to_numpy().reshape(-1, size)

        parts = iter(blocks(size, size, BLOCK_CELLS))
        while group := list(islice(parts, 4 * current_threads())):
            pmap(parse, [(rows, list(islice(lines, rows.stop - rows.start))) for rows in group])
    return Distances(values, ids)


@cache
def _spellings() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return (
        np.array([f"\t{digit}." for digit in range(10)], "S3"),
        np.array([f"{group:04}" for group in range(10_000)], "S4"),
        np.array([f"e{power:+04}" for power in range(-400, 400)], "S5"),
    )


def _as_text(values: np.ndarray) -> np.ndarray:
    """Each value as a tab and 13 significant digits, from look-up tables."""
    leads, groups, exponents = _spellings()
    values = np.where(values < TINY, 0.0, values)
    powers = np.floor(np.log10(np.where(values > 0, values, 1.0) * (1 + 1e-13))).astype(np.intp)
    scales = 10.0 ** (12 - np.arange(powers.min(), powers.max() + 1))
    digits = np.minimum(np.rint(values * scales[powers - powers.min()]), 1e13 - 1).astype(np.int64)
    text = np.empty(values.shape, NUMBER)
    for place in (2, 1, 0):
        higher = digits // 10_000
        text["decimals"][..., place] = groups[digits - higher * 10_000]
        digits = higher
    text["lead"], text["exponent"] = leads[digits], exponents[powers + 400]
    return text


def write_distances(path: Path, distances: Distances) -> None:
    names = iter(distances.sample_ids)
    with open(path, "wb") as file:
        file.write("\t".join(["", *distances.sample_ids]).encode() + b"\n")
        parts = blocks(*distances.values.shape)
        for block in imap(lambda rows: _as_text(distances.values[rows]), parts):
            for row in block:
                file.writelines([next(names).encode(), row.tobytes(), b"\n"])


def _read(file: LSMatFormat) -> Distances:
    with using_threads():
        distances = read_distances(file.path)
        check_distances(distances)
    return distances


def _write(distances: Distances) -> LSMatFormat:
    file = LSMatFormat()
    with using_threads():
        write_distances(file.path, distances)
    return file


def register(plugin: Plugin) -> None:
    plugin.register_transformer(_read)
    plugin.register_transformer(_write)
