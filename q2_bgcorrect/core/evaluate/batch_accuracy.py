"""The non-linear test of batch: can a random forest name it?

Centring log-scale values per batch turns each zero into a batch's own constant. Linear measures
then say that the batch effect is gone, while a forest names the batch better than before.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..numerics.forest import Forest, worth_threads
from ..runtime.parallel import imap
from ..study.encoding import codes
from ..study.exchange import groupings_beside, shuffled_rows, strata_of
from ..study.subsample import deal, labelled_rows
from ..study.table import Scale, Table

MOST_CLASSES = 50
FOLDS = 5
TREES = 50
MIN_LEAF = 3
SHUFFLES = 200
LEAST_MARGIN = 0.05
# Standard deviations of the accuracy over shuffles. Folds share their training samples, so a
# cross-validated accuracy varies more than that, and two would be too few.
DEVIATIONS = 4


@dataclass(frozen=True)
class Accuracy:
    value: float
    chance: float  # The largest batch's share, or more if the design gives the batch away.
    margin: float  # How far it must be from chance, or from another table's, to be more than noise.
    n_samples: int

    @property
    def above_chance(self) -> bool:
        return self.value > self.chance + self.margin


def batch_accuracy(
    table: Table,
    batch: pd.Series,
    random_seed: int = 0,
    groupings: Sequence[pd.Series] = (),
    given: Sequence[pd.Series] = (),
) -> Accuracy:
    """Cross-validated accuracy, on the samples with a label, or a seeded subsample of them.

    A subject stays in one fold, since the forest could otherwise go by its other samples.
    """
    rows = labelled_rows(batch, random_seed)
    part, batch, labels = table.take(rows), batch.iloc[rows], pd.factorize(codes(batch)[rows])[0]
    groupings = groupings_beside(
        batch, [g.iloc[rows] for g in groupings if g.iloc[rows].nunique() > 1]
    )
    values = part.proportions().values if table.scale is Scale.COUNTS else part.values
    targets, named = np.eye(max(labels.max() + 1, 2))[labels], np.empty(len(rows), int)
    fold_of = deal(
        part.sample_ids, labels, FOLDS, random_seed, groupings[-1] if groupings else None
    )

    def name_fold(fold: int) -> None:
        training, test = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
        forest = Forest(MIN_LEAF, random_seed)
        votes = forest.predict(values.take(training), targets[training], values.take(test), TREES)
        named[test] = votes.argmax(axis=1)

    list((imap if worth_threads(values) else map)(name_fold, np.unique(fold_of)))
    strata = strata_of(batch, groupings, [column.iloc[rows] for column in given])
    shuffles = shuffled_rows(strata, len(rows), SHUFFLES, np.random.default_rng(random_seed))
    null = (labels[shuffles] == named).mean(axis=1)
    return Accuracy(
        float((named == labels).mean()),
        max(np.bincount(labels).max() / len(labels), null.mean()),
        max(LEAST_MARGIN, DEVIATIONS * null.std()),
        len(labels),
    )
