"""Statistics of a distance matrix, with permutation tests: ANOSIM and PERMANOVA."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..numerics.gower import Gower
from ..runtime.parallel import PRODUCT_CELLS, blocks, pmap
from ..study.encoding import centred_basis, indicators

PERMUTATIONS = 999
MOST_PERMUTED_COLUMNS = 20_000  # A model of many columns gets fewer permutations, down to 99.


@dataclass(frozen=True)
class Statistic:
    value: float
    chance: float  # Its mean under the null hypothesis.
    p_value: float = np.nan


def _trace(matrix: np.ndarray, columns: np.ndarray) -> float:
    return float((columns * (matrix @ columns)).sum())


def _p_value(matrix: np.ndarray, columns: np.ndarray, random_seed: int) -> float:
    """How often tr(Q'MQ) is at least as large when the rows of Q are shuffled."""
    rng = np.random.default_rng(random_seed)
    count = int(np.clip(MOST_PERMUTED_COLUMNS // columns.shape[1], 99, PERMUTATIONS))
    orders = rng.permuted(np.tile(np.arange(len(matrix)), (count, 1)), axis=1)

    def traces(part: slice) -> np.ndarray:
        shuffled = columns[orders[part].T]
        flat = shuffled.reshape(len(matrix), -1)
        return (flat * (matrix @ flat)).reshape(shuffled.shape).sum(axis=(0, 2))

    null = np.concatenate(pmap(traces, blocks(count, columns.size, PRODUCT_CELLS // 4)))
    observed = _trace(matrix, columns)
    return (1 + int((null >= observed - 1e-10 * abs(observed)).sum())) / (count + 1)


def anosim(distances: np.ndarray, labels: pd.Series, random_seed: int = 0) -> Statistic:
    """Clarke's R: the mean rank between groups less that within, over half the number of pairs."""
    from scipy.spatial.distance import squareform
    from scipy.stats import rankdata

    ranks = rankdata(squareform(distances, checks=False))
    closeness, groups = squareform(ranks.mean() - ranks), indicators(labels)
    sizes = groups.sum(axis=0)
    n_within = (sizes * (sizes - 1) / 2).sum()
    if not 0 < n_within < len(ranks):
        return Statistic(np.nan, 0.0)
    value = _trace(closeness, groups) / (n_within * (len(ranks) - n_within))
    return Statistic(value, 0.0, _p_value(closeness, groups, random_seed))


def permanova(
    gower: Gower, column: pd.Series, after: pd.Series | None = None, random_seed: int | None = None
) -> Statistic:
    """The column's share of the variance that `after` leaves. With a seed, it is also tested."""
    earlier = np.empty((len(gower), 0)) if after is None else centred_basis(after.to_frame())
    both = column.to_frame() if after is None else pd.DataFrame({0: after, 1: column})
    basis = centred_basis(both)[:, earlier.shape[1] :]
    matrix = gower.similarities
    left = gower.trace - _trace(matrix, earlier)
    if not basis.size or left <= 1e-9 * gower.trace:
        return Statistic(np.nan, np.nan)
    chance = basis.shape[1] / (len(gower) - 1 - earlier.shape[1])
    p_value = np.nan
    if random_seed is not None:
        if earlier.size:  # Shuffle the residuals of the earlier term.
            matrix = gower.dense()
            for _ in range(2):
                matrix = (matrix - earlier @ (earlier.T @ matrix)).T
        p_value = _p_value(matrix, basis, random_seed)
    return Statistic(max(_trace(matrix, basis) / left, 0.0), chance, p_value)
