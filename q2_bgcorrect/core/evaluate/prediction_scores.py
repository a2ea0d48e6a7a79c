"""Scores of held-out predictions, and whether recipes differ by more than noise."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr

from ..methods.recipe import UNCORRECTED
from ..numerics.learners import skill
from .folds import N_FOLDS
from .lodo import SCORE_PREFIX
from .rank_tests import signed_rank_p

ROC_GRID = np.linspace(0, 1, 101)
SIGNIFICANT_CHANGE = 0.05
NOTABLE_FALL = 0.05  # It counts even if there are too few folds to test it.


def class_names(predictions: pd.DataFrame) -> list[str]:
    """Empty for a numeric phenotype."""
    return [c.removeprefix(SCORE_PREFIX) for c in predictions if c.startswith(SCORE_PREFIX)]


def targets_and_scores(predictions: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    if not (classes := class_names(predictions)):
        return predictions[["true"]].to_numpy(float), predictions[["predicted"]].to_numpy(float)
    targets = predictions[["true"]].to_numpy(object) == np.array(classes, object)
    return 1.0 * targets, predictions[[SCORE_PREFIX + name for name in classes]].to_numpy(float)


def score_predictions(predictions: pd.DataFrame) -> pd.DataFrame:
    metric = "auc" if class_names(predictions) else "pearson"
    rows = [
        (recipe, held_out, metric, skill(*targets_and_scores(part), pd.factorize(part["batch"])[0]))
        for (recipe, held_out), part in predictions.groupby(["recipe", "held_out"], sort=False)
    ]
    return pd.DataFrame(rows, columns=["recipe", "held_out", "metric", "value"])


def by_recipe(scores: pd.DataFrame) -> pd.DataFrame:
    """Folds x recipes, each in the order of its first appearance."""
    wide = scores.pivot(index="held_out", columns="recipe", values="value")
    return wide.loc[scores["held_out"].unique(), scores["recipe"].unique()]


def _resampled_t_p(changes: np.ndarray) -> float:
    """Nadeau and Bengio's test, which allows for the overlap of cross-validation's folds."""
    if len(changes) < 2 or not changes.std():
        return 1.0
    error = np.sqrt(changes.var(ddof=1) * (1 / len(changes) + 1 / (N_FOLDS - 1)))
    return float(2 * stdtr(len(changes) - 1, -abs(changes.mean()) / error))


def against_baseline(wide: pd.DataFrame, overlapping: bool) -> pd.DataFrame:
    """Each recipe's mean, and its change from no correction in the folds that both have."""
    changes = {
        name: (wide[name] - wide[UNCORRECTED]).dropna().to_numpy()
        for name in wide.columns.drop(UNCORRECTED)
    }
    tests = pd.DataFrame(
        [(c.mean(), (c > 0).sum(), signed_rank_p(c), _resampled_t_p(c)) for c in changes.values()],
        list(changes),
        ["change", "folds_improved", "wilcoxon_p", "resampled_t_p"],
        float,
    )
    ordered = tests["resampled_t_p" if overlapping else "wilcoxon_p"].sort_values()
    tests["holm_p"] = (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1)
    summary = pd.DataFrame({"mean": wide.mean(), "folds": wide.count()})
    return summary.join(tests if overlapping else tests.drop(columns="resampled_t_p"))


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


@dataclass(frozen=True, eq=False)
class PredictionSummary:
    classes: list[str]
    scores: pd.DataFrame  # A row for each recipe and fold.
    by_fold: pd.DataFrame  # Folds x recipes.
    means: pd.DataFrame  # See `against_baseline`.
    better: pd.Index  # Recipes.
    worse: pd.Index
    too_few_folds: bool  # For any difference to be significant.
    roc_by_fold: pd.DataFrame | None  # (Fold, recipe) x false positive rates.
    mean_roc: pd.DataFrame | None


def summarise_predictions(predictions: pd.DataFrame, overlapping: bool) -> PredictionSummary:
    classes, scores = class_names(predictions), score_predictions(predictions)
    means = against_baseline(by_fold := by_recipe(scores), overlapping)
    others = means.drop(UNCORRECTED)
    clear = others["holm_p"] < SIGNIFICANT_CHANGE
    least_p = len(others) * 2.0 ** (1 - means.loc[UNCORRECTED, "folds"])
    curves = None
    if classes:
        groups = predictions.groupby(["held_out", "recipe"], sort=False)
        curves = pd.DataFrame({key: _roc(part) for key, part in groups}, ROC_GRID).T
    return PredictionSummary(
        classes,
        scores,
        by_fold,
        means,
        others.index[clear & (others["change"] > 0)],
        others.index[others["change"] < np.where(clear, 0, -NOTABLE_FALL)],
        not overlapping and least_p >= SIGNIFICANT_CHANGE,
        curves,
        None if curves is None else curves.groupby(level=1).mean(),
    )
