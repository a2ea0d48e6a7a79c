"""The diagnostics of Fachrul et al. 2022."""

import pandas as pd
from q2_types.feature_data import FeatureData, Taxonomy
from qiime2 import Metadata
from qiime2.plugin import Choices, List, Str

from ...core.evaluate.factor_contributions import factor_contributions as contributions
from ...core.evaluate.replicates import natural_logs, relative_log_expression
from ...core.methods import controls
from ...core.runtime.parallel import using_threads
from ...core.study.checks import require_whole_counts
from ...core.study.columns import as_labels, diagnostic_column
from ...core.study.design_checks import require_replicates
from ...core.study.table import Table, locate
from ...reports.factor_contributions import factors_report
from ...reports.rle import rle_report
from .. import examples, signatures
from ..inputs import read_samples
from ..registration import action


def _groups(samples: pd.DataFrame, replicates: str | None) -> pd.Series | None:
    if replicates is None:
        return None
    require_replicates(groups := diagnostic_column(samples, replicates, as_labels))
    return groups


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
    table: Table,
    metadata: Metadata,
    corrected_table: Table = None,
    replicates: str = None,
    confounders: list = None,
    transform: str = "clr",
    min_prevalence: float = controls.LEAST_PREVALENCE,
    threads: int = 0,
) -> None:
    """Draw a box for each sample's log ratios to the features' medians. Without unwanted variation,
    the boxes of replicates have the same centre and the same height."""
    samples = read_samples(metadata, table.sample_ids)
    groups = _groups(samples, replicates)
    sources = [diagnostic_column(samples, name) for name in confounders or ()]
    tables = {"Before" if corrected_table else "": table}
    if corrected_table is not None:
        tables["After"] = corrected_table.select(table.sample_ids, "the second table")
    with using_threads(threads):
        common = table.feature_ids[controls.common_features(table, min_prevalence)]
        boxes = {}
        for title, shown in tables.items():
            part = shown.take_features(
                locate(common, shown.feature_ids, "feature", "the second table")
            )
            logs = natural_logs(part, centre=transform == "clr")
            boxes[title] = relative_log_expression(logs, table.sample_ids)
    rle_report(boxes, samples, table.depths, groups, sources, len(common)).write(output_dir)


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
    table: Table,
    factors: pd.DataFrame,
    metadata: Metadata,
    taxonomy: pd.Series = None,
    replicates: str = None,
    n_features: int = 100,
    level: int = 3,
    random_seed: int = 0,
    threads: int = 0,
) -> None:
    """Relate each estimated factor to the metadata and to sequencing depth, and rank the features
    by how much of their variation it explains. A factor that follows the replicate groups holds
    biology."""
    samples = read_samples(metadata, table.sample_ids)
    groups = _groups(samples, replicates)
    factors = factors.iloc[locate(table.sample_ids, factors.index, "sample", "the factors")]
    taxa = None
    if taxonomy is not None:
        lineages = taxonomy.iloc[
            locate(table.feature_ids, taxonomy.index, "feature", "the taxonomy")
        ]
        taxa = contributions.taxa_at_level(lineages, level)
    with using_threads(threads):
        require_whole_counts(table, "factor-contributions")
        found = contributions.factor_contributions(table, factors, random_seed)
    factors_report(table, factors, found, samples, groups, taxa, n_features).write(output_dir)
