"""Distances between samples, for tables that q2-diversity refuses too."""

from functools import partial

from q2_types.distance_matrix import DistanceMatrix
from qiime2.plugin import Choices, Str

from ...artifacts.biom_io import StoredTable
from ...core.methods.distances import Distances, distance_memory, distances
from ...core.numerics.distances import METRICS
from .. import examples, signatures
from ..inputs import opened
from ..registration import action


@action(
    "method",
    "Distances between samples",
    inputs={"table": signatures.ANY_TABLE_INPUT},
    parameters={
        "metric": (
            Str % Choices(list(METRICS)),
            "euclidean on CLR values is the Aitchison distance. braycurtis and jaccard need "
            "counts or proportions. manhattan is another name for cityblock. spearman and kendall "
            "are 1 minus the rank correlation (for kendall, tau-b).",
        )
    },
    outputs={"distance_matrix": (DistanceMatrix, "The distance between each pair of samples.")},
    cite=["wang2022", "aitchison1982"],
    example={"table": examples.CLR, "metric": "euclidean"},
)
def distance(table: StoredTable, metric: str = "euclidean", threads: int = 0) -> Distances:
    """Compute distances on the values as they are. Counts are not rarefied or scaled, so give
    proportions or rarefied counts where sequencing depth varies."""
    with opened(table, "distance", partial(distance_memory, metric=metric), threads) as split:
        return distances(split.table, metric)
