"""Feature tables: the Unconstrained type, and the view that every action takes and gives."""

import inspect
from dataclasses import replace

import numpy as np
import pandas as pd
import q2_types.feature_table
from q2_types.feature_table import BIOMV210DirFmt, BIOMV210Format, FeatureTable
from qiime2 import Artifact
from qiime2.plugin import Plugin, SemanticType

from ..core.numerics.sparse import Sparse
from ..core.runtime.parallel import using_threads
from ..core.study.checks import check_values, require_no_empty_samples, require_one_level
from ..core.study.table import Scale, Table
from .biom_io import StoredTable, write_biom

# q2-types has had this type since 2026. Registering it twice would stop every plugin from loading.
PROVIDED = hasattr(q2_types.feature_table, "Unconstrained")
Unconstrained = (
    q2_types.feature_table.Unconstrained
    if PROVIDED
    else SemanticType("Unconstrained", variant_of=FeatureTable.field["content"])
)


def _scale_of(directory: BIOMV210DirFmt) -> Scale:
    """The type of the artifact that is being viewed.

    A transformer is given only the data, and the values cannot tell percentages from fractional
    counts. The artifact is among our callers' variables, and is known by having these same data.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        for value in frame.f_locals.values():
            is_table = isinstance(value, Artifact) and value.format is BIOMV210DirFmt
            if is_table and value.view(BIOMV210DirFmt).path.samefile(directory.path):
                return Scale(value.type.fields[0].name)
    raise TypeError("A table's type is that of its artifact, so import the file before viewing it.")


def _stored(directory: BIOMV210DirFmt) -> StoredTable:
    return StoredTable.at(directory.path / "feature-table.biom", _scale_of(directory))


def read_table(stored: StoredTable) -> Table:
    """Checked against its type, with proportions closed to 1. It may have empty samples."""
    check_values(table := stored.read())
    require_one_level(table)
    if table.scale is not Scale.PROPORTIONS:
        return table
    values, totals = table.detections, table.values.totals
    for cells in map(values.entries, values.parts()):  # In place: nothing else holds them yet.
        values.stored.data[cells.span] /= cells.spread(totals)
    return table.with_values(Sparse(values.stored))


def read_samples_of(stored: StoredTable, sample_ids: pd.Index, name: str) -> Table:
    """These samples of a further table, in this order. `name` is what an error calls it."""
    return require_no_empty_samples(read_table(stored).select(sample_ids, name))


def _read(directory: BIOMV210DirFmt) -> Table:
    with using_threads():
        return read_table(_stored(directory))


def _write(table: Table) -> BIOMV210Format:
    with using_threads():
        _assert_true_to_type(table)
        if table.scale is Scale.COUNTS:
            table = replace(table, source_depths=None)
        file = BIOMV210Format()
        write_biom(file.path, table)
    return file


def _assert_true_to_type(table: Table) -> None:
    check_values(table)
    totals = table.values.totals  # Those of empty blanks are zero.
    if table.scale is Scale.PROPORTIONS and not np.allclose(totals[totals > 0], 1):
        raise RuntimeError("The result's proportions do not sum to 1. This is a bug.")


def register(plugin: Plugin) -> None:
    if not PROVIDED:
        plugin.register_semantic_types(Unconstrained)
        plugin.register_artifact_class(
            FeatureTable[Unconstrained],
            directory_format=BIOMV210DirFmt,
            description="A feature table of real values of either sign, such as log-ratios.",
        )
    plugin.register_transformer(_stored)
    plugin.register_transformer(_read)
    plugin.register_transformer(_write)
