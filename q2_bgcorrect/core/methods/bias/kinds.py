"""Kinds of sample, such as body sites, found from the data so that like is compared with like."""

import numpy as np
import pandas as pd

from ...numerics.linear import group_means, group_sums
from ...runtime.parallel import pmap
from ...study.subsample import MOST_SAMPLES, seeded_rows
from .factors import Samples, as_matrix, ratio

FEATURES = 100  # The most abundant ones decide a sample's kind.
MOST_KINDS = 12
SAMPLES_PER_KIND = 8  # At least, on average.
LEAST_SILHOUETTE = 0.25
LEAST_MIXED = 0.1  # Of a kind's samples, this share must have a batch in common with the next's.
REFINEMENTS = 3
FEWEST_TO_DIFFER = 3  # Fewer samples than this cannot show that their batch is unlike the others.


def deciding_features(abundances: np.ndarray) -> np.ndarray:
    return np.flatnonzero(abundances > np.sort(abundances)[:-FEATURES].max(initial=0))


def profiles_of(samples: Samples, rows: np.ndarray, deciding: np.ndarray) -> np.ndarray:
    """Samples x deciding features: the roots of the corrected proportions."""

    def roots(piece: np.ndarray) -> np.ndarray:
        found = samples.found(piece)
        return np.sqrt(as_matrix(found, found.values, samples.width)[:, deciding].toarray())

    return np.vstack(pmap(roots, samples.pieces(rows)))


def kind_centres(profiles: np.ndarray, sample_ids: pd.Index, batches: np.ndarray) -> np.ndarray:
    """Those of the clearest clustering that bias cannot have made, or else the one mean."""
    from scipy.cluster.hierarchy import fcluster, ward
    from scipy.spatial.distance import pdist, squareform

    best, clearest = profiles.mean(axis=0, keepdims=True), LEAST_SILHOUETTE
    drawn = profiles[seeded_rows(sample_ids, MOST_SAMPLES, 0)]
    if (most := min(MOST_KINDS, len(drawn) // SAMPLES_PER_KIND)) < 2 or not drawn.size:
        return best
    tree = ward(distances := pdist(drawn))
    distances = squareform(distances)
    for count in range(2, most + 1):
        kinds = fcluster(tree, count, "maxclust")
        for _ in range(REFINEMENTS):
            centres = group_means(drawn, pd.factorize(kinds)[0])
            kinds = nearest(drawn, centres)
        if len(centres) < 2 or np.bincount(kinds, None, len(centres)).min() < 2:
            continue
        clarity = _silhouette(distances, kinds)
        if clarity > clearest and _mixed(nearest(profiles, centres), batches, centres):
            best, clearest = centres, clarity
    return best


def nearest(profiles: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (np.square(centres).sum(axis=1) - 2 * profiles @ centres.T).argmin(axis=1)


def _silhouette(distances: np.ndarray, kinds: np.ndarray) -> float:
    means, sizes = group_means(distances, kinds), np.bincount(kinds)[kinds]
    own = kinds, np.arange(len(kinds))
    inside = means[own] * sizes / (sizes - 1)
    means[own] = np.inf
    outside = means.min(axis=0)
    return float(ratio(outside - inside, np.maximum(inside, outside)).mean())


def _mixed(kinds: np.ndarray, batches: np.ndarray, centres: np.ndarray) -> bool:
    """Whether each kind shares batches with the one most like it. Otherwise bias may part them."""
    counts = np.zeros((len(centres), batches.max() + 1))
    np.add.at(counts, (kinds, batches), 1)
    gaps = np.square(centres[:, None] - centres).sum(axis=2) + np.diag([np.inf] * len(centres))
    neighbours = counts[gaps.argmin(axis=1)]
    smaller = np.minimum(counts.sum(axis=1), neighbours.sum(axis=1))
    return bool((np.minimum(counts, neighbours).sum(axis=1) >= LEAST_MIXED * smaller).all())


def signatures(profiles: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each group's prevalences, scaled so that a product of two is their likeness.

    That is how many features a sample of each shares, against two samples of one group. Bias
    hardly changes it, since a factor makes no feature appear.
    """
    sizes = np.bincount(groups)[:, None]
    counts = group_sums(1.0 * (profiles > 0), groups, len(sizes))
    shared = ratio(counts * (counts - 1), sizes * (sizes - 1)).sum(axis=1, keepdims=True)
    return counts / sizes / np.sqrt(np.maximum(shared, 1))


def comparable(profiles: np.ndarray, batches: np.ndarray, least_likeness: float) -> np.ndarray:
    """A code for each sample, shared by batches that are alike or linked through alike ones."""
    from scipy.sparse.csgraph import connected_components

    batches = np.unique(batches, return_inverse=True)[1]
    own, judged = signatures(profiles, batches), np.bincount(batches) >= FEWEST_TO_DIFFER
    if judged.sum() < 2:
        return np.zeros(len(batches), np.intp)
    likeness = own @ own[judged].T
    sets = np.empty(len(own), np.intp)
    sets[judged] = connected_components(likeness[judged] >= least_likeness, directed=False)[1]
    sets[~judged] = sets[judged][likeness[~judged].argmax(axis=1)]
    return sets[batches]
