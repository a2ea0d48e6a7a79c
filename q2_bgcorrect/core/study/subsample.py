"""Seeded subsamples and folds, which depend on the samples' IDs and not on their order."""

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


def deal(
    sample_ids: pd.Index,
    strata: np.ndarray,
    n_folds: int,
    random_seed: int,
    subjects: pd.Series | None = None,
) -> np.ndarray:
    """Each sample's fold, dealing every stratum round the folds. A subject stays in one."""
    order = seeded_rows(sample_ids, len(sample_ids), random_seed)
    order = order[np.argsort(pd.factorize(strata[order])[0], kind="stable")]
    units = np.arange(len(order)) if subjects is None else subjects.cat.codes.to_numpy()
    folds = np.empty(len(order), np.intp)
    folds[order] = pd.factorize(units[order])[0] % n_folds
    return folds
