"""Principal components against metadata, before and after a correction."""

from qiime2 import Metadata
from qiime2.plugin import Choices, Str

from ..core.checks import disjoint_batches
from ..core.columns import align, is_labels, usable_columns
from ..core.errors import InputError, require_at_most
from ..core.evaluation.association import with_depth
from ..core.evaluation.batch_accuracy import batch_accuracy
from ..core.evaluation.pc_profile import on_log_scale, pc_profile
from ..core.pca import most_components
from ..core.table import ABUNDANCES, Table
from ..reports.pc_heatmap import leading_column, pc_heatmap_report
from . import examples, signatures
from .registration import action

DEFAULT_COMPONENTS = 15
MOST_FOREST_CLASSES = 50


@action(
    "visualizer",
    "Correlate principal components with metadata",
    inputs={
        "table": signatures.ANY_TABLE_INPUT,
        "corrected_table": (
            signatures.ANY_TABLE,
            "The same samples after a transform or correction, to show beside the first table.",
        ),
    },
    parameters={
        "n_components": (
            signatures.POSITIVE_INT,
            "How many components to show. The default shrinks to fit a small table.",
        ),
        "transform": (
            Str % Choices(["clr", "none"]),
            "What to do to counts or proportions before PCA; none takes plain proportions. "
            "Log-scale tables are used as they are.",
        ),
    },
    cite=["briscoe2022"],
    example={"table": examples.COUNTS, "metadata": examples.METADATA},
)
def pc_covariate_heatmap(
    output_dir: str,
    table: Table,
    metadata: Metadata,
    corrected_table: Table = None,
    n_components: int = DEFAULT_COMPONENTS,
    transform: str = "clr",
) -> None:
    """Show which metadata columns, and whether sequencing depth, drive the largest axes of
    variation. With a second table, show before and after, test the change, and check whether a
    random forest can still name the leading column."""
    if n_components != DEFAULT_COMPONENTS:
        because = f"the table has {table.shape[0]} samples and {table.shape[1]} features"
        require_at_most("n_components", n_components, most_components(table.shape), because)
    columns, left_out = usable_columns(align(metadata.to_dataframe(), table.sample_ids))
    columns = with_depth(columns, table.depths)
    if columns.empty or len(columns) < 3:
        raise InputError(
            "There is nothing to correlate: that needs three or more samples, and a metadata "
            "column that varies among them without naming each one."
        )
    tables = {"": table}
    if corrected_table is not None:
        tables = {
            "Before: ": table,
            "After: ": corrected_table.select(table.sample_ids, "the second table"),
        }
    analysed = dict(_prepared(prefix, given, transform) for prefix, given in tables.items())
    profiles = {
        title: pc_profile(given, columns, n_components) for title, given in analysed.items()
    }

    leading = columns[leading_column(next(iter(profiles.values())))]
    accuracies, notes = [], []
    if is_labels(leading) and leading.nunique() <= MOST_FOREST_CLASSES:
        known = leading.notna().to_numpy()
        if problem := disjoint_batches(table.take(known), leading[known]):
            notes.append(problem)
        if corrected_table is not None:
            accuracies = [
                batch_accuracy(_comparable(t).values[known], leading[known])
                for t in tables.values()
            ]
    pc_heatmap_report(profiles, columns, left_out, accuracies, notes).write(output_dir)


def _comparable(table: Table) -> Table:
    return table.proportions() if table.scale in ABUNDANCES else table


def _prepared(prefix: str, table: Table, transform: str) -> tuple[str, Table]:
    if table.scale not in ABUNDANCES:
        return f"{prefix}log-scale values", table
    if transform == "clr":
        return f"{prefix}CLR of the abundances", on_log_scale(table)
    return f"{prefix}proportions", table.proportions()
