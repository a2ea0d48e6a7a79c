"""Simulated inputs for the usage examples, which therefore run offline."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import qiime2
from qiime2.sdk import PluginManager

from ..core.distances import distances
from ..core.simulate import Simulation, simulate_studies
from ..core.table import Table
from ..core.transforms.log_ratio import Clr


@dataclass(frozen=True)
class ExampleInput:
    """An artifact or metadata file, made only when an example runs."""

    name: str
    make: Callable[[], Any]
    is_metadata: bool = False

    def declare(self, use: Any) -> Any:
        init = use.init_metadata if self.is_metadata else use.init_artifact
        return init(self.name, self.make)


@cache
def simulation() -> Simulation:
    """Thirty subjects, each sequenced in three of four studies."""
    return simulate_studies(90, 60, 4, zeros=0.3, replicates=3)


def table_artifact(table: Table) -> qiime2.Artifact:
    return qiime2.Artifact.import_data(f"FeatureTable[{table.scale.value}]", table)


def _made_by(action_id: str, **arguments: Any) -> Any:
    """The results of one of our own actions, for an example of the action that follows it."""
    made = {k: v.make() if isinstance(v, ExampleInput) else v for k, v in arguments.items()}
    return PluginManager().plugins["bgcorrect"].actions[action_id](**made)


METADATA = ExampleInput("metadata", lambda: qiime2.Metadata(simulation().metadata), True)
COUNTS = ExampleInput("table", lambda: table_artifact(simulation().table))
CLR = ExampleInput("clr_table", lambda: table_artifact(Clr().fit_transform(simulation().table)))
DISTANCES = ExampleInput(
    "bray_curtis",
    lambda: qiime2.Artifact.import_data(
        "DistanceMatrix", distances(simulation().table.proportions(), "braycurtis")
    ),
)
ON_DISTANCES = {"distance_matrix": DISTANCES, "metadata": METADATA, "confounders": ["study"]}
PCOA = ExampleInput("pcoa", lambda: _made_by("a_pcoa", **ON_DISTANCES).pcoa)
BY_STUDY = {"metadata": METADATA, "batch": "study"}
