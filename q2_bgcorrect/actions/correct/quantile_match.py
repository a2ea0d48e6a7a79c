"""Our own label-free correction of counts and proportions."""

from qiime2 import Metadata
from qiime2.plugin import Bool

from ...artifacts.biom_io import StoredTable
from ...core.methods.corrections.quantile_match import QuantileMatch
from ...core.study.table import Table
from .. import examples, signatures
from ..inputs import apply_step, read_study
from ..registration import action

INPUT, OUTPUT = signatures.matched_tables()


@action(
    "method",
    "Give each feature the same distribution in every batch",
    inputs={"table": INPUT},
    parameters={
        "protect": signatures.MAKE_UP_PROTECT,
        "trim": (
            Bool,
            "Zero the faintest detections in batches that detect a feature far more often than "
            "another batch does. This lowers richness; without it, presence and absence still "
            "give the batch away.",
        ),
    },
    outputs={"corrected_table": OUTPUT},
    cite=QuantileMatch.citations,
    example={"table": examples.COUNTS, **examples.BY_STUDY},
)
def quantile_match(
    table: StoredTable,
    metadata: Metadata,
    batch: str,
    protect: list = None,
    trim: bool = True,
    threads: int = 0,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> Table:
    """Map each feature's values in each batch, in order, onto the batches' typical distribution.
    It needs no phenotype, keeps zeros and sample totals, and moves small batches less. It lowers
    richness, so take alpha diversity from the uncorrected table. The method is new in this plugin,
    and has not been peer reviewed."""
    return apply_step(QuantileMatch(trim), table, threads, read_study(table, locals()))
