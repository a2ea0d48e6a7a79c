"""PCA correction and ComBat."""

from q2_types.ordination import PCoAResults
from qiime2 import Metadata
from qiime2.plugin import Bool, Str
from skbio import OrdinationResults

from ...artifacts.biom_io import StoredTable
from ...artifacts.ordinations import ordination
from ...core.methods.corrections.combat import Combat
from ...core.methods.corrections.pca_correct import PcaCorrect
from ...core.study.table import Table
from .. import examples, signatures
from ..inputs import apply_step, opened_for, read_study
from ..registration import action


@action(
    "method",
    "Regress out the top principal components",
    inputs={"table": signatures.LOG_SCALE_INPUT},
    parameters={
        "n_components": (signatures.POSITIVE_INT, "How many components to remove."),
        "metadata": signatures.OPTIONAL_METADATA,
    },
    outputs={
        "corrected_table": signatures.LOG_SCALE_OUTPUT,
        "components": (PCoAResults, "The components that were removed, for Emperor."),
    },
    cite=PcaCorrect.citations,
    example={"table": examples.CLR, "n_components": 3},
)
def pca_correct(
    table: StoredTable,
    n_components: int = 3,
    threads: int = 0,
    metadata: Metadata = None,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
) -> tuple[Table, OrdinationResults]:
    """Remove the largest axes of variation and keep each feature's mean. It needs no batch labels,
    and it removes biology too if that is what those axes hold: look at pc-covariate-heatmap
    first."""
    step, study = PcaCorrect(n_components), read_study(table, locals())
    with opened_for(step, table, threads, study) as split:
        corrected, scores = step.fit_transform(split.table), step.scores(split.table.values)
        return split.rejoined(corrected), ordination(
            "PCA", study.sample_ids, scores, step.variances_, step.explained_
        )


@action(
    "method",
    "Adjust each batch's means and variances with ComBat",
    inputs={"table": signatures.LOG_SCALE_INPUT},
    parameters={
        "mean_only": (Bool, "Adjust means and not variances. This allows a batch of one sample."),
        "parametric": (
            Bool,
            "Use normal and inverse gamma priors. Non-parametric priors take time in proportion "
            "to the square of the number of features.",
        ),
        "reference_batch": (Str, "Leave this batch as it is, and adjust the others to match it."),
    },
    outputs={"corrected_table": signatures.LOG_SCALE_OUTPUT},
    cite=Combat.citations,
    example={"table": examples.CLR, **examples.BY_STUDY},
)
def combat(
    table: StoredTable,
    metadata: Metadata,
    batch: str,
    protect: list = None,
    mean_only: bool = False,
    parametric: bool = True,
    reference_batch: str = None,
    threads: int = 0,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> Table:
    """Estimate each feature's mean and variance in each batch, shrink the estimates across
    features by empirical Bayes, and take them out. A feature that is constant within any batch
    passes through unchanged."""
    study = read_study(table, locals())
    study.require_taking_part("batch", reference_batch, "reference_batch")
    return apply_step(Combat(mean_only, parametric, reference_batch), table, threads, study)
