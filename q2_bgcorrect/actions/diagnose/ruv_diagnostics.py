"""The diagnostics of Fachrul et al. 2022."""

from typing import Any

import pandas as pd
from q2_types.feature_data import FeatureData, Taxonomy
from qiime2 import Metadata
from qiime2.plugin import Choices, List, Str

from ...artifacts.biom_io import StoredTable
from ...artifacts.tables import read_samples_of
from ...core.evaluate.factor_contributions import survey_factors, taxa_at_level
from ...core.evaluate.rle import survey_rle
from ...core.evaluate.variance import measuring_memory
from ...core.methods import controls
from ...core.study.checks import require_whole_counts
from ...core.study.design_checks import require_replicates
from ...core.study.roles import FOR_DIAGNOSTICS
from ...core.study.size import Size
from ...core.study.study import Study
from ...core.study.table import Scale, locate
from ...reports.factor_contributions import factors_report
from ...reports.rle import rle_report
from .. import examples, signatures
from ..inputs import opened, read_study
from ..registration import action


def _read(table: StoredTable, arguments: dict[str, Any]) -> Study:
    study = read_study(table, arguments, FOR_DIAGNOSTICS)
    if study.design.replicates is not None:
        require_replicates(study.design.replicates)
    return study


@action(
    "visualizer",
    "Relative log expression (RLE) plot",
    inputs={"table": signatures.ANY_TABLE_INPUT, "corrected_table": signatures.SECOND_TABLE_INPUT},
    parameters={
        "confounders": (List[Str], "Known sources of unwanted variation, for a joint NCC_RLE."),
        "transform": (
            Str % Choices(["clr", "log"]),
            "What to do to counts or proportions. log leaves each sample's depth in the plot. "
            "Log-scale tables are used as they are.",
        ),
        "min_prevalence": (
            signatures.SHARE,
            "The share of samples in which a feature must be present to count. Rarer features "
            "flatten every box.",
        ),
    },
    cite=["gandolfo2018", "fachrul2022"],
    example={"table": examples.COUNTS, "metadata": examples.METADATA, "replicates": "subject"},
)
def rle(
    output_dir: str,
    table: StoredTable,
    metadata: Metadata,
    corrected_table: StoredTable = None,
    replicates: str = None,
    confounders: list = None,
    transform: str = "clr",
    min_prevalence: float = controls.LEAST_PREVALENCE,
    threads: int = 0,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> None:
    """Draw a box for each sample's log ratios to the features' medians. Without unwanted variation,
    the boxes of replicates have the same centre and the same height."""
    study = _read(table, locals())

    def need(size: Size) -> float:
        dense = Scale.UNCONSTRAINED in (size.scale, (corrected_table or table).size.scale)
        return 2 * size.dense if dense else 3 * size.sparse

    with opened(table, "rle", need, threads, study, [corrected_table]) as split:
        tables = {"Before" if corrected_table else "": split.table}
        if corrected_table is not None:
            tables["After"] = read_samples_of(corrected_table, study.sample_ids, "the second table")
        survey = survey_rle(tables, study, transform == "clr", min_prevalence)
    rle_report(survey).write(output_dir)


@action(
    "visualizer",
    "What the unwanted factors follow, and which features they affect",
    inputs={
        "table": (signatures.COUNTS, "The counts from before the correction."),
        "factors": (signatures.FACTORS_OUTPUT[0], "From ruv-iii-nb, ruv-g, ruv-s or sva."),
        "taxonomy": (FeatureData[Taxonomy], "Groups the most affected features by taxon."),
    },
    parameters={
        "replicates": (Str, "The metadata column with the replicate groups, which are biology."),
        "n_features": (signatures.POSITIVE_INT, "How many features count as the most affected."),
        "level": (signatures.POSITIVE_INT, "The level of the taxonomy; 3 is usually class."),
    },
    cite=["fachrul2022"],
    example={
        "table": examples.COUNTS,
        "factors": examples.FACTORS,
        "metadata": examples.METADATA,
        "replicates": "subject",
    },
)
def factor_contributions(
    output_dir: str,
    table: StoredTable,
    factors: pd.DataFrame,
    metadata: Metadata,
    taxonomy: pd.Series = None,
    replicates: str = None,
    n_features: int = 100,
    level: int = 3,
    random_seed: int = 0,
    threads: int = 0,
    subject: str = None,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> None:
    """Relate each estimated factor to the metadata and to sequencing depth, and rank the features
    by how much of their variation it explains. A factor that follows the replicate groups holds
    biology."""
    study = _read(table, locals())
    factors = factors.iloc[locate(study.sample_ids, factors.index, "sample", "the factors")]
    taxa = None
    if taxonomy is not None:
        lineages = taxonomy.iloc[
            locate(table.feature_ids, taxonomy.index, "feature", "the taxonomy")
        ]
        taxa = taxa_at_level(lineages, level)
    with opened(table, "factor-contributions", measuring_memory, threads, study) as split:
        require_whole_counts(split.table, "factor-contributions")
        survey = survey_factors(split.table, factors, study, taxa, n_features, random_seed)
    factors_report(survey).write(output_dir)
