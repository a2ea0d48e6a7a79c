"""Simulated inputs for the usage examples, which therefore run offline."""

import gzip
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import qiime2
from qiime2.sdk import PluginManager

from ..core.methods.distances import distances
from ..core.methods.transforms.log_ratio import Clr
from ..core.study.simulate import Simulation, simulate_studies
from ..core.study.table import Table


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


def _controls() -> qiime2.Metadata:
    """Features that the simulated disease leaves alone."""
    ids = simulation().table.feature_ids[simulation().phenotype_effects == 0]
    return qiime2.Metadata(pd.DataFrame(index=ids[:30].rename("feature-id")))


def _reads() -> qiime2.Artifact:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(1, 4):
            reads = ["".join(bases) for bases in rng.choice(list("ACGT"), (50, 100))]
            text = "".join(f"@read-{n}\n{read}\n+\n{'I' * 100}\n" for n, read in enumerate(reads))
            path = Path(folder, f"sample-{number}_S{number}_L001_R1_001.fastq.gz")
            path.write_bytes(gzip.compress(text.encode()))
        return qiime2.Artifact.import_data(
            "SampleData[SequencesWithQuality]", folder, "CasavaOneEightSingleLanePerSampleDirFmt"
        )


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
READS = ExampleInput("reads", _reads)
CONTROLS = ExampleInput("controls", _controls, True)
BY_STUDY = {"metadata": METADATA, "batch": "study"}
BY_DISEASE = {"table": COUNTS, **BY_STUDY, "phenotype": "disease"}


def output_of(action_id: str, output: str, arguments: dict[str, Any]) -> ExampleInput:
    """What one of our own actions gives, for the example of an action that follows it."""

    def make() -> Any:
        action = PluginManager().plugins["bgcorrect"].actions[action_id]
        return getattr(action(**{name: made(value) for name, value in arguments.items()}), output)

    return ExampleInput(f"input_{output}", make)


def made(value: Any) -> Any:
    """An example's argument, as the Artifact API takes it."""
    if isinstance(value, list):
        return [made(item) for item in value]
    return value.make() if isinstance(value, ExampleInput) else value


PCOA = output_of("a_pcoa", "pcoa", ON_DISTANCES)
FACTORS = output_of("ruv_g", "factors", {"table": CLR, "controls": CONTROLS})
