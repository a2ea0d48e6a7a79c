"""From a table with batch effects to a checked, usable one."""

from typing import Any

import pandas as pd
from qiime2 import Metadata
from qiime2.plugin import Str, Visualization

from ... import __version__
from ...artifacts.frames import summary_frame
from ...core.evaluate.audit import audit_correction, audit_protection
from ...core.methods.recipe import Recipe, require_heeded
from ...core.runtime.errors import InputError
from ...core.runtime.parallel import using_threads
from ...core.study.table import Table, locate
from ...reports.correction import correction_report as make_report
from .. import examples, signatures
from ..citations import reference
from ..inputs import read_diagnostic_design
from ..registration import action

DEFAULT_RECIPE = "quantile-match"
INPUT, OUTPUT = signatures.matched_tables()
PARAMETERS = {
    "phenotype": (
        Str,
        "The metadata column with the biology of interest. It serves only the report, unless it is "
        "also in protect.",
    ),
    "recipe": (
        signatures.recipe_choices(lambda recipe: recipe.gives_usable_table),
        f"{signatures.RECIPE_HELP} compare recommends one. The default needs no labels, and lowers "
        "richness.",
    ),
    "replicates": signatures.REPEATED_SAMPLES,
    "confounders": signatures.RECIPE_CONFOUNDERS,
}


def recipe_summary(recipe: Recipe, notes: list[str], **facts: object) -> pd.DataFrame:
    keys = dict.fromkeys(key for step in recipe.steps for key in step.citations)
    cited = pd.DataFrame({"item": "citation", "value": [reference(key) for key in keys]})
    return pd.concat(
        [
            summary_frame(
                notes, recipe=recipe.name, version=f"q2-bgcorrect {__version__}", **facts
            ),
            cited,
        ],
        ignore_index=True,
    )


@action(
    "method",
    "Run one correction recipe",
    inputs={"table": INPUT},
    parameters=PARAMETERS,
    outputs={
        "corrected_table": OUTPUT,
        "summary": (signatures.SUMMARY, "The recipe, its notes and its citations."),
    },
    cite=["briscoe2022"],
    example={"table": examples.COUNTS, **examples.BY_STUDY, "recipe": "clr+combat"},
)
def run_recipe(
    table: Table,
    metadata: Metadata,
    batch: str,
    phenotype: str = None,
    recipe: str = DEFAULT_RECIPE,
    protect: list = None,
    replicates: str = None,
    confounders: list = None,
    random_seed: int = 0,
    threads: int = 0,
) -> tuple[Table, pd.DataFrame]:
    """What correct does, without its report: transform if need be, correct, and return to counts
    or proportions."""
    steps = Recipe.named(recipe, random_seed=random_seed)
    design = read_diagnostic_design(
        metadata,
        table,
        batch=batch,
        phenotype=phenotype,
        protect=protect,
        replicates=replicates,
        confounders=confounders,
    )
    require_heeded([steps], design)
    with using_threads(threads):
        corrected = steps.fit_abundances(table, design.without_phenotype())
        findings = audit_protection(steps, table, design, random_seed)
    protected = {} if design.protect is None else {"protected": ", ".join(design.protect)}
    return corrected, recipe_summary(steps, steps.notes(), **protected, **findings)


@action(
    "visualizer",
    "Check a corrected table against the original",
    inputs={
        "table": (signatures.ABUNDANCES, "The counts or proportions from before the correction."),
        "corrected_table": (signatures.ABUNDANCES, "The same samples and features, corrected."),
        "summary": (signatures.SUMMARY, "The correction's summary, whose notes are shown."),
    },
    parameters={"replicates": signatures.REPEATED_SAMPLES},
    cite=["briscoe2022"],
    example={
        **examples.BY_DISEASE,
        "corrected_table": examples.output_of(
            "mmuphin", "corrected_table", {"table": examples.COUNTS, **examples.BY_STUDY}
        ),
    },
)
def correction_report(
    output_dir: str,
    table: Table,
    corrected_table: Table,
    metadata: Metadata,
    batch: str,
    summary: pd.DataFrame = None,
    phenotype: str = None,
    replicates: str = None,
    random_seed: int = 0,
    threads: int = 0,
) -> None:
    """The report of correct, for a table corrected in any way: the design check, the batch effect
    and the biology before and after, and what changed in each feature."""
    if summary is not None and list(summary.columns) != ["item", "value"]:
        raise InputError("`summary` must come from the action that corrected the table.")
    design = read_diagnostic_design(
        metadata, table, batch=batch, phenotype=phenotype, replicates=replicates
    )
    where = "the corrected table"
    corrected = corrected_table.select(table.sample_ids, where).take_features(
        locate(table.feature_ids, corrected_table.feature_ids, "feature", where)
    )
    with using_threads(threads):
        audit = audit_correction(table, corrected, design, random_seed)
    make_report(audit, summary).write(output_dir)


@action(
    "pipeline",
    "Remove batch effects, and check the result",
    inputs={"table": INPUT},
    parameters=PARAMETERS,
    outputs={
        "corrected_table": OUTPUT,
        "visualization": (Visualization, "The design check, before and after, and what changed."),
    },
    cite=["briscoe2022", "bolstad2003"],
    example=examples.BY_DISEASE,
)
def correct(
    ctx: Any,
    table: Any,
    metadata: Metadata,
    batch: str,
    phenotype: str = None,
    recipe: str = DEFAULT_RECIPE,
    protect: list = None,
    replicates: str = None,
    confounders: list = None,
    random_seed: int = 0,
    threads: int = 0,
) -> tuple[Any, Any]:
    """Counts or proportions in, and the same type out, ready for beta diversity and
    classification. Read the report before you use the table: it says whether the correction helped,
    and what it cost. Take alpha diversity from the uncorrected table."""
    shared = {
        "table": table,
        "metadata": metadata,
        "batch": batch,
        "phenotype": phenotype,
        "replicates": replicates,
        "random_seed": random_seed,
        "threads": threads,
    }
    corrected, summary = ctx.get_action("bgcorrect", "run_recipe")(
        recipe=recipe, protect=protect, confounders=confounders, **shared
    )
    (visualization,) = ctx.get_action("bgcorrect", "correction_report")(
        corrected_table=corrected, summary=summary, **shared
    )
    return corrected, visualization
