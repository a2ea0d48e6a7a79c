"""How much of a table is batch and how much is phenotype, on a seeded subsample."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..design import Design, codes, prune
from ..distances import braycurtis, euclidean
from ..ordination.gower import Gower
from ..table import Table
from ..transforms.log_ratio import Clr
from .batch_accuracy import Accuracy, accuracy_margin, batch_accuracy
from .permutation import Statistic, permanova
from .subsample import MOST_SAMPLES, seeded_rows

BRAY_CURTIS, AITCHISON = "Bray-Curtis", "Aitchison"
SIGNIFICANT = 0.05


@dataclass(frozen=True, eq=False)
class Effects:
    batch: dict[str, Statistic]  # R-squared, by distance.
    phenotype: dict[str, Statistic]  # R-squared within batches. Empty if it cannot be had.
    accuracy: Accuracy
    gowers: dict[str, Gower]

    @property
    def batch_is_detectable(self) -> bool:
        linear = min(test.p_value for test in self.batch.values()) < SIGNIFICANT / len(self.batch)
        forest = self.accuracy
        return linear or forest.value > forest.chance + accuracy_margin(forest.n_samples)


def measured_rows(batch: pd.Series, random_seed: int) -> np.ndarray:
    """The samples to measure on. If they are a subsample, none is the only one of its batch."""
    rows = seeded_rows(batch.index, MOST_SAMPLES, random_seed)
    drawn = codes(batch)[rows]
    paired = np.bincount(drawn)[drawn] > 1
    return rows[paired] if len(rows) < len(batch) and len(set(drawn[paired])) > 1 else rows


class Yardstick:
    """Measures a table and its corrections alike: on the same samples, with one pseudocount."""

    def __init__(self, table: Table, design: Design, random_seed: int) -> None:
        self.rows = measured_rows(design.need("batch"), random_seed)
        self.design, self.random_seed = design.take(self.rows), random_seed
        self.features = table.values.max(axis=0) > 0
        self.table = self.part(table)
        self.clr = Clr().fit(self.table)

    def part(self, table: Table) -> Table:
        return table.take(self.rows).take_features(self.features)

    def effects(self, part: Table, tested: bool = False) -> Effects:
        batch, phenotype = self.design.need("batch"), self.design.phenotype
        seed = self.random_seed if tested else None
        matrices = {
            BRAY_CURTIS: braycurtis(part.proportions().values),
            AITCHISON: euclidean(self.clr.transform(part).values),
        }
        gowers = {distance: Gower.of(values) for distance, values in matrices.items()}
        on_batch = {k: permanova(gower, batch, None, seed) for k, gower in gowers.items()}
        on_phenotype = {}
        if phenotype is not None and phenotype.nunique() > 1:
            known = np.flatnonzero(phenotype.notna())
            columns = prune(phenotype.iloc[known]), prune(batch.iloc[known])
            tests = {k: permanova(Gower.of(d, known), *columns, seed) for k, d in matrices.items()}
            on_phenotype = {k: test for k, test in tests.items() if np.isfinite(test.value)}
        return Effects(
            on_batch, on_phenotype, batch_accuracy(part, batch, self.random_seed), gowers
        )
