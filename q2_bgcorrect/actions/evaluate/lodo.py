"""Does a correction help prediction across studies? A pipeline, and the actions that it spreads."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from qiime2 import Metadata
from qiime2.plugin import Bool, Choices, Int, List, Range, Str, Visualization

from ...artifacts.frames import HeldOutPredictions, RecipeScores
from ...core.evaluate import folds, lodo
from ...core.evaluate.prediction_scores import score_predictions as score
from ...core.methods.recipe import UNCORRECTED, Recipe, require_heeded, with_baseline
from ...core.methods.training import MOST_TRAINING_SAMPLES
from ...core.numerics import learners
from ...core.runtime.errors import InputError, counted, name_some
from ...core.runtime.parallel import using_threads
from ...core.study.columns import as_labels, diagnostic_column, find_column, is_labels
from ...core.study.design import Design
from ...core.study.design_checks import require_classes
from ...core.study.table import Table
from ...reports.predictions import predictions_report
from .. import examples, signatures
from ..inputs import read_diagnostic_design, read_samples
from ..registration import action

DEFAULT_RECIPES = ("quantile-match", "clr+combat", "clr+pca-correct")
QUICK, PAPER = "quick", "paper"

INPUTS = {
    "table": signatures.ABUNDANCES_INPUT,
    "other_tables": (
        List[signatures.ABUNDANCES],
        "Other tables of the same samples, such as k-mers of other lengths. Each fold uses the "
        "one that predicts best on a validation split of its training samples.",
    ),
}
PROTOCOL = {
    "phenotype": (
        Str,
        "The metadata column to predict, categorical or numeric. Samples with no value are left "
        "out.",
    ),
    "confounders": signatures.RECIPE_CONFOUNDERS,
    "model": (
        Str % Choices([lodo.AUTOMATIC, *learners.MODELS]),
        "auto is a random forest for classes, and ridge regression for a number. The penalty of "
        "ridge and lasso is chosen on a validation split.",
    ),
    "search": (
        Str % Choices([QUICK, PAPER]),
        "For trees: quick grows 200 with leaves of 5, and paper picks the best of 27 settings on a "
        "validation split.",
    ),
    "scheme": (
        Str % Choices([folds.LODO, folds.CROSS_VALIDATION]),
        "lodo holds out one batch at a time. cross-validation holds out a fifth of every batch, "
        "which says less about new studies.",
    ),
    "pooled": (
        Bool,
        "Correct all samples together before splitting them, as the paper did. No held-out label "
        "is used, but held-out features are.",
    ),
    "restore": (
        Bool,
        "Predict from the corrected proportions, as correct gives them, and not from the recipe's "
        "own scale.",
    ),
    "min_prevalence": (
        signatures.SHARE,
        "The share of training samples in which a feature must be present to enter the model.",
    ),
    "max_training_samples": (
        Int % Range(10, None),
        "The model learns from a seeded subsample of at most this size. Recipes use all.",
    ),
}
PREDICTIONS = (HeldOutPredictions, "Each held-out sample's true and predicted phenotype.")
SETTINGS = (signatures.SUMMARY, "What each fold chose, or why it was left out.")
SCORES = (RecipeScores, "The AUC or Pearson's r of each recipe in each fold.")
ONE_PART = {**examples.BY_DISEASE, "recipe": UNCORRECTED, "part": "study-1"}
PARTS = {
    "predictions": [examples.output_of("predict_held_out", "predictions", ONE_PART)],
    "settings": [examples.output_of("predict_held_out", "settings", ONE_PART)],
}


def _labelled(
    metadata: Metadata, table: Table, subject: str | None, **columns: Any
) -> tuple[Table, Design, int]:
    """The samples that have a phenotype, their design, and how many have none."""
    samples = read_samples(metadata, table.sample_ids)
    known = diagnostic_column(samples, columns["phenotype"]).notna().to_numpy()
    table = table if known.all() else table.take(known)
    if not known.all() and find_column(samples[known], columns["batch"]).nunique() == 1:
        raise InputError(
            f"Only one batch has values of '{columns['phenotype']}', so none can be held out."
        )
    design = read_diagnostic_design(metadata, table, **columns)
    lodo.require_phenotype_hidden(design)
    if is_labels(design.need("phenotype")):
        require_classes(design.need("phenotype"))
    if subject is not None:
        named = diagnostic_column(samples[known], subject, as_labels)
        # A sample with no subject is its own. The tab keeps those names apart from real ones.
        own = "\t" + pd.Series(np.arange(len(named)), named.index.sort_values()).astype(str)
        design = replace(design, replicates=as_labels(named.astype(object).fillna(own)))
    return table, design, int((~known).sum())


@action(
    "method",
    "Predict one held-out batch after one recipe",
    inputs=INPUTS,
    parameters={
        **PROTOCOL,
        "recipe": (signatures.recipe_choices(), signatures.RECIPE_HELP),
        "part": (Str, "The batch to hold out or, for cross-validation, the repeat's number."),
    },
    outputs={"predictions": PREDICTIONS, "settings": SETTINGS},
    cite=["briscoe2022"],
    example=ONE_PART,
)
def predict_held_out(
    table: Table,
    metadata: Metadata,
    batch: str,
    phenotype: str,
    recipe: str,
    part: str,
    other_tables: Table = None,
    subject: str = None,
    confounders: list = None,
    model: str = lodo.AUTOMATIC,
    search: str = QUICK,
    scheme: str = folds.LODO,
    pooled: bool = False,
    restore: bool = False,
    min_prevalence: float = 0.0,
    max_training_samples: int = MOST_TRAINING_SAMPLES,
    random_seed: int = 0,
    threads: int = 0,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One piece of lodo-evaluate, which is the action that most users want."""
    lodo.require_blind(Recipe.named(recipe), pooled)
    table, design, n_unlabelled = _labelled(
        metadata, table, subject, batch=batch, phenotype=phenotype, confounders=confounders
    )
    others: Any = other_tables or []
    tables = [table, *(other.select(table.sample_ids, "another table") for other in others)]
    protocol = lodo.Protocol(
        model, search == PAPER, pooled, restore, min_prevalence, max_training_samples, random_seed
    )
    with using_threads(threads):
        results = [
            lodo.predict_fold(recipe, tables, design, fold, protocol)
            for fold in folds.folds_of(part, design, scheme, random_seed)
        ]
    settings = pd.DataFrame([chosen for _, chosen in results]).assign(
        phenotype=design.need("phenotype").name,
        scheme=scheme,
        pooled="yes" if pooled else "no",
        unlabelled_samples=n_unlabelled,
    )
    return _stacked([frame for frame, _ in results]), settings


def _stacked(frames: Any) -> pd.DataFrame:
    return pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)


@action(
    "method",
    "Collect and score held-out predictions",
    inputs={
        "predictions": (List[HeldOutPredictions], "From predict-held-out."),
        "settings": (List[signatures.SUMMARY], "From predict-held-out."),
    },
    outputs={"scores": SCORES, "all_predictions": PREDICTIONS, "all_settings": SETTINGS},
    cite=["briscoe2022"],
    example=PARTS,
)
def score_predictions(
    predictions: pd.DataFrame, settings: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """One piece of lodo-evaluate, which is the action that most users want."""
    predictions, settings = _stacked(predictions), _stacked(settings)
    _require_settings(settings)
    if predictions.empty:
        raise InputError(f"No fold could be scored. {settings['left_out'].iloc[0]}")
    return score(predictions), predictions, settings


def _require_settings(settings: pd.DataFrame) -> None:
    if "left_out" not in settings:
        raise InputError("`settings` must come from predict-held-out or score-predictions.")


@action(
    "visualizer",
    "Report on held-out predictions",
    inputs={"predictions": PREDICTIONS, "settings": SETTINGS},
    cite=["briscoe2022"],
    example={name: parts[0] for name, parts in PARTS.items()},
)
def prediction_report(output_dir: str, predictions: pd.DataFrame, settings: pd.DataFrame) -> None:
    """One piece of lodo-evaluate, which is the action that most users want."""
    _require_settings(settings)
    if UNCORRECTED not in set(predictions["recipe"]):
        raise InputError(f"The predictions must include the baseline recipe, '{UNCORRECTED}'.")
    predictions_report(predictions, settings).write(output_dir)


@action(
    "pipeline",
    "Test whether corrections help to predict a held-out study",
    inputs=INPUTS,
    parameters={
        **PROTOCOL,
        "recipes": (
            List[signatures.recipe_choices()],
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
) -> tuple[Any, Any, Any]:
    """Leave one dataset out: fit each recipe and a model on the other batches, then correct and
    predict the held-out batch without its labels. The report says whether any recipe beats no
    correction by more than noise."""
    names = with_baseline(recipes or DEFAULT_RECIPES)
    columns = {"batch": batch, "phenotype": phenotype, "confounders": confounders}
    parts = _plan(table.view(Table), metadata, names, subject, columns, scheme, repeats, pooled)
    predict, collect, report = (
        ctx.get_action("bgcorrect", name)
        for name in ("predict_held_out", "score_predictions", "prediction_report")
    )
    pieces = [
        predict(
            table=table,
            metadata=metadata,
            recipe=name,
            part=part,
            other_tables=other_tables,
            subject=subject,
            model=model,
            search=search,
            scheme=scheme,
            pooled=pooled,
            restore=restore,
            min_prevalence=min_prevalence,
            max_training_samples=max_training_samples,
            random_seed=random_seed,
            threads=threads,
            **columns,
        )
        for name in names
        for part in parts
    ]
    scores, predictions, settings = collect([p[0] for p in pieces], [p[1] for p in pieces])
    (visualization,) = report(predictions, settings)
    return scores, predictions, visualization


def _plan(
    table: Table,
    metadata: Metadata,
    names: list[str],
    subject: str | None,
    columns: dict[str, Any],
    scheme: str,
    repeats: int,
    pooled: bool,
) -> list[str]:
    """The pieces of work. Whatever would fail in all of them is refused here, before any starts."""
    table, design, _ = _labelled(metadata, table, subject, **columns)
    parts = folds.part_names(design, scheme, repeats)
    planned = [fold for part in parts for fold in folds.folds_of(part, design, scheme, 0)]
    if all(fold.left_out for fold in planned):
        raise InputError(
            f"None of the {counted(len(planned), 'fold')} can be scored: "
            f"{name_some(f'{fold.name}: {fold.left_out}' for fold in planned)}. "
            "`check-design` shows the phenotype in each batch."
        )
    paired = design.need("batch").duplicated(keep=False).to_numpy()
    if not paired.all():  # A lone sample is neither trained on nor scored as a batch.
        table, design = table.take(paired), design.take(paired)
    recipes = [Recipe.named(name) for name in names]
    require_heeded(recipes, design)
    for recipe in recipes:
        lodo.require_blind(recipe, pooled)
        recipe.check(table, design)
        alone = scheme == folds.LODO and not pooled and design.need("batch").nunique() == 2
        if alone and "batch" in recipe.needs:
            raise InputError(
                f"With one of two batches held out, {recipe.name} has a single batch to learn "
                "from. Set `pooled`, which corrects both before the split and still uses no labels."
            )
    return parts
