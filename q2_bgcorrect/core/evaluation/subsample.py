"""Seeded subsamples, for diagnostics whose cost grows faster than their precision."""

import numpy as np

MOST_SAMPLES = 1000


def seeded_rows(n_samples: int, most: int, random_seed: int) -> np.ndarray:
    """Ascending positions of at most `most` samples: all of them, if there are no more."""
    if n_samples <= most:
        return np.arange(n_samples)
    return np.sort(np.random.default_rng(random_seed).choice(n_samples, most, replace=False))
