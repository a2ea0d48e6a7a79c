"""Simulated inputs, with seeds that no test or default was tuned on, and the public data."""

import gzip
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import qiime2

from q2_bgcorrect.core.methods.transforms.log_ratio import Clr
from q2_bgcorrect.core.numerics.matrix import Dense
from q2_bgcorrect.core.numerics.sparse import Sparse
from q2_bgcorrect.core.numerics.sparse_rows import stack_rows
from q2_bgcorrect.core.study.design import Design
from q2_bgcorrect.core.study.matching import Samples
from q2_bgcorrect.core.study.roles import Roles
from q2_bgcorrect.core.study.simulate import Simulation, simulate_studies
from q2_bgcorrect.core.study.study import Study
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


def dense_clr(table: Table) -> Table:
    """CLR values as an action reads them from an artifact."""
    logs = Clr().fit_transform(table)
    return logs.with_values(Dense(logs.values.dense()))


def sparse_studies(
    n_samples: int, n_features: int, n_batches: int, richness: int
) -> tuple[Table, pd.DataFrame]:
    """Counts with a long tail of rare features, and `richness` detections in every sample.

    Prevalence falls as a power of a feature's rank. Each batch biases detection and abundance.
    """
    rng = np.random.default_rng(2027)
    batch = np.sort(
        rng.choice(n_batches, n_samples - 2 * n_batches, p=rng.dirichlet([3] * n_batches))
    )
    batch = np.sort(np.append(batch, np.arange(n_batches).repeat(2)))
    is_case, baseline = rng.random(n_samples) < 0.5, (np.arange(n_features) + 30.0) ** -0.9
    effects, rows = rng.normal(0, 0.5, n_features) * (rng.random(n_features) < 0.1), []
    for code in range(n_batches):
        bias = baseline * rng.lognormal(0, 0.7, n_features)
        cumulative = np.cumsum(bias / bias.sum())
        for case in is_case[batch == code]:
            drawn = pd.unique(np.searchsorted(cumulative[:-1], rng.random(4 * richness)))
            features = np.sort(drawn[:richness]).astype(np.int32)
            shares = bias[features] * np.exp(rng.normal(case * effects[features], 1.2))
            rows.append((features, 1.0 + rng.poisson(3e4 * shares / shares.sum())))
    ids = pd.Index([f"sample-{number}" for number in range(n_samples)], name="sample-id")
    names = pd.Index([rng.bytes(16).hex() for _ in range(n_features)])
    columns = {
        "study": [f"run-{code}" for code in batch],
        "disease": np.where(is_case, "case", "control"),
    }
    return Table(Sparse(stack_rows(rows, n_features)), ids, names, Scale.COUNTS), pd.DataFrame(
        columns, ids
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


def design_from(metadata: pd.DataFrame, sample_ids: pd.Index, **roles: Any) -> Design:
    return Study.read(metadata, Samples(sample_ids, Scale.COUNTS), Roles(**roles)).design
