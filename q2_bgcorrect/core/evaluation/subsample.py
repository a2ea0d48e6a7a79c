"""Seeded subsamples, for diagnostics whose cost grows faster than their precision."""

import numpy as np
import pandas as pd

MOST_SAMPLES = 1000


def seeded_rows(sample_ids: pd.Index, most: int, random_seed: int) -> np.ndarray:
    """Positions of at most `most` samples, in a random order that depends only on their IDs."""
    return np.random.default_rng(random_seed).permutation(sample_ids.argsort())[:most]


def labelled_rows(labels: pd.Series, random_seed: int) -> np.ndarray:
    """`seeded_rows`, among the samples that have a label."""
    known = np.flatnonzero(labels.notna())
    return known[seeded_rows(labels.index[known], MOST_SAMPLES, random_seed)]
