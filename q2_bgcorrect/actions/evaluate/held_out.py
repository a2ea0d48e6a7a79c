"""The pieces of lodo-evaluate, which QIIME 2 can spread over workers."""

from dataclasses import replace
from typing import Any

import pandas as pd
from qiime2 import Metadata
from qiime2.plugin import Bool, Choices, Int, List, Range, Str

from ...artifacts.biom_io import StoredTable
from ...artifacts.frames import FoldSettings, HeldOutPredictions, HeldOutScores
from ...artifacts.tables import read_samples_of
from ...core.evaluate import folds, lodo
from ...core.evaluate.leak import check_leak
from ...core.evaluate.prediction_scores import score_predictions as score
from ...core.evaluate.prediction_summary import summarise_predictions
from ...core.methods.recipe import UNCORRECTED, Recipe
from ...core.methods.training import MOST_TRAINING_SAMPLES
from ...core.numerics import learners
from ...core.runtime.errors import InputError
from ...core.study.columns import is_labels
from ...core.study.design import Design
from ...core.study.design_checks import require_classes, require_several_batches
from ...core.study.roles import Demands
from ...core.study.size import Need
from ...core.study.study import Study
from ...reports.findings import sentence, sentences
from ...reports.predictions import predictions_report
from ...reports.study import headline_warnings
from .. import examples, signatures
from ..inputs import opened, read_study
from ..registration import action

QUICK, PAPER = "quick", "paper"
RECIPES = signatures.recipe_choices(lambda recipe: recipe.can_be_blind)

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
    "replicates": (Str, f"{signatures.REPEATED_SAMPLES[1]} If unset, subject serves."),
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
SETTINGS = (FoldSettings, "What each fold chose, or why it was left out.")
SCORES = (HeldOutScores, "The AUC or Pearson's r of each recipe in each fold.")
ONE_PART = {**examples.BY_DISEASE, "recipe": UNCORRECTED, "part": "study-1"}
PARTS = {
    "predictions": [examples.output_of("_predict_held_out", "predictions", ONE_PART)],
    "settings": [examples.output_of("_predict_held_out", "settings", ONE_PART)],
}


def read_labelled(table: StoredTable, arguments: dict[str, Any]) -> Study:
    """The study of the samples that have a phenotype."""
    study = read_study(table, arguments, Demands(only_labelled=True))
    design, phenotype = study.design, study.design.need("phenotype")
    if design.need("batch").nunique() == 1 and study.n_unlabelled:
        raise InputError(
            f"Only one batch has values of '{phenotype.name}', so none can be held out."
        )
    require_several_batches(design.need("batch"))
    if is_labels(phenotype):
        require_classes(phenotype)
    return replace(study, remarks=study.remarks + check_leak(design))


def for_recipes(design: Design) -> Design:
    """With no replicates, RUV recipes learn from each subject's samples."""
    if design.replicates is not None:
        return design
    return replace(design, replicates=design.subject)


@action(
    "method",
    "Predict one held-out batch after one recipe",
    inputs=INPUTS,
    parameters={
        **PROTOCOL,
        "recipe": (RECIPES, signatures.RECIPE_HELP),
        "part": (Str, "The batch to hold out or, for cross-validation, the repeat's number."),
    },
    outputs={"predictions": PREDICTIONS, "settings": SETTINGS},
    cite=["briscoe2022"],
    example=ONE_PART,
)
def _predict_held_out(
    table: StoredTable,
    metadata: Metadata,
    batch: str,
    phenotype: str,
    recipe: str,
    part: str,
    other_tables: StoredTable = None,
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
    replicates: str = None,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Used by lodo-evaluate. It is not meant to be run on its own."""
    if not pooled:
        lodo.require_unpooled(Recipe.named(recipe))
    study = read_labelled(table, locals())
    others: Any = other_tables or []
    protocol = lodo.Protocol(
        model, search == PAPER, pooled, restore, min_prevalence, max_training_samples, random_seed
    )
    need = prediction_need([recipe], protocol, table, others)
    with opened(table, "lodo-evaluate", need, threads, study, others) as split:
        study, design = split.study, for_recipes(split.design)
        tables = [
            split.table,
            *(read_samples_of(other, study.sample_ids, "another table") for other in others),
        ]
        results = {
            fold: lodo.predict_fold(recipe, tables, design, fold, protocol)
            for fold in folds.folds_of(part, design, scheme, random_seed)
        }
    rows = [
        {"recipe": recipe, "held_out": fold.name, "note": sentence(fold.note)}
        | result.choices
        | {"left_out": sentence(result.left_out)}
        for fold, result in results.items()
    ]
    settings = pd.DataFrame(rows).assign(
        phenotype=design.need("phenotype").name,
        scheme=scheme,
        pooled="yes" if pooled else "no",
        unlabelled_samples=study.n_unlabelled,
        reading="\n".join(sentences(study.findings())),
        warnings=headline_warnings(study.findings()).strip(),
    )
    return _stacked([result.predictions for result in results.values()]), settings


def prediction_need(
    names: list[str], protocol: lodo.Protocol, table: StoredTable, others: Any
) -> Need:
    """The candidates of all the tables are held together."""
    tables = sum(each.size.held for each in (table, *others)) / max(table.size.held, 1)
    return lambda size: tables * max(
        lodo.prediction_memory(size, Recipe.named(name), protocol) for name in names
    )


def _stacked(frames: Any) -> pd.DataFrame:
    return pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)


@action(
    "method",
    "Collect and score held-out predictions",
    inputs={
        "predictions": (List[HeldOutPredictions], "Those of each fold."),
        "settings": (List[FoldSettings], "Those of each fold."),
    },
    outputs={"scores": SCORES, "all_predictions": PREDICTIONS, "all_settings": SETTINGS},
    cite=["briscoe2022"],
    example=PARTS,
)
def _score_predictions(
    predictions: pd.DataFrame, settings: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Used by lodo-evaluate. It is not meant to be run on its own."""
    predictions, settings = _stacked(predictions), _stacked(settings)
    if predictions.empty:
        raise InputError(f"No fold could be scored. {settings['left_out'].iloc[0]}")
    return score(predictions), predictions, settings


@action(
    "visualizer",
    "Report on held-out predictions",
    inputs={"predictions": PREDICTIONS, "settings": SETTINGS},
    cite=["briscoe2022"],
    example={name: parts[0] for name, parts in PARTS.items()},
)
def _prediction_report(output_dir: str, predictions: pd.DataFrame, settings: pd.DataFrame) -> None:
    """Used by lodo-evaluate. It is not meant to be run on its own."""
    if UNCORRECTED not in set(predictions["recipe"]):
        raise InputError(f"The predictions must include the baseline recipe, '{UNCORRECTED}'.")
    found = summarise_predictions(predictions, overlapping=settings["scheme"][0] != folds.LODO)
    predictions_report(found, predictions, settings).write(output_dir)
