"""Batch corrections that work on counts or proportions directly."""

import pandas as pd
from q2_types.feature_table import FeatureTable, PercentileNormalized
from qiime2 import Metadata
from qiime2.plugin import Str

from ...artifacts.biom_io import StoredTable
from ...core.evaluate.changes import zero_changes
from ...core.methods.corrections.combat_seq import CombatSeq
from ...core.methods.corrections.conqur import Conqur
from ...core.methods.corrections.mmuphin import Mmuphin
from ...core.methods.corrections.percentile_normalize import PercentileNormalize
from ...core.study.roles import Demands
from ...core.study.table import Table
from ...reports.summary import summary_frame
from .. import examples, signatures
from ..inputs import apply_step, opened_for, read_study
from ..registration import action

BY_STUDY = {"table": examples.COUNTS, **examples.BY_STUDY}
MATCHED_INPUT, MATCHED_OUTPUT = signatures.matched_tables()


@action(
    "method",
    "Adjust counts for batch with ComBat-seq",
    inputs={"table": signatures.COUNTS_INPUT},
    outputs={
        "corrected_table": signatures.COUNTS_OUTPUT,
        "statistics": (signatures.STATISTICS, "Whether each feature was adjusted, or why not."),
    },
    cite=CombatSeq.citations,
    example=BY_STUDY,
)
def combat_seq(
    table: StoredTable,
    metadata: Metadata,
    batch: str,
    protect: list = None,
    threads: int = 0,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> tuple[Table, pd.DataFrame]:
    """Fit a negative binomial to each feature in each batch, and move each count to the same
    percentile without the batch's effect. A feature that is absent from any batch stays as it is;
    in a sparse table that can be half of them, so look at the statistics."""
    step = CombatSeq()
    corrected = apply_step(step, table, threads, read_study(table, locals()))
    return corrected, step.feature_statistics(table.feature_ids.rename("feature-id"))


@action(
    "method",
    "Adjust non-zero abundances for batch with MMUPHin",
    inputs={"table": MATCHED_INPUT},
    outputs={"corrected_table": MATCHED_OUTPUT},
    cite=Mmuphin.citations,
    example=BY_STUDY,
)
def mmuphin(
    table: StoredTable,
    metadata: Metadata,
    batch: str,
    protect: list = None,
    threads: int = 0,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> Table:
    """Apply ComBat to the log abundances where a feature is present, and restore each sample's
    total. Zeros stay, so batch differences in presence and absence remain."""
    return apply_step(Mmuphin(), table, threads, read_study(table, locals()))


@action(
    "method",
    "Match each batch's counts to a reference batch with ConQuR",
    inputs={"table": signatures.COUNTS_INPUT},
    parameters={
        "reference_batch": (
            Str,
            "The batch that the others are matched to; if unset, the largest. A feature that it "
            "lacks is erased, unless only one batch has it.",
        )
    },
    outputs={
        "corrected_table": signatures.COUNTS_OUTPUT,
        "summary": (signatures.SUMMARY, "The reference, and how many zeros were filled and made."),
    },
    cite=Conqur.citations,
    example={**BY_STUDY, "protect": ["disease"]},
)
def conqur(
    table: StoredTable,
    metadata: Metadata,
    batch: str,
    protect: list = None,
    reference_batch: str = None,
    random_seed: int = 0,
    threads: int = 0,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> tuple[Table, pd.DataFrame]:
    """Model each feature's presence and quantiles on the batch and any protected columns, and move
    each count to its quantile in the reference batch. It fills some zeros and makes others, so do
    not take richness from the result."""
    step, study = Conqur(reference_batch, random_seed), read_study(table, locals())
    study.require_taking_part("batch", reference_batch, "reference_batch")
    with opened_for(step, table, threads, study) as split:
        corrected = step.fit_transform(split.table, split.design)
        changes = zero_changes(split.table, corrected)
        return split.rejoined(corrected), summary_frame(
            step.findings() + study.findings(), (), **changes
        )


@action(
    "method",
    "Percentiles among each batch's controls",
    inputs={"table": signatures.ABUNDANCES_INPUT},
    outputs={
        "corrected_table": (FeatureTable[PercentileNormalized], "Percentiles, from 0 to 100.")
    },
    cite=PercentileNormalize.citations,
    example={**BY_STUDY, "phenotype": "disease", "control": "control"},
)
def percentile_normalize(
    table: StoredTable,
    metadata: Metadata,
    batch: str,
    phenotype: str,
    control: str,
    random_seed: int = 0,
    threads: int = 0,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
) -> Table:
    """Replace each proportion by its percentile among the controls of its own batch, for pooled
    case-control tests. Zeros get random places below all detections. The result carries the
    labels, so a classifier that is tested on it looks better than it is. Blanks and standards
    have no percentiles, and are left out."""
    study = read_study(table, locals(), Demands(classes=True))
    study.require_taking_part("phenotype", control, "control")
    return apply_step(PercentileNormalize(control, random_seed), table, threads, study)
