"""The mean score over held-out folds, with intervals, and each recipe's change from none."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr, stdtrit

from ..methods.recipe import UNCORRECTED
from .folds import N_FOLDS
from .prediction_scores import class_names, score_predictions, targets_and_scores
from .rank_tests import signed_rank_p

Z = 1.96  # For 95% intervals.
CHANGE = ("change", "change_low", "change_high", "p")


def _influences(part: pd.DataFrame) -> np.ndarray:
    """Each sample's part in the error of a fold's score: DeLong's for an AUC."""
    targets, scores = targets_and_scores(part)
    if targets.shape[1] == 1:
        both = np.hstack([targets, scores])
        truth, guess = ((both - both.mean(axis=0)) / np.maximum(both.std(axis=0), 1e-300)).T
        return (truth * guess - (truth * guess).mean() * (truth**2 + guess**2) / 2) / len(part)
    by_class = []
    for truth, score in zip(targets.T > 0, scores.T.round(12), strict=True):
        if pairs := truth.sum() * (~truth).sum():
            ranks = pd.Series(score)
            others_below = ranks.rank() - ranks.groupby(truth).rank()
            deviations = others_below - others_below.groupby(truth).transform("mean")
            by_class.append(np.where(truth, deviations, -deviations) / pairs)
    return np.mean(by_class, axis=0)


def _information(part: pd.DataFrame, units: pd.Series) -> float:
    """In proportion to the precision of a fold's score, counting each subject once."""
    if not class_names(part):
        return max(units.nunique() - 3, 1)
    sizes = units.groupby(part["true"]).nunique()
    return float((sizes * (sizes.sum() - sizes)).mean() / sizes.sum())


@dataclass(frozen=True, eq=False)
class HeldOutFolds:
    rows: pd.DataFrame  # One for each recipe and fold.
    scores: pd.DataFrame  # Folds x recipes, each in the order of its first appearance.
    sizes: pd.Series  # Samples in each fold.
    weights: pd.Series
    influences: pd.DataFrame  # (Fold, subject) x recipes.
    lowest: float  # The lowest score that there can be.

    @classmethod
    def of(cls, predictions: pd.DataFrame) -> "HeldOutFolds":
        scores = score_predictions(predictions)
        wide = scores.pivot(index="held_out", columns="recipe", values="value")
        wide = wide.loc[scores["held_out"].unique(), scores["recipe"].unique()]
        sizes, weights, influences = {}, {}, {}
        for (recipe, fold), part in predictions.groupby(["recipe", "held_out"], sort=False):
            units = part.get("subject", part["sample-id"])
            sizes[fold], weights[fold] = len(part), _information(part, units)
            influences[recipe, fold] = pd.Series(_influences(part), part.index).groupby(units).sum()
        by_unit = pd.concat(influences).unstack(0)
        lowest = 0 if class_names(predictions) else -1
        return cls(scores, wide, pd.Series(sizes), pd.Series(weights), by_unit, lowest)

    def errors(self, recipe: str) -> pd.Series:
        """The standard error of each fold's score."""
        return np.sqrt(np.square(self.influences[recipe]).groupby(level=0).sum())[self.sizes.index]


def _mean(
    values: pd.Series, influences: pd.Series, weights: pd.Series, overlapping: bool
) -> tuple[float, float, float, float]:
    """A weighted mean of the folds, its 95% interval, and the p-value of its being zero.

    The interval is the wider of two: one from how much the folds differ, and one from the noise of
    their samples. Where folds overlap, the first is widened as Nadeau and Bengio (2003) showed.
    """
    values = values.dropna()
    if not (count := len(values)):
        return (np.nan,) * 4
    shares = weights[values.index] / weights[values.index].sum()
    mean, widths, p_values = shares @ values, [], []
    if count > 1:
        overlap = count / (N_FOLDS - 1) if overlapping else 0
        error = np.sqrt((shares**2 / (1 - shares)) @ np.square(values - mean) * (1 + overlap))
        degrees = max(1 / (shares @ shares) - 1, 1)  # Few, if one fold has most of the weight.
        widths.append(stdtrit(degrees, 0.975) * error)
        p_values.append(2 * stdtr(degrees, -abs(mean) / max(error, 1e-12)))
    if not overlapping:
        error = np.linalg.norm(influences.mul(shares, level=0).dropna().groupby(level=1).sum())
        widths.append(Z * float(error))
        p_values.append(2 * ndtr(-abs(mean) / max(error, 1e-12)))
    width = max(widths, default=np.inf)
    return mean, mean - width, mean + width, max(p_values, default=1.0)


def against_baseline(folds: HeldOutFolds, overlapping: bool) -> pd.DataFrame:
    """Each recipe's mean, and its change from no correction in the folds that both have."""
    rows, wide, influences = {}, folds.scores, folds.influences
    for name, values in wide.items():
        mean, low, high, _ = _mean(values, influences[name], folds.weights, overlapping)
        rows[name] = {"mean": mean, "low": max(low, folds.lowest), "high": min(high, 1)}
        rows[name] |= {"unweighted_mean": values.mean(), "folds": values.count()}
        if name != UNCORRECTED:
            changes = (values - wide[UNCORRECTED]).dropna()
            paired = influences[name] - influences[UNCORRECTED]
            found = _mean(changes, paired, folds.weights, overlapping)
            rows[name] |= dict(zip(CHANGE, found, strict=True))
            rows[name] |= {
                "folds_improved": (changes > 0).sum(),
                "wilcoxon_p": signed_rank_p(changes),
            }
    means = pd.DataFrame.from_dict(rows, "index", float)
    means = means.reindex(columns=[*rows[UNCORRECTED], *CHANGE, "folds_improved", "wilcoxon_p"])
    ordered = means["p"].dropna().sort_values()
    means["holm_p"] = (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1)
    return means
