"""From QIIME 2's views to the core's arguments."""

from typing import Any

import pandas as pd
from qiime2 import Metadata

from ..core.methods.distances import Distances
from ..core.methods.step import Step
from ..core.runtime.parallel import using_threads
from ..core.study.columns import align
from ..core.study.design import Design
from ..core.study.design_checks import require_several_batches
from ..core.study.table import Table


def read_samples(metadata: Metadata, sample_ids: pd.Index) -> pd.DataFrame:
    """Every column, for these samples in this order."""
    return align(metadata.to_dataframe(), sample_ids)


def read_design(metadata: Metadata, data: Table | Distances, **columns: Any) -> Design:
    """The named columns, aligned with the data's samples. See `Design.from_metadata`."""
    return Design.from_metadata(metadata.to_dataframe(), data.sample_ids, **columns)


def read_diagnostic_design(metadata: Metadata, table: Table, **columns: Any) -> Design:
    """As `read_design`, for two or more batches and a phenotype that may have empty cells."""
    design = Design.for_diagnostics(metadata.to_dataframe(), table.sample_ids, **columns)
    require_several_batches(design.need("batch"))
    return design


def apply_step(step: Step, table: Table, metadata: Metadata, threads: int, **columns: Any) -> Table:
    """Fit a step to a table and the named columns, and give the table that it makes."""
    with using_threads(threads):
        return step.fit_transform(table, read_design(metadata, table, **columns))
