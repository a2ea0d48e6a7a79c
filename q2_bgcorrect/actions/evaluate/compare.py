"""Whether to correct, and with what."""

from typing import Any

import pandas as pd
from qiime2 import Metadata
from qiime2.plugin import List, Visualization

from ...artifacts.frames import RecipeScores
from ...core.evaluate import design_check, scorecard, verdict
from ...core.evaluate.variance import Yardstick
from ...core.methods.recipe import Recipe, require_heeded, with_baseline
from ...core.runtime.errors import InputError
from ...core.runtime.parallel import using_threads
from ...core.study.table import Table
from ...reports.design_check import design_report
from ...reports.scorecard import scorecard_report
from .. import examples, signatures
from ..inputs import read_diagnostic_design
from ..registration import action

INPUTS = {"table": signatures.ABUNDANCES_INPUT}
PARAMETERS = {
    "recipes": (
        List[signatures.recipe_choices()],
        f"The recipes to compare with no correction. {signatures.RECIPE_HELP} If unset, five to "
        "eight that suit the table.",
    ),
    "replicates": signatures.REPEATED_SAMPLES,
    "confounders": signatures.RECIPE_CONFOUNDERS,
}
SCORES = (RecipeScores, "A row of measures for each recipe, the uncorrected table first.")
EXAMPLE = {**examples.BY_DISEASE, "recipes": ["quantile-match"]}
CITATIONS = ["briscoe2022", "fachrul2022"]


@action(
    "visualizer",
    "Check whether batches can and should be corrected",
    inputs=INPUTS,
    parameters=PARAMETERS,
    cite=["briscoe2022"],
    example=examples.BY_DISEASE,
)
def check_design(
    output_dir: str,
    table: Table,
    metadata: Metadata,
    batch: str,
    phenotype: str = None,
    replicates: str = None,
    random_seed: int = 0,
    threads: int = 0,
) -> None:
    """Run this before any correction. It shows how far batch and phenotype can be told apart, how
    the batches differ in depth and features, and how much variance each explains, and advises
    whether to correct."""
    design = read_diagnostic_design(
        metadata, table, batch=batch, phenotype=phenotype, replicates=replicates
    )
    with using_threads(threads):
        yardstick = Yardstick(table, design, random_seed)
        check = design_check.check_design(table, design, yardstick.effects(yardstick.table, True))
    design_report(check).write(output_dir)


@action(
    "method",
    "Score correction recipes",
    inputs=INPUTS,
    parameters=PARAMETERS,
    outputs={"scores": SCORES},
    cite=CITATIONS,
    example=EXAMPLE,
)
def score_recipes(
    table: Table,
    metadata: Metadata,
    batch: str,
    phenotype: str = None,
    recipes: list = None,
    protect: list = None,
    replicates: str = None,
    confounders: list = None,
    random_seed: int = 0,
    threads: int = 0,
) -> pd.DataFrame:
    """One piece of compare, which is the action that most users want."""
    design = read_diagnostic_design(
        metadata,
        table,
        batch=batch,
        phenotype=phenotype,
        protect=protect,
        replicates=replicates,
        confounders=confounders,
    )
    names = with_baseline(recipes or scorecard.default_recipes(table, design))
    steps = [Recipe.named(name, random_seed=random_seed) for name in names]
    require_heeded(steps, design)
    with using_threads(threads):
        return verdict.judge(scorecard.score_recipes(table, design, steps, random_seed))


@action(
    "visualizer",
    "Show recipes' scores as a scorecard",
    inputs={"scores": (RecipeScores, "From score-recipes.")},
    cite=CITATIONS,
    example={"scores": examples.output_of("score_recipes", "scores", EXAMPLE)},
)
def scores_report(output_dir: str, scores: pd.DataFrame) -> None:
    """One piece of compare, which is the action that most users want."""
    if "recommended" not in scores:
        raise InputError("`scores` must come from compare or score-recipes.")
    scorecard_report(scores).write(output_dir)


@action(
    "pipeline",
    "Compare corrections and recommend one",
    inputs=INPUTS,
    parameters=PARAMETERS,
    outputs={"scores": SCORES, "visualization": (Visualization, "The scorecard and its advice.")},
    cite=CITATIONS,
    example=EXAMPLE,
)
def compare(
    ctx: Any,
    table: Any,
    metadata: Metadata,
    batch: str,
    phenotype: str = None,
    recipes: list = None,
    protect: list = None,
    replicates: str = None,
    confounders: list = None,
    random_seed: int = 0,
    threads: int = 0,
) -> tuple[Any, Any]:
    """Run several recipes, and measure for each how much batch it removes, how much biology it
    keeps, and whether it invents signal. Whatever got worse is flagged, and the recipe that removes
    most batch with no flag is recommended."""
    (scores,) = ctx.get_action("bgcorrect", "score_recipes")(
        table=table,
        metadata=metadata,
        batch=batch,
        phenotype=phenotype,
        recipes=recipes,
        protect=protect,
        replicates=replicates,
        confounders=confounders,
        random_seed=random_seed,
        threads=threads,
    )
    (visualization,) = ctx.get_action("bgcorrect", "scores_report")(scores)
    return scores, visualization
