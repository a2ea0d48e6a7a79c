"""Canonical k-mers of sequencing reads, streamed from compressed FASTQ."""

import gzip
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ..numerics.sparse import Sparse
from ..numerics.sparse_rows import stack_rows
from ..runtime.commands import DROP_LISTED_READS
from ..runtime.errors import InputError, counted, name_some
from ..runtime.parallel import current_threads, imap
from ..runtime.progress import Progress
from ..runtime.resources import require_memory
from ..study.table import Scale, Table

LARGEST_K = 10
CHUNK_BYTES = 1 << 20
BASES = "ACGT"
AMBIGUOUS = 4
CODES = bytes(BASES.find(chr(byte).upper()[0]) % 5 for byte in range(256))


@dataclass(frozen=True)
class ReadFiles:
    """Each sample's gzipped FASTQ files."""

    by_sample: Mapping[str, Sequence[Path]]


def _sequence_chunks(path: Path) -> Iterator[bytes]:
    """The file's sequence lines, a few thousand at a time, joined by line breaks."""
    rest = b""
    with gzip.open(path) as file:
        while chunk := file.read(CHUNK_BYTES):
            lines = (rest + chunk).split(b"\n")
            whole = (len(lines) - 1) // 4 * 4
            if whole and not (
                lines[whole - 4].startswith(b"@") and lines[whole - 2].startswith(b"+")
            ):
                raise EOFError("its records are not of four lines each")
            yield b"\n".join(lines[1:whole:4])
            rest = b"\n".join(lines[whole:])
    if rest.strip():
        if rest.count(b"\n") < 3:
            raise EOFError("its last record is cut short")
        yield rest.split(b"\n")[1]


def _windows(text: bytes, k: int) -> np.ndarray:
    """Each window with no ambiguous base, as a number in base 4. Windows grow by doubling."""
    bases = np.frombuffer(text.translate(CODES), np.uint8)
    letters: np.ndarray = (bases & 3).astype(np.uint16 if k <= 8 else np.uint32)
    ambiguous = bases == AMBIGUOUS
    words, spoilt, length = letters, ambiguous, 1
    for bit in f"{k:b}"[1:]:
        words = words[:-length] * 4**length + words[length:]
        spoilt, length = spoilt[:-length] | spoilt[length:], 2 * length
        if bit == "1":
            words = words[:-1] * 4 + letters[length:]
            spoilt, length = spoilt[:-1] | ambiguous[length:], length + 1
    return words[~spoilt]


def _canonical(k: int) -> tuple[np.ndarray, np.ndarray, pd.Index]:
    """The words that come no later than their reverse complements; those; and the words' names."""
    words = np.arange(4**k)
    digits = (words[:, None] >> 2 * np.arange(k)[::-1]) & 3
    complements = (3 - digits) @ 4 ** np.arange(k)
    kept = words <= complements
    names = np.array(list(BASES))[digits[kept]].view(f"U{k}").ravel()
    return words[kept], complements[kept], pd.Index(names, dtype=object)


def count_kmers(reads: ReadFiles, k: int) -> Table:
    """Samples x all canonical k-mers. A k-mer and its reverse complement are counted as one."""
    sample_ids = pd.Index(list(reads.by_sample), dtype=object)
    needed = 4**k * (12 * len(sample_ids) + 64 * current_threads() + 24 * k)
    require_memory(needed, f"A table of {k}-mers in {len(sample_ids):,} samples", "Lower `k`.")
    words, complements, names = _canonical(k)

    def count(sample: str) -> np.ndarray:
        tally = np.zeros(4**k, np.int64)
        try:
            for path in reads.by_sample[sample]:
                for text in _sequence_chunks(path):
                    tally += np.bincount(_windows(text, k), minlength=4**k)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(
                f"The reads of sample '{sample}' are damaged ({error}). Import them again."
            ) from error
        return tally[words] + tally[complements] * (words != complements)

    rows, progress = [], Progress("Counting k-mers")
    for row, tally in enumerate(imap(count, sample_ids)):
        seen = np.flatnonzero(tally)
        rows.append((seen.astype(np.int32), tally[seen].astype(float)))
        progress.update(f"sample {row + 1:,} of {len(sample_ids):,}")
    counts = Sparse(stack_rows(rows, len(names)))
    if len(empty := sample_ids[counts.lengths == 0]):
        raise InputError(
            f"No read has {k} unambiguous bases in a row in {counted(len(empty), 'empty sample')}: "
            f"{name_some(empty)}. List their IDs in drop.tsv, under the header 'id', and remove "
            f"them with {DROP_LISTED_READS}."
        )
    return Table(counts, sample_ids, names, Scale.COUNTS)
