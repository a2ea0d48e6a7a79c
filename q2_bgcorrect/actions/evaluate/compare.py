"""What to correct with."""

from functools import partial
from typing import Any

import pandas as pd
from qiime2 import Metadata
from qiime2.plugin import List, Visualization

from ...artifacts.biom_io import StoredTable
from ...artifacts.frames import RecipeScores
from ...core.evaluate import scorecard
from ...core.evaluate.leak import check_leak
from ...core.evaluate.verdict import Comparison, judge
from ...core.methods.recipe import Recipe, require_heeded, with_baseline
from ...core.study.roles import FOR_RECIPES
from ...reports.scorecard import scorecard_report, scores_frame
from .. import examples, signatures
from ..inputs import opened, passed_on, read_batches
from ..registration import action

INPUTS = {"table": signatures.ABUNDANCES_INPUT}
PARAMETERS = {
    "recipes": (
        List[signatures.recipe_choices(lambda recipe: recipe.can_be_scored)],
        f"The recipes to compare with no correction. {signatures.RECIPE_HELP} If unset, six to "
        "ten that suit the table.",
    ),
    "replicates": signatures.REPEATED_SAMPLES,
    "confounders": signatures.RECIPE_CONFOUNDERS,
}
SCORES = (RecipeScores, "A row of measures for each recipe, the uncorrected table first.")
EXAMPLE = {**examples.BY_DISEASE, "recipes": ["auto"]}
CITATIONS = ["briscoe2022", "fachrul2022"]


@action(
    "method",
    "Score correction recipes",
    inputs=INPUTS,
    parameters=PARAMETERS,
    outputs={"scores": SCORES},
    cite=CITATIONS,
    example=EXAMPLE,
)
def _score_recipes(
    table: StoredTable,
    metadata: Metadata,
    batch: str,
    phenotype: str = None,
    recipes: list = None,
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
) -> pd.DataFrame:
    """Used by compare. It is not meant to be run on its own."""
    study = read_batches(table, locals(), FOR_RECIPES)
    names = with_baseline(recipes or scorecard.default_recipes(table.size.scale, study.design))
    steps = [Recipe.named(name, random_seed=random_seed) for name in names]
    hints = check_leak(study.design)
    require_heeded(steps, study.design)
    need = partial(scorecard.scoring_memory, recipes=steps)
    with opened(table, "compare", need, threads, study) as split:
        scores, check = scorecard.score_recipes(split, steps, random_seed)
    return scores_frame(judge(scores, hints + check.findings))


@action(
    "visualizer",
    "Show recipes' scores as a scorecard",
    inputs={"scores": (RecipeScores, "From compare.")},
    cite=CITATIONS,
    example={"scores": examples.output_of("_score_recipes", "scores", EXAMPLE)},
)
def _scores_report(output_dir: str, scores: Comparison) -> None:
    """Used by compare. It is not meant to be run on its own."""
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
    subject: str = None,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> tuple[Any, Any]:
    """Run several recipes, and measure for each what it does to single samples, how much batch it
    removes, how much biology it keeps, and whether it invents signal. Whatever got worse is
    flagged. Of the recipes with no flag, the one that ends closest to the truth is recommended."""
    (scores,) = ctx.get_action("bgcorrect", "_score_recipes")(**passed_on(locals(), "recipes"))
    (visualization,) = ctx.get_action("bgcorrect", "_scores_report")(scores)
    return scores, visualization
