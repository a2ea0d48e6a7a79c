"""The non-linear test of batch: can a random forest name it?

Centring log-scale values per batch turns each zero into a batch's own constant. Linear measures
then say that the batch effect is gone, while a forest names the batch better than before.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..numerics.forest import Forest, worth_threads
from ..runtime.parallel import imap
from ..study.encoding import codes, indicators
from ..study.subsample import deal, labelled_rows
from ..study.table import Scale, Table

MOST_CLASSES = 50
FOLDS = 5
TREES = 50
MIN_LEAF = 3


@dataclass(frozen=True)
class Accuracy:
    value: float
    chance: float  # The largest batch's share.
    n_samples: int


def accuracy_margin(n_samples: int) -> float:
    """How far an accuracy must be from chance, or from another table's, to be more than noise."""
    return max(0.05, 1 / np.sqrt(n_samples))


def batch_accuracy(
    table: Table, batch: pd.Series, random_seed: int = 0, subjects: pd.Series | None = None
) -> Accuracy:
    """Cross-validated accuracy, on the samples with a label, or a seeded subsample of them.

    A subject stays in one fold, since its repeats in other batches would mislead the forest.
    """
    rows = labelled_rows(batch, random_seed)
    part, labels = table.take(rows), codes(batch)[rows]
    values = part.proportions().values if table.scale is Scale.COUNTS else part.values
    targets = indicators(batch.iloc[rows])
    units = subjects.iloc[rows] if subjects is not None and subjects.nunique() >= FOLDS else None
    fold_of = deal(table.sample_ids[rows], labels, FOLDS, random_seed, units)

    def correct_in(fold: int) -> int:
        training, test = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
        forest = Forest(MIN_LEAF, random_seed)
        votes = forest.predict(values.take(training), targets[training], values.take(test), TREES)
        return (votes.argmax(axis=1) == labels[test]).sum()

    correct = sum((imap if worth_threads(values) else map)(correct_in, np.unique(fold_of)))
    return Accuracy(correct / len(labels), np.bincount(labels).max() / len(labels), len(labels))
