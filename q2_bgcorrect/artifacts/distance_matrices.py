"""Distance matrices, as the core's `Distances`."""

import pandas as pd
import skbio
from q2_types.distance_matrix import LSMatFormat
from qiime2.plugin import Plugin

from ..core.distances import Distances


def _read(file: LSMatFormat) -> Distances:
    matrix = skbio.DistanceMatrix.read(str(file))
    return Distances(matrix.data, pd.Index(matrix.ids))


def _write(distances: Distances) -> LSMatFormat:
    file = LSMatFormat()
    skbio.DistanceMatrix(distances.values, distances.sample_ids).write(str(file))
    return file


def register(plugin: Plugin) -> None:
    plugin.register_transformer(_read)
    plugin.register_transformer(_write)
