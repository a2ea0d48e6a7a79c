"""Does a correction help prediction across studies?"""

from typing import Any

from qiime2 import Metadata
from qiime2.plugin import List, Visualization

from ...artifacts.biom_io import StoredTable
from ...core.evaluate import folds, lodo
from ...core.methods.recipe import UNCORRECTED, Recipe, require_heeded, with_baseline
from ...core.methods.training import MOST_TRAINING_SAMPLES
from ...core.runtime.errors import InputError, counted, name_some
from ...core.study.design import Design
from ...core.study.table import Table
from ...reports.findings import sentence
from .. import examples, signatures
from ..inputs import opened, passed_on
from ..registration import action
from .held_out import (
    INPUTS,
    PREDICTIONS,
    PROTOCOL,
    QUICK,
    RECIPES,
    SCORES,
    for_recipes,
    prediction_need,
    read_labelled,
)

DEFAULT_RECIPES = ("auto", "quantile-match", "clr+combat", "clr+pca-correct")


@action(
    "pipeline",
    "Test whether corrections help to predict a held-out study",
    inputs=INPUTS,
    parameters={
        **PROTOCOL,
        "recipes": (
            List[RECIPES],
            f"The recipes to test beside {UNCORRECTED}. {signatures.RECIPE_HELP} If unset: "
            f"{', '.join(DEFAULT_RECIPES)}.",
        ),
        "repeats": (signatures.POSITIVE_INT, "How many times to repeat cross-validation."),
    },
    outputs={
        "scores": SCORES,
        "predictions": PREDICTIONS,
        "visualization": (Visualization, "The scores, curves and verdict."),
    },
    cite=["briscoe2022"],
    example={**examples.BY_DISEASE, "recipes": ["clr+combat"], "subject": "subject"},
)
def lodo_evaluate(
    ctx: Any,
    table: Any,
    metadata: Metadata,
    batch: str,
    phenotype: str,
    recipes: list = None,
    other_tables: Any = None,
    subject: str = None,
    confounders: list = None,
    model: str = lodo.AUTOMATIC,
    search: str = QUICK,
    scheme: str = folds.LODO,
    repeats: int = 10,
    pooled: bool = False,
    restore: bool = False,
    min_prevalence: float = 0.0,
    max_training_samples: int = MOST_TRAINING_SAMPLES,
    random_seed: int = 0,
    threads: int = 0,
    replicates: str = None,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> tuple[Any, Any, Any]:
    """Leave one dataset out: fit each recipe and a model on the other batches, then correct and
    predict the held-out batch without its labels. The report says whether any recipe beats no
    correction by more than noise."""
    shared = passed_on(locals(), "other_tables", *PROTOCOL)
    names = with_baseline(recipes or DEFAULT_RECIPES)
    stored, *others = (each.view(StoredTable) for each in (table, *(other_tables or [])))
    study = read_labelled(stored, shared)
    protocol = lodo.Protocol(model, restore=restore, max_training_samples=max_training_samples)
    need = prediction_need(names, protocol, stored, others)
    with opened(stored, "lodo-evaluate", need, threads, study, others) as split:
        design = for_recipes(split.design)
        parts = _plan(split.table, design, names, scheme, repeats, pooled, random_seed)
    del split  # Each piece reads the table for itself.
    predict, collect, report = (
        ctx.get_action("bgcorrect", name)
        for name in ("_predict_held_out", "_score_predictions", "_prediction_report")
    )
    pieces = [predict(recipe=name, part=part, **shared) for name in names for part in parts]
    scores, predictions, settings = collect([p[0] for p in pieces], [p[1] for p in pieces])
    (visualization,) = report(predictions, settings)
    return scores, predictions, visualization


def _plan(
    table: Table,
    design: Design,
    names: list[str],
    scheme: str,
    repeats: int,
    pooled: bool,
    random_seed: int,
) -> list[str]:
    """The pieces of work. Whatever would fail in all of them is refused here, before any starts."""
    parts = folds.part_names(design, scheme, repeats)
    planned = [fold for part in parts for fold in folds.folds_of(part, design, scheme, random_seed)]
    if all(fold.left_out for fold in planned):
        raise InputError(
            f"None of the {counted(len(planned), 'fold')} can be scored: "
            f"{name_some(f'{fold.name}: {sentence(fold.left_out)}' for fold in planned)}. "
            "`check-design` shows the phenotype in each batch."
        )
    paired = design.need("batch").duplicated(keep=False).to_numpy()
    if not paired.all():  # A lone sample is neither trained on nor scored as a batch.
        table, design = table.take(paired), design.take(paired)
    recipes = [Recipe.named(name) for name in names]
    require_heeded(recipes, design)
    for recipe in recipes:
        if not pooled:
            lodo.require_unpooled(recipe)
        recipe.check(table, design)
        alone = scheme == folds.LODO and not pooled and design.need("batch").nunique() == 2
        if alone and "batch" in recipe.needs:
            raise InputError(
                f"With one of two batches held out, {recipe.name} has a single batch to learn "
                "from. Set `pooled`, which corrects both before the split and still uses no labels."
            )
    return parts
