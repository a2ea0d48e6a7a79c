"""Fit a correction once, and apply it to later samples."""

import pandas as pd
from qiime2 import Metadata
from qiime2.plugin import Str

from ...artifacts.biom_io import StoredTable
from ...artifacts.saved_corrections import BatchCorrection
from ...core.evaluate.changes import zero_changes
from ...core.methods.recipe import Recipe
from ...core.methods.saved import SavedCorrection, can_be_saved, require_savable
from ...core.study.roles import FOR_RECIPES
from ...core.study.table import Table
from ...reports.summary import matching_facts
from .. import examples, signatures
from ..inputs import opened, read_study
from ..registration import action
from .correct import DEFAULT_RECIPE, recipe_summary

INPUT, OUTPUT = signatures.matched_tables()
FITTED_ON = {"table": examples.COUNTS, **examples.BY_STUDY}


@action(
    "method",
    "Fit a correction, to apply later",
    inputs={"table": signatures.ABUNDANCES_INPUT},
    parameters={
        "recipe": (signatures.recipe_choices(can_be_saved), signatures.RECIPE_HELP),
        "replicates": signatures.REPEATED_SAMPLES,
        "phenotype": (
            Str,
            "The metadata column with the biology of interest. auto allows for each batch's share "
            "of it, and other recipes do not see it. Later samples need no label.",
        ),
        "protect": (
            signatures.MAKE_UP_PROTECT[0],
            f"{signatures.MAKE_UP_PROTECT[1]} auto, calibrate and quantile-match take it.",
        ),
    },
    outputs={"correction": (BatchCorrection, "The fitted recipe.")},
    cite=["briscoe2022"],
    example=FITTED_ON,
)
def fit_correction(
    table: StoredTable,
    metadata: Metadata,
    batch: str,
    recipe: str = DEFAULT_RECIPE,
    replicates: str = None,
    threads: int = 0,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    phenotype: str = None,
    protect: list = None,
    subject: str = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> SavedCorrection:
    """Learn a recipe from these samples, so that later samples can be brought onto the same
    footing without changing these."""
    steps, study = Recipe.named(recipe), read_study(table, locals(), FOR_RECIPES)
    require_savable(steps, study.design)
    with opened(table, "fit-correction", steps.memory, threads, study, odd="refuse") as split:
        return SavedCorrection.fit(steps, split.table, split.design)


@action(
    "method",
    "Apply a saved correction",
    inputs={"correction": (BatchCorrection, "From fit-correction."), "table": INPUT},
    parameters={"batch": (Str, "The batch column. If unset, the one that the fit used.")},
    outputs={
        "corrected_table": OUTPUT,
        "summary": (signatures.SUMMARY, "Which batches were known, and how the features matched."),
    },
    cite=["briscoe2022"],
    example={
        "correction": examples.output_of("fit_correction", "correction", FITTED_ON),
        "table": examples.COUNTS,
        "metadata": examples.METADATA,
    },
)
def apply_correction(
    correction: SavedCorrection,
    table: StoredTable,
    metadata: Metadata,
    batch: str = None,
    threads: int = 0,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
) -> tuple[Table, pd.DataFrame]:
    """A batch that the fit knows by name gets its stored adjustment. A new one is estimated from
    its samples here, so its make-up must be like that of the fitted ones. Features are matched by
    ID: a missing one counts as zero, and an extra one is left unchanged. The summary says what
    became of each new batch, and whether any samples are unlike the stored batch that they name."""
    batch = batch or correction.batch_column
    study, need = read_study(table, locals()), correction.memory
    with opened(table, "apply-correction", need, threads, study, odd="ignore") as split:
        corrected, matching = correction.apply(split.table, split.design.need("batch"))
        facts = matching_facts(matching) | zero_changes(split.table, corrected)
    findings = matching.findings() + correction.recipe.findings() + study.findings()
    return split.rejoined(corrected), recipe_summary(correction.recipe, findings, **facts)
