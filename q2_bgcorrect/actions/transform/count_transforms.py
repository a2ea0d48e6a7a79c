"""Transforms of counts from RNA-seq practice."""

from qiime2.plugin import Float, Range

from ...core.methods.transforms.log_cpm import LogCpm
from ...core.methods.transforms.vst import Vst
from ...core.runtime.parallel import using_threads
from ...core.study.table import Table
from .. import examples, signatures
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
def log_cpm(table: Table, prior_count: float = 2.0, threads: int = 0) -> Table:
    """Take log2 of counts per million, as edgeR does, with each sample's total as its size."""
    with using_threads(threads):
        return LogCpm(prior_count).fit_transform(table)


@action(
    "method",
    "Variance-stabilising transform",
    inputs={"table": signatures.COUNTS_INPUT},
    outputs={"transformed_table": signatures.TRANSFORMED_OUTPUT},
    cite=Vst.citations,
    example={"table": examples.COUNTS},
)
def vst(table: Table, threads: int = 0) -> Table:
    """Put counts on a log2-like scale on which variance does not follow the mean, as DESeq2 does.
    Size factors come from non-zero counts, so sparse tables need no pseudocount."""
    with using_threads(threads):
        return Vst().fit_transform(table)
