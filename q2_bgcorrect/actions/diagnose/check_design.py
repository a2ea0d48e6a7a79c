"""Whether to correct at all."""

from qiime2 import Metadata

from ...artifacts.biom_io import StoredTable
from ...core.evaluate import design_check
from ...core.evaluate.variance import Yardstick, measuring_memory
from ...reports.design_check import design_report
from .. import examples, signatures
from ..inputs import opened, read_diagnostic_design
from ..registration import action


@action(
    "visualizer",
    "Check whether batches can and should be corrected",
    inputs={"table": signatures.ABUNDANCES_INPUT},
    parameters={"replicates": signatures.REPEATED_SAMPLES},
    cite=["briscoe2022"],
    example=examples.BY_DISEASE,
)
def check_design(
    output_dir: str,
    table: StoredTable,
    metadata: Metadata,
    batch: str,
    phenotype: str = None,
    replicates: str = None,
    random_seed: int = 0,
    threads: int = 0,
) -> None:
    """Run this before any correction. It shows how far batch and phenotype can be told apart, how
    the batches differ in depth and features, and how much variance each explains, and advises
    whether to correct."""
    design = read_diagnostic_design(
        metadata, table, batch=batch, phenotype=phenotype, replicates=replicates
    )
    with opened(table, "check-design", measuring_memory, threads, design) as values:
        yardstick = Yardstick(values, design, random_seed)
        check = design_check.check_design(values, design, yardstick.effects(yardstick.table, True))
    design_report(check).write(output_dir)
