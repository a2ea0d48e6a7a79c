"""Simulated inputs, with seeds that no test or default was tuned on, and the public data."""

import gzip
import os
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import qiime2

from q2_bgcorrect.core.study.simulate import Simulation, simulate_studies
from q2_bgcorrect.core.study.table import Scale, Table

SHARED = Path(os.environ.get("BGCORRECT_SHARED", Path(__file__).parents[2] / "shared"))
# Samples, features, batches, the share of zeros, and reads per sample.
SIZES = {
    "small": (200, 1_000, 4, 0.7, 2e4),
    "medium": (2_000, 5_000, 8, 0.85, 2e4),
    "large": (12_619, 10_000, 10, 0.95, 2e4),
    "wide": (800, 32_896, 7, 0.02, 2e7),
}


@lru_cache(1)
def simulation(size: str) -> Simulation:
    n_samples, n_features, n_batches, zeros, depth = SIZES[size]
    return simulate_studies(
        n_samples, n_features, n_batches, zeros=zeros, depth=depth, replicates=3, seed=2027
    )


def write_reads(folder: Path, n_samples: int, n_reads: int) -> list[Path]:
    """Random reads of 150 bases, named as the Casava format wants."""
    rng, paths = np.random.default_rng(0), []
    for number in range(n_samples):
        bases = np.frombuffer(b"ACGT", np.uint8)[rng.integers(4, size=(n_reads, 150))]
        records = (
            b"@r%d\n%s\n+\n%s\n" % (n, row.tobytes(), b"I" * 150) for n, row in enumerate(bases)
        )
        paths.append(folder / f"s{number}_S{number}_L001_R1_001.fastq.gz")
        paths[-1].write_bytes(gzip.compress(b"".join(records), 1))
    return paths


def public(folder: str, scale: Scale = Scale.COUNTS) -> tuple[Table, pd.DataFrame]:
    frame = pd.read_csv(
        SHARED / folder / "table.tsv.gz", sep="\t", index_col=0, converters={0: str}
    )
    table = Table.from_frame(frame.T.rename(columns=str), Scale.COUNTS)
    if scale is Scale.PROPORTIONS:
        table = Table(table.proportions().values, table.sample_ids, table.feature_ids, scale)
    return table, qiime2.Metadata.load(str(SHARED / folder / "metadata.tsv")).to_dataframe()
