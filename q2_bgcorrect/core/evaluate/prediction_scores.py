"""The score of each fold's held-out predictions."""

import numpy as np
import pandas as pd

from ..numerics.learners import skill
from .lodo import SCORE_PREFIX


def class_names(predictions: pd.DataFrame) -> list[str]:
    """Empty for a numeric phenotype."""
    return [c.removeprefix(SCORE_PREFIX) for c in predictions if c.startswith(SCORE_PREFIX)]


def targets_and_scores(predictions: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    if not (classes := class_names(predictions)):
        return predictions[["true"]].to_numpy(float), predictions[["predicted"]].to_numpy(float)
    targets = predictions[["true"]].to_numpy(object) == np.array(classes, object)
    return 1.0 * targets, predictions[[SCORE_PREFIX + name for name in classes]].to_numpy(float)


def metric_of(predictions: pd.DataFrame) -> str:
    return "auc" if class_names(predictions) else "pearson"


def score_predictions(predictions: pd.DataFrame) -> pd.DataFrame:
    metric = metric_of(predictions)
    rows = [
        (recipe, held_out, metric, skill(*targets_and_scores(part), pd.factorize(part["batch"])[0]))
        for (recipe, held_out), part in predictions.groupby(["recipe", "held_out"], sort=False)
    ]
    return pd.DataFrame(rows, columns=["recipe", "held_out", "metric", "value"])
