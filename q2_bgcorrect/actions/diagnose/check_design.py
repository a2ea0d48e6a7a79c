"""Whether to correct at all."""

from qiime2 import Metadata

from ...artifacts.biom_io import StoredTable
from ...core.evaluate import design_check
from ...core.evaluate.agreement import RepeatedControls
from ...core.evaluate.variance import Yardstick, measuring_memory
from ...core.study.roles import FOR_DIAGNOSTICS
from ...reports.design_check import design_report
from .. import examples, signatures
from ..inputs import opened, read_batches
from ..registration import action


@action(
    "visualizer",
    "Check whether batches can and should be corrected",
    inputs={"table": signatures.ABUNDANCES_INPUT},
    parameters=signatures.MEASURED_COLUMNS,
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
    confounders: list = None,
    protect: list = None,
    subject: str = None,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> None:
    """Run this before any correction. It shows how far batch and phenotype can be told apart, how
    the batches differ in depth and features, and how much variance the batch and each
    confounder explain, and advises whether to correct."""
    study = read_batches(table, locals(), FOR_DIAGNOSTICS)
    with opened(table, "check-design", measuring_memory, threads, study) as split:
        yardstick = Yardstick(split.table, split.design, random_seed)
        effects = yardstick.effects(yardstick.table, tested=True)
        check = design_check.check_design(split.table, split.study, effects)
        agreement = RepeatedControls(split).frame()
    design_report(check, agreement).write(output_dir)
