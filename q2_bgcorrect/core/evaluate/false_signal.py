"""What a correction makes appear when the phenotype is shuffled within batches.

Shuffling keeps each batch's make-up and each subject's repeats, and removes every true effect, so
any association is false.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from ..methods.recipe import Recipe
from ..study.design import Design
from ..study.exchange import groupings_beside, shuffled_rows, strata_of
from ..study.table import Table
from .rank_tests import FALSE_DISCOVERY_RATE, TESTED_PREVALENCE, RankTest, discoveries

SHUFFLES = 40
PROTECTED_SHUFFLES = 5  # Each of these needs a correction of its own.


@dataclass(frozen=True)
class FalseSignal:
    associations: float
    rate: float  # The share of features with p < 0.05.
    error: float  # Its standard error over the shuffles.


class AssociationTests:
    """Tests the common features, among the samples that have a phenotype."""

    def __init__(self, table: Table, design: Design, random_seed: int) -> None:
        self.table, self.design, self.random_seed = table, design, random_seed
        self.phenotype = design.need("phenotype")
        self.known = np.flatnonzero(self.phenotype.notna())
        self.common = np.flatnonzero(table.prevalences >= TESTED_PREVALENCE)
        known = design.take(self.known)
        phenotype, technical = known.need("phenotype"), list(map(known.filled, known.technical))
        groupings = groupings_beside(phenotype, known.groupings)
        self.pooled, self.within = (strata_of(phenotype, groupings, by) for by in ([], technical))
        self._pooled_test = lru_cache(1)(self._test)  # Each table is asked about twice in a row.
        # Those that hold within the uncorrected batches, so that no batch effect made them.
        self.trusted = self._found(RankTest(self._values(table), self.within, technical))

    def _values(self, table: Table) -> np.ndarray:
        values = table.proportions().values.take(self.known).take_features(self.common).dense()
        return values.astype(np.float32).astype(float)

    def _test(self, table: Table) -> RankTest:
        return RankTest(self._values(table), self.pooled)

    def _found(self, test: RankTest) -> np.ndarray:
        return discoveries(test.p_values(self.phenotype.iloc[self.known]))

    def kept(self, corrected: Table) -> int:
        """How many trusted associations a test of the pooled, corrected samples finds."""
        return int((self._found(self._pooled_test(corrected)) & self.trusted).sum())

    def _shuffles(self, count: int) -> Iterator[pd.Series]:
        rng, order = np.random.default_rng(self.random_seed), np.arange(len(self.phenotype))
        for sources in shuffled_rows(self.within, len(self.known), count, rng):
            order[self.known] = self.known[sources]
            yield self.phenotype.iloc[order].set_axis(self.phenotype.index)

    def _summary(self, tests: list[tuple[RankTest, pd.Series]]) -> FalseSignal:
        if not len(self.common):
            return FalseSignal(np.nan, np.nan, np.nan)
        p = np.array([test.p_values(shuffled.iloc[self.known]) for test, shuffled in tests])
        found = np.mean([discoveries(row).sum() for row in p])
        rates = pd.Series((p < FALSE_DISCOVERY_RATE).mean(axis=1))
        return FalseSignal(float(found), rates.mean(), rates.sem())

    def false_signal(self, corrected: Table) -> FalseSignal:
        """Of a correction that did not see the phenotype, and so would not change."""
        test = self._pooled_test(corrected)
        return self._summary([(test, shuffled) for shuffled in self._shuffles(SHUFFLES)])

    def protected_false_signal(self, recipe: Recipe) -> tuple[FalseSignal, FalseSignal | None]:
        """Correct again with each shuffle protected; and without the phenotype, if that can be."""
        protect, name = self.design.need("protect"), self.phenotype.name

        def corrected(columns: pd.DataFrame) -> Table:
            design = replace(self.design, protect=columns if columns.size else None)
            return recipe.fresh().fit_abundances(self.table, design)

        tests = [
            (self._test(corrected(protect.assign(**{name: shuffled}))), shuffled)
            for shuffled in self._shuffles(PROTECTED_SHUFFLES)
        ]
        others = protect.drop(columns=name)
        blind = None if recipe.uses_labels and not others.size else corrected(others)
        return self._summary(tests), None if blind is None else self.false_signal(blind)


@dataclass(frozen=True)
class Protection:
    """False signal for one protected column."""

    column: str
    protected: FalseSignal
    unprotected: FalseSignal | None

    @property
    def excess(self) -> float:
        expected = self.unprotected.rate if self.unprotected else FALSE_DISCOVERY_RATE
        return self.protected.rate - max(expected, FALSE_DISCOVERY_RATE)


def check_protection(
    recipe: Recipe, table: Table, design: Design, random_seed: int
) -> list[Protection]:
    """Shuffle each protected column in turn."""
    if design.protect is None or not recipe.protects:
        return []
    tests = (
        AssociationTests(table, replace(design, phenotype=c), random_seed)
        for _, c in design.protect.items()
    )
    return [Protection(test.phenotype.name, *test.protected_false_signal(recipe)) for test in tests]
