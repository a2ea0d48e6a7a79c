"""Statistics of a distance matrix, tested by the permutations that the design allows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..numerics.gower import Gower
from ..numerics.linear import group_residuals
from ..runtime.parallel import PRODUCT_CELLS, blocks, pmap
from ..study.columns import prune
from ..study.encoding import codes, indicators, joint_basis, orthonormal_span
from ..study.exchange import Stratum, groupings_beside, layers_of, shuffled_rows, strata_of
from .contrasts import contrasts, mostly_between

PERMUTATIONS = 999
FEWEST_PERMUTATIONS = 199
MOST_PERMUTED_COLUMNS = 20_000  # A model of many columns gets fewer permutations.
SIGNIFICANT = 0.05
SLIGHT = 0.02  # With less of its variance left, a contrast is not worth a further layer.


@dataclass(frozen=True)
class Statistic:
    value: float
    chance: float  # Its mean under the null hypothesis.
    p_value: float = np.nan
    unbeaten: bool = False  # No permutation gave more, so only their number limits the p-value.

    @property
    def excess(self) -> float:
        return self.value - self.chance


def _tested(value: float, chance: float, observed: float, null: np.ndarray) -> Statistic:
    rounding = 1e-9 * max(abs(observed), np.abs(null).max())
    p_value = (1 + int((null >= observed - rounding).sum())) / (len(null) + 1)
    return Statistic(value, chance, p_value, not (null > observed + rounding).any())


def _trace(matrix: np.ndarray, columns: np.ndarray) -> float:
    return float((columns * (matrix @ columns)).sum())


def _traces(matrix: np.ndarray, columns: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """tr(Q'MQ), with the rows of Q in each of these orders."""

    def traces(part: slice) -> np.ndarray:
        shuffled = columns[orders[part].T]
        flat = shuffled.reshape(len(matrix), -1)
        return (flat * (matrix @ flat)).reshape(shuffled.shape).sum(axis=(0, 2))

    return np.concatenate(pmap(traces, blocks(len(orders), columns.size, PRODUCT_CELLS // 4)))


def _permutations(columns: int, level: float = SIGNIFICANT) -> int:
    fewest = max(FEWEST_PERMUTATIONS, math.ceil(2 / level))
    return max(min(MOST_PERMUTED_COLUMNS // columns, PERMUTATIONS), fewest)


def anosim(
    distances: np.ndarray,
    labels: pd.Series,
    random_seed: int = 0,
    groupings: Sequence[pd.Series] = (),
) -> Statistic:
    """Clarke's R: the mean rank between groups less that within, over half the number of pairs."""
    from scipy.spatial.distance import squareform
    from scipy.stats import rankdata

    ranks = rankdata(squareform(distances, checks=False))
    closeness, groups = squareform(ranks.mean() - ranks), indicators(labels)
    strata, size = strata_of(labels, groupings_beside(labels, groupings)), len(labels)
    rng = np.random.default_rng(random_seed)
    orders = np.vstack(
        [np.arange(size), shuffled_rows(strata, size, _permutations(groups.shape[1]), rng)]
    )
    sizes = np.array([np.bincount(row, None, groups.shape[1]) for row in codes(labels)[orders]])
    n_within = (sizes * (sizes - 1) / 2).sum(axis=1)
    if not 0 < n_within[0] < len(ranks):
        return Statistic(np.nan, 0.0)
    values = _traces(closeness, groups, orders) / np.maximum(n_within * (len(ranks) - n_within), 1)
    return _tested(values[0], values[1:].mean(), values[0], values[1:])


def _total_squares(similarities: np.ndarray, weights: np.ndarray) -> float:
    """The weighted sum of squares of points about their mean."""
    return weights @ similarities.diagonal() - weights @ similarities @ weights / weights.sum()


@dataclass(frozen=True, eq=False)
class _Model:
    """A column's contrasts in one stratum. Both bases are orthonormal, with a row for each unit."""

    stratum: Stratum
    given: np.ndarray
    tested: np.ndarray
    information: float  # As a number of units in a design that hides none of the contrasts.

    @property
    def degrees(self) -> int:
        """Of freedom that the blocks and the given columns leave."""
        return self.stratum.degrees - self.given.shape[1]

    def residuals(self, similarities: np.ndarray) -> np.ndarray:
        """Gower's matrix of the units, less what is given, in the samples' sums of squares."""
        stratum, sizes = self.stratum, self.stratum.sizes
        matrix = stratum.means(stratum.means(similarities).T)
        if sizes.max() > 1:
            between = _total_squares(matrix, sizes)
            # The mean of a few samples is noisier than that of many. Give all the average noise.
            noise = -(sizes @ matrix.diagonal()) / (sizes - 1).sum()
            matrix = matrix + np.diag(noise * ((1 / sizes).mean() - 1 / sizes))
            matrix *= between / max(_total_squares(matrix, np.ones(len(sizes))), 1e-300)
        for _ in range(2):
            matrix = group_residuals(matrix, stratum.blocks)
            matrix = (matrix - self.given @ (self.given.T @ matrix)).T
        return matrix


class Term:
    """PERMANOVA of one column, given others and the groups of repeated samples.

    Residuals are permuted (Freedman and Lane 1983), within subjects. Contrasts that lie mostly
    between subjects are tested on their means too, by permuting whole subjects. Such layers add
    their sums of squares, and the test adds their standardised statistics.
    """

    def __init__(
        self, column: pd.Series, given: Sequence[pd.Series], groupings: Sequence[pd.Series]
    ) -> None:
        self.known, size = column.notna().to_numpy(), len(column)
        own, others = joint_basis([column], size), joint_basis(given, size)
        self.models: list[_Model] = []
        for layer in layers_of(np.flatnonzero(self.known), groupings, given):
            adjusted, tested = contrasts(layer, mostly_between(layer, own), others)
            tested, strengths = orthonormal_span(tested)
            kept = strengths**2 > (SLIGHT if self.models else 0)
            if kept.any():
                information = len(layer.blocks) * min(np.square(strengths[kept]).mean(), 1)
                self.models.append(_Model(layer, adjusted, tested[:, kept], information))

    @property
    def n_units(self) -> int:
        """How many independent observations the test has."""
        return round(sum(model.information for model in self.models))

    def measure(
        self,
        gower: Gower,
        random_seed: int | None = None,
        level: float = SIGNIFICANT,
        whole: float | None = None,
    ) -> Statistic:
        """Its share of the `whole` sum of squares, which is the total unless it is given.

        With a seed it is also tested, with enough permutations to reach this `level`.
        """
        total = _total_squares(gower.similarities, 1.0 * self.known)
        whole = total if whole is None else whole
        if not self.models or whole <= 1e-9 * total or not total:
            return Statistic(np.nan, np.nan)
        count = _permutations(sum(model.tested.shape[1] for model in self.models), level)
        rng, explained, chance, scores = np.random.default_rng(random_seed), 0.0, 0.0, []
        for model in self.models:
            matrix, spare = (
                model.residuals(gower.similarities),
                model.degrees - model.tested.shape[1],
            )
            explained += (own := _trace(matrix, model.tested))
            chance += np.trace(matrix) * model.tested.shape[1] / model.degrees
            if random_seed is None or spare < 1:
                continue
            # Shuffled residuals spread over the degrees of freedom of the given columns too.
            null = _traces(matrix, model.tested, model.stratum.orders(count, rng))
            both = np.append(own, null * model.stratum.degrees / model.degrees)
            both -= both.mean()
            scores.append(np.sqrt(model.information) * both / max(both.std(), 1e-9 * total))
        shares = max(explained / whole, 0.0), chance / whole
        if not scores:
            return Statistic(*shares)
        summed = np.sum(scores, axis=0)
        return _tested(*shares, summed[0], summed[1:])


def squares_left(gower: Gower, given: Sequence[pd.Series], rows: np.ndarray) -> float:
    """Among these samples, the sum of squares that the given columns do not explain."""
    matrix = gower.similarities[np.ix_(rows, rows)]
    basis = joint_basis([prune(column.iloc[rows]) for column in given], len(rows))
    return _total_squares(matrix, np.ones(len(rows))) - _trace(matrix, basis)
