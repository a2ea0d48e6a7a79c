"""What a model is to learn from a design."""

import numpy as np
import pandas as pd

from ..numerics.learners import Task
from ..study.columns import is_labels
from ..study.design import Design
from ..study.encoding import codes, indicators
from ..study.subsample import deal, seeded_rows

MOST_TRAINING_SAMPLES = 3000

VALIDATION_TENTHS = (1, 4, 7)


def as_targets(phenotype: pd.Series) -> np.ndarray:
    """Samples x classes, one-hot; or one column of numbers."""
    return indicators(phenotype) if is_labels(phenotype) else phenotype.to_numpy(float)[:, None]


def task_of(design: Design, random_seed: int, most: int = MOST_TRAINING_SAMPLES) -> Task:
    """Learn from the samples that have a phenotype. A subject stays on one side."""
    phenotype = design.need("phenotype")
    known = np.flatnonzero(phenotype.notna())
    rows = known[seeded_rows(phenotype.index[known], most, random_seed)]
    part = design.take(rows)
    strata = codes(part.need("phenotype")) if is_labels(phenotype) else np.zeros(len(rows))
    if part.batch is not None:
        strata = strata * len(rows) + codes(part.batch)
    tenths = deal(phenotype.index[rows], strata, 10, random_seed, part.subjects)
    return Task(as_targets(phenotype), rows, np.isin(tenths, VALIDATION_TENTHS))
