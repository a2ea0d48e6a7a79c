"""Removing unwanted variation with control features and replicates."""

import pandas as pd
from q2_types.feature_data import FeatureData
from qiime2 import Metadata
from qiime2.plugin import Bool, Choices, Float, Range, Str
from qiime2.plugin import Metadata as MetadataType

from ...artifacts.biom_io import StoredTable
from ...artifacts.frames import ControlFeatures, factor_frame
from ...core.methods import controls as choosing
from ...core.methods.corrections.ruv_iii_nb import RuvIiiNb
from ...core.methods.corrections.ruv_linear import RuvG, RuvS
from ...core.study.checks import require_whole_counts
from ...core.study.table import Table
from ...reports.summary import summary_frame
from .. import examples, signatures
from ..inputs import apply_step, opened, opened_for, read_study
from ..registration import action

CONTROLS = "Metadata whose IDs are negative control features, such as select-controls gives."
PENALTY = Float % Range(0, None)
LINEAR_PARAMETERS = {
    "controls": (MetadataType, CONTROLS),
    "n_factors": (signatures.POSITIVE_INT, "How many unwanted factors to remove."),
}
LINEAR_OUTPUTS = {
    "corrected_table": signatures.LOG_SCALE_OUTPUT,
    "factors": signatures.FACTORS_OUTPUT,
}
BY_SUBJECT = {"metadata": examples.METADATA, "replicates": "subject"}


@action(
    "method",
    "Remove unwanted variation from counts with replicates (RUV-III-NB)",
    inputs={"table": signatures.COUNTS_INPUT},
    parameters={
        "controls": (
            MetadataType,
            f"{CONTROLS} If unset, the common features that differ least between the replicate "
            "groups are used.",
        ),
        "n_factors": (
            signatures.POSITIVE_INT,
            "How many unwanted factors to remove; sequencing depth takes one. If unset, 5, or "
            "fewer if there are few replicates or controls.",
        ),
        "lambda_a": (PENALTY, "The penalty that pulls features' loadings towards their average."),
        "lambda_b": (PENALTY, "The penalty that pulls replicate groups' effects towards zero."),
        "keep_zeros": (Bool, "Keep absent features absent. Otherwise shallow samples gain reads."),
        "robust": (Bool, "Give outlying counts less weight in the fit."),
        "zero_inflation": (Bool, "Allow each feature more zeros than a negative binomial has."),
        "batch": (Str, "A metadata column whose batches each get dispersions of their own."),
    },
    outputs={
        "corrected_table": (signatures.COUNTS, "Percentile-adjusted counts, at a common depth."),
        "factors": signatures.FACTORS_OUTPUT,
        "statistics": (signatures.STATISTICS, "Each feature's dispersion, loadings and status."),
        "summary": (signatures.SUMMARY, "Whether the fit converged, and any factor to distrust."),
    },
    cite=RuvIiiNb.citations,
    example={"table": examples.COUNTS, **BY_SUBJECT},
)
def ruv_iii_nb(
    table: StoredTable,
    metadata: Metadata,
    replicates: str,
    controls: Metadata = None,
    n_factors: int = None,
    lambda_a: float = RuvIiiNb.lambda_a,
    lambda_b: float = RuvIiiNb.lambda_b,
    keep_zeros: bool = True,
    robust: bool = False,
    zero_inflation: bool = False,
    batch: str = None,
    threads: int = 0,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
) -> tuple[Table, pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Learn from replicates how unwanted factors act on each feature, read each sample's factors
    from control features, and give the counts that it would have had at average factors. It needs
    no batch labels. Faint counts in deep samples can become zero."""
    step = RuvIiiNb(
        controls=None if controls is None else controls.ids,
        n_factors=n_factors,
        lambda_a=lambda_a,
        lambda_b=lambda_b,
        keep_zeros=keep_zeros,
        robust=robust,
        zero_inflation=zero_inflation,
        batch_dispersions=batch is not None,
    )
    study = read_study(table, locals())
    corrected = apply_step(step, table, threads, study)
    factors = factor_frame(step.factors_, study.sample_ids)
    shares = {f"{name}_share": s for name, s in zip(factors.columns, step.shares_, strict=True)}
    return (
        corrected,
        factors,
        step.feature_statistics(table.feature_ids.rename("feature-id")),
        summary_frame(
            step.findings() + study.findings(),
            converged="yes" if step.converged_ else "no",
            **shares,
        ),
    )


@action(
    "method",
    "Remove the factors of control features (RUVg)",
    inputs={"table": signatures.LOG_SCALE_INPUT},
    parameters={**LINEAR_PARAMETERS, "metadata": signatures.OPTIONAL_METADATA},
    outputs=LINEAR_OUTPUTS,
    cite=RuvG.citations,
    example={"table": examples.CLR, "controls": examples.CONTROLS},
)
def ruv_g(
    table: StoredTable,
    controls: Metadata,
    n_factors: int = 3,
    threads: int = 0,
    metadata: Metadata = None,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
) -> tuple[Table, pd.DataFrame]:
    """Regress every feature on the top principal components of the control features. Any biology
    that the controls carry is removed too."""
    step, study = RuvG(controls.ids, n_factors), read_study(table, locals())
    with opened_for(step, table, threads, study) as split:
        corrected = split.rejoined(step.fit_transform(split.table))
        return corrected, factor_frame(step.factors(split.table), study.sample_ids)


@action(
    "method",
    "Remove the ways in which replicates differ (RUVs)",
    inputs={"table": signatures.LOG_SCALE_INPUT},
    parameters=LINEAR_PARAMETERS,
    outputs=LINEAR_OUTPUTS,
    cite=RuvS.citations,
    example={"table": examples.CLR, "controls": examples.CONTROLS, **BY_SUBJECT},
)
def ruv_s(
    table: StoredTable,
    metadata: Metadata,
    replicates: str,
    controls: Metadata,
    n_factors: int = 3,
    threads: int = 0,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
) -> tuple[Table, pd.DataFrame]:
    """Find the main directions in which replicates differ, read each sample's place on them from
    the control features, and subtract it. As in RUVSeq, feature means move; to-frequency and
    to-relative-frequency put them back."""
    step, study = RuvS(controls.ids, n_factors), read_study(table, locals())
    with opened_for(step, table, threads, study) as split:
        corrected, factors = step.fit(split.table, split.design).uncentred(split.table)
        return split.rejoined(corrected), factor_frame(factors, study.sample_ids)


@action(
    "method",
    "Choose negative control features",
    inputs={"table": signatures.COUNTS_INPUT},
    parameters={
        "strategy": (
            Str % Choices([choosing.LEAST_ASSOCIATED, choosing.PERMUTATION]),
            "least-associated takes the features that differ least with the phenotype. permutation "
            "takes those that are among the 75% least different in every split of the samples "
            "into random, balanced halves; they are stable, but may carry biology.",
        ),
        "n_controls": (
            signatures.POSITIVE_INT,
            "How many of the least associated features to start from. If unset, 12% of the common "
            "features, within 50 to 1,000, or all of them for the permutation strategy.",
        ),
        "spiked": (
            Str,
            "A metadata column that tells spiked from unspiked samples. The 15% of features that "
            "spiking affects most, in any level of the phenotype, are then ruled out.",
        ),
        "spike_ins": (
            MetadataType,
            "Metadata whose IDs are spike-in features, to add as controls.",
        ),
        "batch": (Str, "A metadata column with known batches, to adjust the tests for."),
        "min_prevalence": (
            signatures.SHARE,
            "The share of samples in which a feature must be present to be a candidate.",
        ),
        "n_permutations": (signatures.POSITIVE_INT, "How many random splits to test."),
    },
    outputs={"controls": (FeatureData[ControlFeatures], "The controls, viewable as metadata.")},
    cite=["fachrul2022", "robinson2010"],
    example={"table": examples.COUNTS, "metadata": examples.METADATA, "phenotype": "disease"},
)
def select_controls(
    table: StoredTable,
    metadata: Metadata,
    phenotype: str,
    strategy: str = choosing.LEAST_ASSOCIATED,
    n_controls: int = None,
    spiked: str = None,
    spike_ins: Metadata = None,
    batch: str = None,
    min_prevalence: float = choosing.LEAST_PREVALENCE,
    n_permutations: int = 10,
    random_seed: int = 0,
    threads: int = 0,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> pd.DataFrame:
    """Pick features that show unwanted variation and little biology, by a negative binomial
    likelihood-ratio test. Even the least associated features can differ with the phenotype; the
    output gives each one's p-value."""
    study = read_study(table, locals())
    design, need = study.design, choosing.selection_memory
    with opened(table, "select-controls", need, threads, study, odd="refuse") as split:
        require_whole_counts(counts := split.table, "select-controls")
        return choosing.select_controls(
            counts,
            design.need("phenotype"),
            batch=design.batch,
            spiked=None if spiked is None else study.further_labels(spiked),
            spike_ins=() if spike_ins is None else spike_ins.ids,
            n_controls=n_controls,
            permutations=n_permutations if strategy == choosing.PERMUTATION else 0,
            least_prevalence=min_prevalence,
            random_seed=random_seed,
        )
