"""From QIIME 2's views to the core's arguments."""

from typing import Any

from qiime2 import Metadata

from ..core.design import Design
from ..core.distances import Distances
from ..core.table import Table


def read_design(metadata: Metadata, data: Table | Distances, **columns: Any) -> Design:
    """The named columns, aligned with the data's samples. See `Design.from_metadata`."""
    return Design.from_metadata(metadata.to_dataframe(), data.sample_ids, **columns)
