"""Metadata columns as the codes and matrices that models take."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..numerics.linear import group_residuals
from .columns import is_labels, prune

RANK_TOLERANCE = 1e-8


def codes(labels: pd.Series) -> np.ndarray:
    """Each sample's position among the sorted levels."""
    return labels.cat.codes.to_numpy(np.intp)


def members(labels: pd.Series) -> dict[str, np.ndarray]:
    """Each level's sample positions."""
    positions = codes(labels)
    levels, order = labels.cat.categories, np.argsort(positions, kind="stable")
    edges = np.searchsorted(positions[order], np.arange(len(levels) + 1))
    return {level: order[edges[i] : edges[i + 1]] for i, level in enumerate(levels)}


def by_first_sample(labels: pd.Series) -> pd.Series:
    """Levels in the order of their samples' IDs, so that what they are called cannot matter."""
    return labels.cat.reorder_categories(list(labels.sort_index().dropna().unique()))


def largest_first(labels: pd.Series) -> pd.Index:
    """The levels, by their numbers of samples and then as `by_first_sample` orders them."""
    sizes = by_first_sample(labels).value_counts(sort=False)
    return sizes.sort_values(ascending=False, kind="stable").index


def indicators(labels: pd.Series) -> np.ndarray:
    """Samples x levels, one-hot."""
    return (codes(labels)[:, None] == np.arange(len(labels.cat.categories))).astype(float)


def encode(variables: pd.DataFrame) -> np.ndarray:
    """Model columns with no intercept: numbers as they are, and all levels but the first."""
    parts = [
        indicators(column)[:, 1:] if is_labels(column) else column.to_numpy(float)[:, None]
        for _, column in variables.items()
    ]
    return np.hstack(parts)


def independent_columns(matrix: np.ndarray, within: np.ndarray | None = None) -> np.ndarray:
    """Mask of the columns that add something to the ones before them, and to an intercept or to
    the groups whose codes are `within`."""
    centred = matrix - matrix.mean(axis=0) if within is None else group_residuals(matrix, within)
    lengths = np.linalg.norm(centred, axis=0)
    keep = lengths > RANK_TOLERANCE * np.linalg.norm(matrix, axis=0)
    basis = np.empty((min(matrix.shape), len(matrix)))
    rank = 0
    for index in np.flatnonzero(keep):
        rest = centred[:, index] / lengths[index]
        for _ in range(2):
            rest = rest - (basis[:rank] @ rest) @ basis[:rank]
        keep[index] = (length := np.linalg.norm(rest)) > RANK_TOLERANCE
        if keep[index]:
            basis[rank] = rest / length
            rank += 1
    return keep


def model_matrix(variables: pd.DataFrame | None, n_samples: int) -> np.ndarray:
    """`encode`, less any column that is constant or repeats what the others say."""
    if variables is None:
        return np.empty((n_samples, 0))
    matrix = encode(variables)
    return matrix[:, independent_columns(matrix)]


def columns_of_terms(variables: pd.DataFrame) -> np.ndarray:
    """For each column of `model_matrix`, the position of the variable that it comes from."""
    widths = [encode(variables[[name]]).shape[1] for name in variables]
    return np.repeat(np.arange(len(widths)), widths)[independent_columns(encode(variables))]


def centred_basis(variables: pd.DataFrame) -> np.ndarray:
    """Orthonormal columns that span the variables and are orthogonal to the intercept."""
    matrix = model_matrix(variables, len(variables))
    return np.linalg.qr(matrix - matrix.mean(axis=0))[0] if matrix.size else matrix


def orthonormal_span(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal columns for a matrix of unit scale, strongest first, and their strengths."""
    if not matrix.size:
        return matrix, np.empty(0)
    directions, strengths, _ = np.linalg.svd(matrix, full_matrices=False)
    real = strengths > 100 * RANK_TOLERANCE
    return directions[:, real], strengths[real]


def joint_basis(variables: Sequence[pd.Series], size: int) -> np.ndarray:
    """`centred_basis` of any number of columns. A sample with an empty cell gets zeros."""
    frame = pd.DataFrame(dict(enumerate(variables)))
    known = frame.notna().all(axis=1).to_numpy()
    found = centred_basis(prune(frame[known])) if known.any() else np.empty((0, 0))
    basis = np.zeros((size, found.shape[1]))
    basis[np.flatnonzero(known)] = found
    return basis


def varies_within(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each sample, whether its group has several values."""
    return pd.Series(values).groupby(groups).transform("nunique").to_numpy() > 1


def is_inside(inner: pd.Series, outer: pd.Series) -> bool:
    """Whether each level of `inner` has one value of `outer`, as each plate has one study."""
    known = (inner.notna() & outer.notna()).to_numpy()
    values = pd.factorize(outer)[0][known]
    return is_labels(inner) and not varies_within(values, codes(inner)[known]).any()


def islands(batch: pd.Series, labels: pd.Series) -> np.ndarray:
    """A code for each sample, shared by batches that common labels link, directly or in a chain.

    A batch with no label at all joins those that have the commonest one.
    """
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    batches, levels, known = codes(batch), codes(labels), labels.notna().to_numpy()
    unlabelled = np.bincount(batches, known)[batches] == 0
    levels = np.where(unlabelled, np.bincount(levels[known], minlength=1).argmax(), levels)
    linked, size = known | unlabelled, batch.nunique() + max(labels.nunique(), 1)
    ends = batches[linked], batch.nunique() + levels[linked]
    links = coo_matrix((np.ones(linked.sum()), ends), (size, size))
    return connected_components(links, directed=False)[1][batches]


def joint_codes(*columns: np.ndarray) -> np.ndarray:
    """A code for each combination of values that occurs."""
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()


def widest_of(variables: Sequence[pd.Series]) -> pd.Series | None:
    """The column of labels that has the most levels."""
    return max(filter(is_labels, variables), key=pd.Series.nunique, default=None)


def groups_and_terms(variables: Sequence[pd.Series], size: int) -> tuple[np.ndarray, np.ndarray]:
    """The codes of the column with the most levels, and model columns for what the others add.

    Groups cost nothing to fit, so a column may have thousands of levels.
    """
    widest = widest_of(variables)
    groups = np.zeros(size, np.intp) if widest is None else codes(widest)
    others = [c for c in variables if widest is None or not (c is widest or is_inside(widest, c))]
    matrix = encode(pd.DataFrame(dict(enumerate(others)))) if others else np.empty((size, 0))
    return groups, matrix[:, independent_columns(matrix, groups)]


def _left_by(values: np.ndarray, groups: np.ndarray, terms: np.ndarray) -> np.ndarray:
    left, within = group_residuals(values, groups), group_residuals(terms, groups)
    return left - within @ np.linalg.lstsq(within, left, rcond=None)[0] if terms.size else left


def unexplained(values: np.ndarray, variables: Sequence[pd.Series]) -> np.ndarray:
    """The residuals of each column of values."""
    return _left_by(values, *groups_and_terms(variables, len(values)))


def explained_squares(values: np.ndarray, variables: pd.DataFrame) -> tuple[np.ndarray, int]:
    """Each column's sum of squares that the variables explain, and their degrees of freedom."""
    groups, terms = groups_and_terms([c for _, c in prune(variables).items()], len(values))
    fitted = values - values.mean(axis=0) - _left_by(values, groups, terms)
    return np.square(fitted).sum(axis=0), int(groups.max()) + terms.shape[1]
