"""Transforms of counts from RNA-seq practice."""

from qiime2.plugin import Float, Range

from ...artifacts.biom_io import StoredTable
from ...core.methods.transforms.log_cpm import LogCpm
from ...core.methods.transforms.vst import Vst
from ...core.study.table import Table
from .. import examples, signatures
from ..inputs import apply_step
from ..registration import action


@action(
    "method",
    "Log counts per million",
    inputs={"table": signatures.COUNTS_INPUT},
    parameters={
        "prior_count": (
            Float % Range(0, None, inclusive_start=False),
            "Reads added to each entry of a sample of average depth, and in proportion to others.",
        )
    },
    outputs={"transformed_table": signatures.TRANSFORMED_OUTPUT},
    cite=LogCpm.citations,
    example={"table": examples.COUNTS},
)
def log_cpm(table: StoredTable, prior_count: float = 2.0, threads: int = 0) -> Table:
    """Take log2 of counts per million, as edgeR does, with each sample's total as its size."""
    return apply_step(LogCpm(prior_count), table, threads)


@action(
    "method",
    "Variance-stabilising transform",
    inputs={"table": signatures.COUNTS_INPUT},
    outputs={"transformed_table": signatures.TRANSFORMED_OUTPUT},
    cite=Vst.citations,
    example={"table": examples.COUNTS},
)
def vst(table: StoredTable, threads: int = 0) -> Table:
    """Put counts on a log2-like scale on which variance does not follow the mean, as DESeq2 does.
    Size factors come from non-zero counts, so sparse tables need no pseudocount."""
    return apply_step(Vst(), table, threads)
