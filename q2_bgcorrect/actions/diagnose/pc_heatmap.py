"""Principal components against metadata, before and after a correction."""

from qiime2 import Metadata
from qiime2.plugin import Choices, Str

from ...artifacts.biom_io import StoredTable
from ...artifacts.tables import read_samples_of
from ...core.evaluate.pc_profile import survey_components, survey_memory
from ...core.numerics.pca import most_components
from ...core.runtime.errors import require_at_most
from ...core.study.roles import FOR_DIAGNOSTICS
from ...reports.pc_heatmap import pc_heatmap_report
from .. import examples, signatures
from ..inputs import opened, read_study
from ..registration import action

DEFAULT_COMPONENTS = 15


@action(
    "visualizer",
    "Correlate principal components with metadata",
    inputs={
        "table": signatures.ANY_TABLE_INPUT,
        "corrected_table": signatures.SECOND_TABLE_INPUT,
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
    table: StoredTable,
    metadata: Metadata,
    corrected_table: StoredTable = None,
    n_components: int = DEFAULT_COMPONENTS,
    transform: str = "clr",
    random_seed: int = 0,
    threads: int = 0,
    subject: str = None,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> None:
    """Show which metadata columns, and whether sequencing depth, drive the largest axes of
    variation. With a second table, show before and after, test the change, and check whether a
    random forest can still name the leading column."""
    shape = table.size.samples, table.size.features
    if n_components != DEFAULT_COMPONENTS:
        because = f"the table has {shape[0]} samples and {shape[1]} features"
        require_at_most("n_components", n_components, most_components(shape), because)
    study = read_study(table, locals(), FOR_DIAGNOSTICS)
    with opened(table, "The heatmap", survey_memory, threads, study, [corrected_table]) as split:
        tables = [split.table]
        if corrected_table is not None:
            tables.append(read_samples_of(corrected_table, study.sample_ids, "the second table"))
        survey = survey_components(tables, study, n_components, transform == "clr", random_seed)
    pc_heatmap_report(survey).write(output_dir)
