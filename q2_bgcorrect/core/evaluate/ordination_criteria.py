"""How well an ordination shows a phenotype and hides its confounders (Wang et al. 2022)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..numerics.distances import euclidean
from ..study.columns import is_labels, prune
from ..study.design import Design
from ..study.encoding import codes, explained_squares
from ..study.subsample import labelled_rows
from ..study.table import Scale, Table
from .batch_accuracy import MOST_CLASSES, Accuracy, batch_accuracy
from .permutation import Statistic, anosim


@dataclass(frozen=True)
class Separation:
    """Of a phenotype's groups."""

    anosim: Statistic
    nmi: float
    accuracy: Accuracy


@dataclass(frozen=True, eq=False)
class Criteria:
    separation: Separation | None
    r_squared: pd.DataFrame  # Axes x confounders, and all of them together if there are several.
    confounder_accuracy: dict[str, Accuracy]


def kmeans_nmi(axes: np.ndarray, labels: np.ndarray, random_seed: int = 0) -> float:
    """Mutual information of the labels and as many clusters, over the larger entropy."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import normalized_mutual_info_score

    n_clusters = min(len(np.unique(labels)), len(np.unique(axes, axis=0)))
    clusters = KMeans(n_clusters, n_init=10, random_state=random_seed).fit_predict(axes)
    return normalized_mutual_info_score(labels, clusters, average_method="max")


def _joint_r_squared(axes: pd.DataFrame, variables: pd.DataFrame) -> pd.Series:
    known = variables.notna().all(axis=1)
    explained, _ = explained_squares(axes[known].to_numpy(), variables[known])
    return explained / np.square(axes[known] - axes[known].mean()).sum()


def ordination_criteria(axes: pd.DataFrame, design: Design, random_seed: int) -> Criteria:
    """Each column uses the samples that have a value in it."""
    # Trees take gaps under 1e-7 for ties, so the distances' units must not reach them.
    table = Table.from_frame(axes / (axes.to_numpy().std() or 1.0), Scale.UNCONSTRAINED)
    separation, phenotype, groupings = None, design.phenotype, design.groupings
    confounders = pd.DataFrame() if design.confounders is None else design.confounders
    if phenotype is not None:
        rows = labelled_rows(phenotype, random_seed)
        labels, points = prune(phenotype.iloc[rows]), table.values.take(rows)
        separation = Separation(
            anosim(euclidean(points), labels, random_seed, design.take(rows).groupings),
            kmeans_nmi(points.dense(), codes(labels), random_seed),
            batch_accuracy(table, phenotype, random_seed, groupings),
        )
    shares = {name: _joint_r_squared(axes, confounders[[name]]) for name in confounders}
    if len(shares) > 1:
        shares[" + ".join(shares)] = _joint_r_squared(axes, confounders)
    accuracies = {
        name: batch_accuracy(table, column, random_seed, groupings)
        for name, column in confounders.items()
        if is_labels(column) and column.nunique() <= MOST_CLASSES
    }
    return Criteria(separation, pd.DataFrame(shares, axes.columns), accuracies)
