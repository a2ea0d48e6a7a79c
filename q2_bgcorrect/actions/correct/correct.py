"""From a table with batch effects to a checked, usable one."""

from functools import partial
from typing import Any

import pandas as pd
from qiime2 import Metadata
from qiime2.plugin import Str, Visualization

from ... import __version__
from ...artifacts.biom_io import StoredTable
from ...artifacts.summaries import Summary
from ...artifacts.tables import read_table
from ...core.evaluate.audit import audit_correction, audit_harm, audit_protection, audit_standards
from ...core.evaluate.variance import measuring_memory
from ...core.methods.recipe import Recipe, require_heeded
from ...core.runtime.findings import Finding
from ...core.runtime.parallel import using_threads
from ...core.runtime.progress import announce
from ...core.study.design import Design
from ...core.study.limits import limits_of_correction
from ...core.study.roles import FOR_DIAGNOSTICS, FOR_RECIPES
from ...core.study.size import SPARE, Size
from ...core.study.split import Split
from ...core.study.subsample import MOST_SAMPLES
from ...core.study.table import Table, locate
from ...reports.correction import correction_report as make_report
from ...reports.summary import summary_frame
from .. import examples, signatures
from ..citations import reference
from ..inputs import admit, opened, passed_on, read_batches
from ..registration import action

DEFAULT_RECIPE = "auto"
INPUT, OUTPUT = signatures.matched_tables()
PARAMETERS = {
    "phenotype": (
        Str,
        "The metadata column with the biology of interest. It is refused if the batch determines "
        "it. auto allows for each batch's share of it, and no sample is treated by its own value. "
        "Other recipes do not see it, unless it is also in protect.",
    ),
    "recipe": (
        signatures.recipe_choices(lambda recipe: recipe.gives_usable_table),
        f"{signatures.RECIPE_HELP} compare recommends one. The default divides out a factor for "
        "each feature and batch, and keeps every detection.",
    ),
    "replicates": signatures.REPEATED_SAMPLES,
    "confounders": signatures.RECIPE_CONFOUNDERS,
}


def recipe_summary(recipe: Recipe, findings: list[Finding], **facts: object) -> pd.DataFrame:
    cited = map(reference, dict.fromkeys(key for step in recipe.steps for key in step.citations))
    version = f"q2-bgcorrect {__version__}"
    return summary_frame(findings, cited, recipe=recipe.name, version=version, **facts)


def _run_memory(size: Size, recipe: Recipe, design: Design) -> float:
    """The fit or, after it, the harm trial and the check of any protected columns."""
    checks = recipe.memory(part := size.subsample(MOST_SAMPLES)) + 8 * part.sparse
    return recipe.memory(size) + checks + (design.protect is not None) * measuring_memory(size)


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
    table: StoredTable,
    metadata: Metadata,
    batch: str,
    phenotype: str = None,
    recipe: str = DEFAULT_RECIPE,
    protect: list = None,
    replicates: str = None,
    confounders: list = None,
    random_seed: int = 0,
    threads: int = 0,
    subject: str = None,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> tuple[Table, pd.DataFrame]:
    """What correct does, without its report: transform if need be, correct, and return to counts
    or proportions."""
    study = read_batches(table, locals(), FOR_RECIPES)
    steps = Recipe.named(recipe, random_seed=random_seed)
    require_heeded([steps], study.design)
    need = partial(_run_memory, recipe=steps, design=study.design)
    with opened(table, recipe, need, threads, study) as split:
        values, design = split.table, split.design
        limits = limits_of_correction(split)
        announce(
            f"Correcting {values.shape[0]:,} samples x {values.shape[1]:,} features with {recipe}"
        )
        corrected = split.rejoined(steps.fit_abundances(values, design))
        findings = audit_protection(steps, values, design, random_seed) + steps.findings()
        findings += audit_harm(steps, values, design, random_seed)
        findings += audit_standards(steps, split) + limits + split.study.findings()
    announce("Writing the corrected table")
    return corrected, recipe_summary(steps, findings)


@action(
    "visualizer",
    "Check a corrected table against the original",
    inputs={
        "table": (signatures.ABUNDANCES, "The counts or proportions from before the correction."),
        "corrected_table": (signatures.ABUNDANCES, "The same samples and features, corrected."),
        "summary": (signatures.SUMMARY, "The correction's summary, whose notes are shown."),
    },
    parameters=signatures.MEASURED_COLUMNS,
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
    table: StoredTable,
    corrected_table: StoredTable,
    metadata: Metadata,
    batch: str,
    summary: Summary = None,
    phenotype: str = None,
    replicates: str = None,
    random_seed: int = 0,
    threads: int = 0,
    confounders: list = None,
    protect: list = None,
    subject: str = None,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> None:
    """The report of correct, for a table corrected in any way: the design check, the batch effect
    and the biology before and after, and what changed in each feature."""
    study, summary = read_batches(table, locals(), FOR_DIAGNOSTICS), summary or Summary()
    where = "the corrected table"
    with opened(table, "The report", measuring_memory, threads, study, [corrected_table]) as before:
        features = locate(table.feature_ids, corrected_table.feature_ids, "feature", where)
        whole = read_table(corrected_table).select(table.sample_ids, where).take_features(features)
        trial = list(summary.figures.get("harm-trial", {"before": {}, "after": {}}).values())
        after = Split.of(whole, before.study)
        audit = audit_correction(before, after, random_seed, summary.protected, trial)
    announce("Drawing the report")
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
    cite=["briscoe2022", "mclaren2019"],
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
    subject: str = None,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> tuple[Any, Any]:
    """Counts or proportions in, and the same type out, ready for beta diversity and
    classification. Read the report before you use the table: it says whether the correction helped,
    and what it cost."""
    shared = passed_on(locals())
    stored, steps = table.view(StoredTable), Recipe.named(recipe)
    study = read_batches(stored, shared, FOR_RECIPES)

    def need(size: Size) -> float:
        return (
            max(_run_memory(size, steps, study.design), size.held + measuring_memory(size)) / SPARE
        )

    with using_threads(threads):
        admit(stored, "correct", need, study)
    corrected, summary = ctx.get_action("bgcorrect", "run_recipe")(recipe=recipe, **shared)
    (visualization,) = ctx.get_action("bgcorrect", "correction_report")(
        corrected_table=corrected, summary=summary, **shared
    )
    return corrected, visualization
