"""Corrections that subtract a linear fit from log-scale values."""

import pandas as pd
from qiime2 import Metadata
from qiime2.plugin import Bool, List, Str

from ...artifacts.biom_io import StoredTable
from ...artifacts.frames import factor_frame
from ...core.methods.corrections.plsda_batch import PlsdaBatch
from ...core.methods.corrections.regression import Bmc, Dcc, Limma
from ...core.methods.corrections.sva import Sva
from ...core.study.table import Table
from .. import examples, signatures
from ..inputs import apply_step, read_study
from ..registration import action

INPUTS = {"table": signatures.LOG_SCALE_INPUT}
OUTPUTS = {"corrected_table": signatures.LOG_SCALE_OUTPUT}
BY_STUDY = {"table": examples.CLR, **examples.BY_STUDY}


@action(
    "method",
    "Remove batch means with a linear model (limma)",
    inputs=INPUTS,
    outputs=OUTPUTS,
    cite=Limma.citations,
    example=BY_STUDY,
)
def limma(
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
    """Fit each feature on the batches and any protected columns, and subtract the batches' part,
    as limma's removeBatchEffect does. Variances are left as they are."""
    return apply_step(Limma(), table, threads, read_study(table, locals()))


@action(
    "method",
    "Batch mean centring",
    inputs=INPUTS,
    outputs=OUTPUTS,
    cite=Bmc.citations,
    example=BY_STUDY,
)
def bmc(
    table: StoredTable,
    metadata: Metadata,
    batch: str,
    threads: int = 0,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
) -> Table:
    """Move each feature's mean in each batch to its mean over all samples. This also removes any
    biology in which the batches' make-up differs."""
    return apply_step(Bmc(), table, threads, read_study(table, locals()))


@action(
    "method",
    "Regress out known confounders (direct covariate correction)",
    inputs=INPUTS,
    outputs=OUTPUTS,
    cite=Dcc.citations,
    example={"table": examples.CLR, "metadata": examples.METADATA, "confounders": ["study", "age"]},
)
def dcc(
    table: StoredTable,
    metadata: Metadata,
    confounders: list,
    protect: list = None,
    threads: int = 0,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> Table:
    """Fit each feature on the confounders and any protected columns, and subtract the confounders'
    part. Each feature keeps its mean."""
    return apply_step(Dcc(), table, threads, read_study(table, locals()))


@action(
    "method",
    "Find and remove hidden factors (surrogate variable analysis)",
    inputs=INPUTS,
    parameters={
        "protect": (List[Str], "Metadata columns with the biology, which the factors must spare."),
        "n_factors": (signatures.POSITIVE_INT, "How many surrogate variables to find."),
    },
    outputs={**OUTPUTS, "factors": signatures.FACTORS_OUTPUT},
    cite=Sva.citations,
    example={"table": examples.CLR, "metadata": examples.METADATA, "protect": ["disease"]},
)
def sva(
    table: StoredTable,
    metadata: Metadata,
    protect: list,
    n_factors: int = 3,
    threads: int = 0,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> tuple[Table, pd.DataFrame]:
    """Estimate unwanted factors with no batch labels, from the features that the protected columns
    do not affect. To test those columns, put the factors in the model and use the uncorrected
    table: tests on the corrected one are too optimistic."""
    step, study = Sva(n_factors), read_study(table, locals())
    corrected = apply_step(step, table, threads, study)
    return corrected, factor_frame(step.factors_, study.sample_ids, "SV")


@action(
    "method",
    "Remove the directions that best predict the batch (PLSDA-batch)",
    inputs=INPUTS,
    parameters={
        "n_components": (
            signatures.POSITIVE_INT,
            "How many batch components to remove. If unset, one fewer than there are batches.",
        ),
        "n_protected_components": (
            signatures.POSITIVE_INT,
            "How many components of the protected columns to set aside first. If unset, as many "
            "as they have degrees of freedom.",
        ),
        "keep_features": (
            signatures.POSITIVE_INT,
            "For the sparse form: how many features define each batch component.",
        ),
        "keep_protected_features": (
            signatures.POSITIVE_INT,
            "For the sparse form: how many features define each protected component.",
        ),
        "weighted": (Bool, "Weigh each pair of batch and protected group equally."),
    },
    outputs=OUTPUTS,
    cite=PlsdaBatch.citations,
    example={**BY_STUDY, "protect": ["disease"]},
)
def plsda_batch(
    table: StoredTable,
    metadata: Metadata,
    batch: str,
    protect: list = None,
    n_components: int = None,
    n_protected_components: int = None,
    keep_features: int = None,
    keep_protected_features: int = None,
    weighted: bool = False,
    threads: int = 0,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> Table:
    """Find batch components by partial least squares, after setting aside those of the protected
    columns, and regress them out. It assumes no distribution, and uses correlations between
    features."""
    step = PlsdaBatch(
        n_components, n_protected_components, keep_features, keep_protected_features, weighted
    )
    return apply_step(step, table, threads, read_study(table, locals()))
