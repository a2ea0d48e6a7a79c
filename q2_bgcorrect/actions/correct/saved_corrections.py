"""Fit a correction once, and apply it to later samples."""

import pandas as pd
from qiime2 import Metadata
from qiime2.plugin import Str

from ...artifacts.biom_io import StoredTable
from ...artifacts.saved_corrections import BatchCorrection
from ...core.evaluate.changes import zero_changes
from ...core.methods.recipe import Recipe
from ...core.methods.saved import SavedCorrection, can_be_saved
from ...core.study.table import Table
from ...reports.summary import matching_facts
from .. import examples, signatures
from ..inputs import opened, read_design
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
        "replicates": signatures.RECIPE_REPLICATES,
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
) -> SavedCorrection:
    """Learn a recipe from these samples, with no phenotype, so that later samples can be brought
    onto the same footing without changing these."""
    design = read_design(metadata, table, batch=batch, replicates=replicates)
    steps = Recipe.named(recipe)
    with opened(table, "fit-correction", steps.memory, threads, design) as values:
        return SavedCorrection.fit(steps, values, design)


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
) -> tuple[Table, pd.DataFrame]:
    """A batch that the fit knows by name gets its stored adjustment. A new one is estimated from
    its samples here, so its make-up must be like that of the fitted ones. Features are matched by
    ID: a missing one counts as zero, and an extra one is left unchanged."""
    design = read_design(metadata, table, batch=batch or correction.batch_column)
    with opened(table, "apply-correction", correction.memory, threads, design) as values:
        corrected, matching = correction.apply(values, design.need("batch"))
        facts = matching_facts(matching) | zero_changes(values, corrected)
    findings = matching.findings() + correction.recipe.findings()
    return corrected, recipe_summary(correction.recipe, findings, **facts)
