"""How much of a table is batch and how much is phenotype, on a seeded subsample."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..methods.transforms.log_ratio import Clr
from ..numerics.distances import braycurtis, euclidean
from ..numerics.gower import Gower
from ..study.design import Design
from ..study.encoding import codes
from ..study.exchange import groupings_beside
from ..study.size import Size
from ..study.subsample import MOST_SAMPLES, seeded_rows
from ..study.table import Table
from .batch_accuracy import Accuracy, batch_accuracy
from .factors import Factor, FactorEffect, measure_factors
from .permutation import Statistic, Term, squares_left
from .rank_tests import TESTED_PREVALENCE

BRAY_CURTIS, AITCHISON = "Bray-Curtis", "Aitchison"


@dataclass(frozen=True, eq=False)
class Effects:
    factors: list[FactorEffect]  # The batch, and then the confounders.
    phenotype: dict[str, Statistic]  # R-squared of what those leave. Empty if it cannot be had.
    accuracy: Accuracy
    gowers: dict[str, Gower]
    sample_ids: pd.Index  # Of the samples that were measured.

    @property
    def batch(self) -> FactorEffect:
        return self.factors[0]


def measured_rows(batch: pd.Series, random_seed: int) -> np.ndarray:
    """The samples to measure on. If they are a subsample, none is the only one of its batch."""
    rows = seeded_rows(batch.index, MOST_SAMPLES, random_seed)
    drawn = codes(batch)[rows]
    paired = np.bincount(drawn)[drawn] > 1
    return rows[paired] if len(rows) < len(batch) and len(set(drawn[paired])) > 1 else rows


def measuring_memory(size: Size) -> float:
    """The peak bytes of measuring one table of this size, beyond the table."""
    part = size.subsample(MOST_SAMPLES)
    dense = 5 * part.dense_common(TESTED_PREVALENCE) + 100 * part.samples**2
    return dense + 5 * part.sparse + 40 * size.in_batches() + size.per_feature(40)


class Yardstick:
    """Measures a table and its corrections alike: on the same samples, with one pseudocount."""

    def __init__(self, table: Table, design: Design, random_seed: int) -> None:
        self.rows = measured_rows(design.need("batch"), random_seed)
        self.design, self.random_seed = design.take(self.rows), random_seed
        self.features = table.values.detected() > 0
        self.table = self.part(table)
        self.clr = Clr().fit(self.table)
        self.factors = [Factor(column, self.design) for column in self.design.technical]
        self.technical = list(map(self.design.filled, self.design.technical))
        self.phenotype = None
        if (phenotype := self.design.phenotype) is not None and phenotype.nunique() > 1:
            groupings = groupings_beside(phenotype, self.design.groupings)
            self.phenotype = Term(phenotype, self.technical, groupings)

    def part(self, table: Table) -> Table:
        return table.take(self.rows).take_features(self.features)

    def effects(self, part: Table, tested: bool = False) -> Effects:
        seed = self.random_seed if tested else None
        gowers = {
            BRAY_CURTIS: Gower.of(braycurtis(part.proportions().detections)),
            AITCHISON: Gower.of(euclidean(self.clr.transform(part).values)),
        }
        on_phenotype = {}
        if (term := self.phenotype) is not None:
            for distance, gower in gowers.items():
                left = squares_left(gower, self.technical, np.flatnonzero(term.known))
                if np.isfinite((test := term.measure(gower, seed, whole=left)).value):
                    on_phenotype[distance] = test
        batch = self.factors[0]
        accuracy = batch_accuracy(
            part, batch.column, self.random_seed, self.design.groupings, batch.given
        )
        factors = measure_factors(self.factors, gowers, seed)
        return Effects(factors, on_phenotype, accuracy, gowers, part.sample_ids)
