"""Distances between samples, for tables that q2-diversity refuses too."""

from q2_types.distance_matrix import DistanceMatrix
from qiime2.plugin import Choices, Str

from ...core.methods.distances import Distances, distances
from ...core.numerics.distances import METRICS
from ...core.runtime.parallel import using_threads
from ...core.study.table import Table
from .. import examples, signatures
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
def distance(table: Table, metric: str = "euclidean", threads: int = 0) -> Distances:
    """Compute distances on the values as they are. Counts are not rarefied or scaled, so give
    proportions or rarefied counts where sequencing depth varies."""
    with using_threads(threads):
        return distances(table, metric)
