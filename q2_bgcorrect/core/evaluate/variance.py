"""How much of a table is batch and how much is phenotype, on a seeded subsample."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..methods.transforms.log_ratio import Clr
from ..numerics.distances import braycurtis, euclidean
from ..numerics.gower import Gower
from ..study.columns import prune
from ..study.design import Design
from ..study.encoding import codes
from ..study.size import Size
from ..study.subsample import MOST_SAMPLES, seeded_rows
from ..study.table import Table
from .batch_accuracy import Accuracy, accuracy_margin, batch_accuracy
from .permutation import Statistic, permanova
from .rank_tests import TESTED_PREVALENCE

BRAY_CURTIS, AITCHISON = "Bray-Curtis", "Aitchison"
SIGNIFICANT = 0.05
FEWEST_SUBJECTS = 4


@dataclass(frozen=True, eq=False)
class Effects:
    batch: dict[str, Statistic]  # R-squared, by distance.
    phenotype: dict[str, Statistic]  # R-squared within batches. Empty if it cannot be had.
    accuracy: Accuracy
    gowers: dict[str, Gower]
    sample_ids: pd.Index  # Of the samples that were measured.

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


def _independent_rows(design: Design) -> np.ndarray:
    """Where a subject's repeats stay in one batch, they are one observation, so one is kept."""
    batch, subjects = design.need("batch"), design.replicates
    if subjects is not None and subjects.nunique() >= FEWEST_SUBJECTS:
        groups = batch.groupby(subjects, observed=True)
        if (groups.nunique()[groups.size() > 1] == 1).mean() >= 0.5:
            return np.flatnonzero(~pd.DataFrame({0: subjects, 1: batch}).duplicated())
    return np.arange(len(batch))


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

    def part(self, table: Table) -> Table:
        return table.take(self.rows).take_features(self.features)

    def effects(self, part: Table, tested: bool = False) -> Effects:
        rows = _independent_rows(self.design)
        part, design = part.take(rows), self.design.take(rows)
        batch, phenotype = design.need("batch"), design.phenotype
        seed = self.random_seed if tested else None
        matrices = {
            BRAY_CURTIS: braycurtis(part.proportions().detections),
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
        accuracy = batch_accuracy(part, batch, self.random_seed, design.replicates)
        return Effects(on_batch, on_phenotype, accuracy, gowers, part.sample_ids)
