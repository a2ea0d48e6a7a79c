"""Feature tables: the Unconstrained type, and the view that every action takes and gives."""

from dataclasses import replace

import numpy as np
import q2_types.feature_table
import yaml
from q2_types.feature_table import BIOMV210DirFmt, BIOMV210Format, FeatureTable
from qiime2.plugin import Plugin, SemanticType
from qiime2.sdk import parse_type

from ..core.runtime.parallel import using_threads
from ..core.study.checks import check_values, fractional_samples
from ..core.study.table import Scale, Table
from .biom_io import read_biom, write_biom

# q2-types has had this type since 2026. Registering it twice would stop every plugin from loading.
PROVIDED = hasattr(q2_types.feature_table, "Unconstrained")
Unconstrained = (
    q2_types.feature_table.Unconstrained
    if PROVIDED
    else SemanticType("Unconstrained", variant_of=FeatureTable.field["content"])
)


def _scale_of(directory: BIOMV210DirFmt) -> Scale:
    """A view is not told its artifact's type, and the values cannot tell percentages from
    fractional counts. Every archive version states the type beside the data directory."""
    record = yaml.safe_load((directory.path.parent / "metadata.yaml").read_text(encoding="utf-8"))
    semantic_type = parse_type(record["type"])
    return Scale(semantic_type.fields[0].name)


def _read(directory: BIOMV210DirFmt) -> Table:
    with using_threads():
        table = read_biom(directory.path / "feature-table.biom", _scale_of(directory))
    check_values(table)
    if table.scale is Scale.PROPORTIONS:
        np.divide(table.values, table.values.sum(axis=1, keepdims=True), out=table.values)
    return table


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
    if (table.scale is Scale.COUNTS and len(fractional_samples(table))) or (
        table.scale is Scale.PROPORTIONS and not np.allclose(table.values.sum(axis=1), 1)
    ):
        raise RuntimeError(f"The result is not a valid {table.scale.value} table. This is a bug.")


def register(plugin: Plugin) -> None:
    if not PROVIDED:
        plugin.register_semantic_types(Unconstrained)
        plugin.register_artifact_class(
            FeatureTable[Unconstrained],
            directory_format=BIOMV210DirFmt,
            description="A feature table of real values of either sign, such as log-ratios.",
        )
    plugin.register_transformer(_read)
    plugin.register_transformer(_write)
