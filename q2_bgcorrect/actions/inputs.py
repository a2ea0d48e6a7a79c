"""From QIIME 2's views to the core's arguments."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd
from qiime2 import Metadata

from ..artifacts.biom_io import StoredTable
from ..artifacts.tables import read_table
from ..core.methods.distances import Distances
from ..core.methods.step import NO_DESIGN, Step
from ..core.runtime.parallel import using_threads
from ..core.study.columns import align
from ..core.study.design import Design
from ..core.study.design_checks import require_several_batches
from ..core.study.size import Need, require_room
from ..core.study.table import Scale, Table


def read_samples(metadata: Metadata, sample_ids: pd.Index) -> pd.DataFrame:
    """Every column, for these samples in this order."""
    return align(metadata.to_dataframe(), sample_ids)


def read_design(metadata: Metadata, data: StoredTable | Distances, **columns: Any) -> Design:
    """The named columns, aligned with the data's samples. See `Design.from_metadata`."""
    return Design.from_metadata(metadata.to_dataframe(), data.sample_ids, **columns)


def read_diagnostic_design(metadata: Metadata, table: StoredTable, **columns: Any) -> Design:
    """As `read_design`, for two or more batches and a phenotype that may have empty cells."""
    design = Design.for_diagnostics(metadata.to_dataframe(), table.sample_ids, **columns)
    require_several_batches(design.need("batch"))
    return design


def admit(
    table: StoredTable,
    job: str,
    need: Need,
    design: Design = NO_DESIGN,
    beside: Sequence[StoredTable | None] = (),
) -> None:
    """Refuse a job that cannot fit. `need` leaves out the table, and those read `beside` it."""
    others = sum(
        other.size.held * (1 if other.sample_ids.equals(table.sample_ids) else 2)
        for other in beside
        if other
    )
    share = others / max(table.size.held, 1)  # A filter would shrink them all alike.
    require_room(table.size.under(design), lambda size: need(size) + share * size.held, job)


@contextmanager
def opened(
    table: StoredTable,
    job: str,
    need: Need,
    threads: int,
    design: Design = NO_DESIGN,
    beside: Sequence[StoredTable | None] = (),
) -> Iterator[Table]:
    """Read a table, if the whole job fits, and work on it with these threads."""
    with using_threads(threads):
        admit(table, job, need, design, beside)
        yield read_table(table)


def opened_for(step: Step, table: StoredTable, threads: int, design: Design = NO_DESIGN) -> Any:
    """`opened`, for a job that is one step. A result on a log scale is stored densely."""
    dense = Scale.UNCONSTRAINED in (step.gives, table.size.scale)
    return opened(
        table, step.name, lambda size: step.memory(size) + dense * size.dense, threads, design
    )


def apply_step(
    step: Step, table: StoredTable, metadata: Metadata | None, threads: int, **columns: Any
) -> Table:
    """Fit a step to a table and the named columns, and give the table that it makes."""
    design = NO_DESIGN if metadata is None else read_design(metadata, table, **columns)
    with opened_for(step, table, threads, design) as values:
        return step.fit_transform(values, design)
