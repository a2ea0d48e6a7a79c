"""Estimate each feature's bias in each batch, and divide it out."""

from dataclasses import replace

import pandas as pd
from q2_types.feature_data import FeatureData
from qiime2 import Metadata
from qiime2.plugin import Str

from ...artifacts.biom_io import StoredTable
from ...artifacts.frames import Bias
from ...artifacts.tables import read_table
from ...core.methods.bias.estimates import Estimates
from ...core.methods.corrections.calibrate import Calibrate
from ...core.runtime.errors import InputError
from ...core.study.design_checks import require_replicates
from ...core.study.standards import matched_standards
from ...core.study.table import Table
from ...reports.bias import bias_report
from ...reports.findings import sentence
from .. import examples, signatures
from ..inputs import OddSamples, opened, read_study
from ..registration import action

INPUT, OUTPUT = signatures.matched_tables()
BIAS = FeatureData[Bias]
EXAMPLE = {"table": examples.COUNTS, **examples.BY_STUDY, "replicates": "subject"}


@action(
    "method",
    "Estimate and remove each feature's bias in each batch",
    inputs={
        "table": INPUT,
        "expected": (
            signatures.PROPORTIONS,
            "The true composition of each sample that is a standard, such as a mock community, "
            "under that sample's ID. Reads of features that it does not hold are ignored.",
        ),
    },
    parameters={
        "confounders": signatures.RECIPE_CONFOUNDERS,
        "protect": signatures.MAKE_UP_PROTECT,
        "replicates": signatures.BRIDGES,
        "reference_batch": (
            Str,
            "The batch to which the others are brought. If unset, all are brought to the truth "
            "where standards show it, and otherwise to the average of the batches.",
        ),
        "standards": (
            signatures.SHARED_PARAMETERS["standards"][0],
            "The levels of the sample type that mark mock communities. Those that are not in "
            "expected take no part, and pass through unchanged.",
        ),
    },
    outputs={
        "corrected_table": OUTPUT,
        "bias": (BIAS, "Each feature's factor in each batch, with the standard error of its log."),
    },
    cite=Calibrate.citations,
    example=EXAMPLE,
)
def calibrate(
    table: StoredTable,
    metadata: Metadata,
    batch: str,
    confounders: list = None,
    protect: list = None,
    replicates: str = None,
    reference_batch: str = None,
    expected: StoredTable = None,
    threads: int = 0,
    subject: str = None,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> tuple[Table, pd.DataFrame]:
    """Take each batch to multiply each feature by a factor, and divide those out. The factors
    are weighed from the batches' averages, from specimens that were measured in several batches,
    and from standards, and are shrunk where the evidence is weak. Every detection and every
    sample's total is kept. plot-bias draws the factors."""
    study, step = read_study(table, locals()), Calibrate(reference_batch)
    study.require_taking_part("batch", reference_batch, "reference_batch")
    if study.design.replicates is not None:
        require_replicates(study.design.replicates)
    odd: OddSamples = "refuse" if expected is None else "ignore"
    with opened(table, step.name, step.memory, threads, study, [expected], odd) as split:
        design = split.design
        if expected is not None:
            design = replace(design, expected=matched_standards(read_table(expected), split.table))
        corrected = step.fit_transform(split.table, design)
    if not step.logs_.any():  # With no report, an unchanged table would pass for a corrected one.
        for finding in step.findings():
            if finding.kind == "batches-not-compared":
                raise InputError(sentence(finding))
    return split.rejoined(corrected), step.estimates_.to_frame()


@action(
    "visualizer",
    "Draw the factors that calibrate estimated",
    inputs={"bias": (BIAS, "From calibrate.")},
    cite=Calibrate.citations,
    example={"bias": examples.output_of("calibrate", "bias", EXAMPLE)},
)
def plot_bias(output_dir: str, bias: pd.DataFrame) -> None:
    """The factors of the most abundant features, with their 95% intervals."""
    bias_report(Estimates.from_frame(bias)).write(output_dir)
