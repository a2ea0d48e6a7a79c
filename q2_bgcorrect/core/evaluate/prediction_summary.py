"""Everything that the report on held-out predictions shows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..methods.recipe import UNCORRECTED
from .held_out_means import HeldOutFolds, Z, against_baseline
from .permutation import SIGNIFICANT
from .prediction_scores import class_names, targets_and_scores

ROC_GRID = np.linspace(0, 1, 101)


def _roc(part: pd.DataFrame) -> np.ndarray:
    """Sensitivity at each false positive rate: of the first of two classes, or the mean of more.

    It is the mean over the batches, weighted by their pairs of samples, as the AUC is.
    """
    from sklearn.metrics import roc_curve

    curves, pairs = [], []
    for _, samples in part.groupby("batch"):
        targets, scores = targets_and_scores(samples)
        shown = 1 if targets.shape[1] == 2 else None
        for truth, score in zip(targets.T[:shown], scores.T[:shown], strict=True):
            if weight := truth.sum() * (1 - truth).sum():
                curves.append(np.interp(ROC_GRID, *roc_curve(truth, score)[:2]))
                pairs.append(weight if shown else len(truth))
    return np.average(curves, axis=0, weights=pairs)


def _mean_curves(curves: pd.DataFrame, weights: pd.Series) -> pd.DataFrame:
    own = pd.Series(weights[curves.index.get_level_values(0)].to_numpy(), curves.index)
    return curves.mul(own, axis=0).groupby(level=1).sum().div(own.groupby(level=1).sum(), axis=0)


@dataclass(frozen=True, eq=False)
class PredictionSummary:
    classes: list[str]
    scores: pd.DataFrame  # A row for each recipe and fold.
    by_fold: pd.DataFrame  # Folds x recipes.
    folds: pd.DataFrame  # Each one's samples, weight, and interval with no correction.
    means: pd.DataFrame  # See `against_baseline`.
    better: pd.Index  # Recipes.
    worse: pd.Index
    roc_by_fold: pd.DataFrame | None  # (Fold, recipe) x false positive rates.
    mean_roc: pd.DataFrame | None


def summarise_predictions(predictions: pd.DataFrame, overlapping: bool) -> PredictionSummary:
    classes = class_names(predictions)
    means = against_baseline(folds := HeldOutFolds.of(predictions), overlapping)
    baseline, margins = folds.scores[UNCORRECTED], Z * folds.errors(UNCORRECTED)
    about_folds = {
        "samples": folds.sizes,
        "weight": folds.weights / folds.weights.sum(),
        "low": (baseline - margins).clip(lower=folds.lowest),
        "high": (baseline + margins).clip(upper=1),
    }
    others = means.drop(UNCORRECTED)
    clear = others["holm_p"] < SIGNIFICANT
    curves = None
    if classes:
        groups = predictions.groupby(["held_out", "recipe"], sort=False)
        curves = pd.DataFrame({key: _roc(part) for key, part in groups}, ROC_GRID).T
    return PredictionSummary(
        classes,
        folds.rows,
        folds.scores,
        pd.DataFrame(about_folds, folds.scores.index),
        means,
        others.index[clear & (others["change"] > 0)],
        others.index[clear & (others["change"] < 0)],
        curves,
        None if curves is None else _mean_curves(curves, folds.weights),
    )
