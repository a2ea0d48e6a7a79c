"""From QIIME 2's views to the core's arguments."""

from typing import Any

import pandas as pd
from qiime2 import Metadata

from ..core.columns import align
from ..core.design import Design
from ..core.distances import Distances
from ..core.table import Table


def read_samples(metadata: Metadata, sample_ids: pd.Index) -> pd.DataFrame:
    """Every column, for these samples in this order."""
    return align(metadata.to_dataframe(), sample_ids)


def read_design(metadata: Metadata, data: Table | Distances, **columns: Any) -> Design:
    """The named columns, aligned with the data's samples. See `Design.from_metadata`."""
    return Design.from_metadata(metadata.to_dataframe(), data.sample_ids, **columns)
