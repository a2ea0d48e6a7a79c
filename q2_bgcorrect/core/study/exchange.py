"""Which samples may trade places if a column has no effect.

Where a column varies within a subject, its values are shuffled within that subject. Where it does
not, the subject's samples are one observation, and whole subjects are shuffled. Replicates within
subjects add one more level of the same kind.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
import scipy.sparse

from ..numerics.linear import group_residuals
from .columns import is_labels
from .encoding import codes, varies_within, widest_of

MOSTLY_BETWEEN = 0.6  # With more of its variance between groups, a column is tested between them.
FEWEST_IN_A_BLOCK = 4  # Of subjects that span the same batches. Fewer join those of other spans.


@dataclass(frozen=True, eq=False)
class Stratum:
    """Units, of one or more samples each, that are exchangeable within their blocks."""

    rows: np.ndarray  # Positions of its samples.
    units: np.ndarray  # Each sample's, numbered from 0.
    blocks: np.ndarray  # Each unit's, likewise.

    @classmethod
    def of(cls, rows: np.ndarray, units: np.ndarray, blocks: np.ndarray) -> "Stratum":
        """From any codes for each sample's unit and block."""
        units = pd.factorize(units)[0]
        return cls(rows, units, pd.factorize(blocks[np.unique(units, return_index=True)[1]])[0])

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.units)

    @cached_property
    def first_rows(self) -> np.ndarray:
        """The position of one sample of each unit."""
        return self.rows[np.unique(self.units, return_index=True)[1]]

    @property
    def degrees(self) -> int:
        """Of freedom, within the blocks."""
        return len(self.blocks) - int(self.blocks.max()) - 1

    def means(self, values: np.ndarray) -> np.ndarray:
        """A row for each unit, from a row for each of the study's samples."""
        layout = 1 / self.sizes[self.units], (self.units, self.rows)
        return scipy.sparse.csr_matrix(layout, (len(self.blocks), len(values))) @ values

    def centred(self, values: np.ndarray) -> np.ndarray:
        return group_residuals(self.means(values), self.blocks)

    def orders(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Count x units: permutations that keep each unit in its block."""
        orders = np.empty((count, len(self.blocks)), np.intp)
        drawn = np.argsort(self.blocks + rng.random(orders.shape), axis=1)
        orders[:, np.argsort(self.blocks, kind="stable")] = drawn
        return orders


def groupings_beside(column: pd.Series, groupings: Sequence[pd.Series]) -> list[pd.Series]:
    """Without the column itself. To ask whether donors differ is to compare their samples."""
    return [grouping for grouping in groupings if grouping.name != column.name]


def _spans(units: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """For each sample, a code for the set of levels that its unit has."""
    spanning = varies_within(levels, units)
    sets = pd.Series(levels[spanning]).groupby(units[spanning]).agg(frozenset)
    spans = pd.factorize(sets)[0]
    spans = np.where(np.bincount(spans)[spans] < FEWEST_IN_A_BLOCK, 0, 1 + spans)
    result, first_free_code = levels.copy(), levels.max() + 1
    result[spanning] = first_free_code + spans[sets.index.get_indexer(units[spanning])]
    return result


def _outermost(rows: np.ndarray, units: np.ndarray, given: Sequence[pd.Series]) -> Stratum:
    """Whole units stay within the levels of the given column that has the most."""
    widest = widest_of(given)
    blocks = np.zeros(len(rows)) if widest is None else _spans(units, codes(widest)[rows])
    return Stratum.of(rows, units, blocks)


def layers_of(
    rows: np.ndarray, groupings: Sequence[pd.Series], given: Sequence[pd.Series] = ()
) -> list[Stratum]:
    """These samples within their groups, those groups within the next, and the last as wholes.

    Every layer has every sample, which suits sums of squares. To shuffle labels, use `strata_of`.
    """
    units = [rows, *(codes(grouping)[rows] for grouping in groupings)]
    return [
        *(Stratum.of(rows, *pair) for pair in pairwise(units)),
        _outermost(rows, units[-1], given),
    ]


def strata_of(
    column: pd.Series, groupings: Sequence[pd.Series], given: Sequence[pd.Series] = ()
) -> list[Stratum]:
    """Each sample that has a value, in the first layer in which its value can change.

    A number that differs mostly between the groups, as age does, counts as one value in each.
    """
    values, strata = pd.factorize(column)[0], []
    rows = units = np.flatnonzero(values >= 0)
    for grouping in groupings:
        groups = codes(grouping)[rows]
        varies = varies_within(values[rows], groups)
        if not is_labels(column) and varies.any():
            numbers = column.iloc[rows]
            varies &= (
                numbers.groupby(groups).transform("mean").var() <= MOSTLY_BETWEEN * numbers.var()
            )
        if varies.any():
            strata.append(Stratum.of(rows[varies], units[varies], groups[varies]))
        rows, units = rows[~varies], groups[~varies]
    return strata + ([_outermost(rows, units, given)] if len(rows) else [])


def shuffled_rows(
    strata: Sequence[Stratum], size: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Count x samples: in each shuffle, the sample whose value each one takes."""
    sources = np.tile(np.arange(size), (count, 1))
    for stratum in strata:
        sources[:, stratum.rows] = stratum.first_rows[stratum.orders(count, rng)][:, stratum.units]
    return sources
