"""What a correction makes appear when the phenotype is shuffled within batches.

Shuffling keeps each batch's make-up and removes every true effect, so any association is false.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from ..methods.recipe import Recipe
from ..study.columns import prune
from ..study.design import Design
from ..study.encoding import members
from ..study.table import Table
from .rank_tests import FALSE_DISCOVERY_RATE, TESTED_PREVALENCE, RankTest, discoveries

SHUFFLES = 5


@dataclass(frozen=True)
class FalseSignal:
    associations: float
    rate: float  # The share of features with p < 0.05.


class AssociationTests:
    """Tests the common features, among the samples that have a phenotype."""

    def __init__(self, table: Table, design: Design, random_seed: int) -> None:
        self.table, self.design, self.random_seed = table, design, random_seed
        self.phenotype = design.need("phenotype")
        self.known = np.flatnonzero(self.phenotype.notna())
        self.common = np.flatnonzero(table.prevalences >= TESTED_PREVALENCE)
        self.batch = prune(design.need("batch").iloc[self.known])
        self._pooled_test = lru_cache(1)(self._test)  # Each table is asked about twice in a row.
        # Those that hold within the uncorrected batches, so that no batch effect made them.
        self.trusted = self._found(self._test(table, self.batch))

    def _test(self, table: Table, strata: pd.Series | None = None) -> RankTest:
        values = table.proportions().values.take(self.known).take_features(self.common).dense()
        return RankTest(values.astype(np.float32).astype(float), strata)

    def _found(self, test: RankTest) -> np.ndarray:
        return discoveries(test.p_values(self.phenotype.iloc[self.known]))

    def kept(self, corrected: Table) -> int:
        """How many trusted associations a test of the pooled, corrected samples finds."""
        return int((self._found(self._pooled_test(corrected)) & self.trusted).sum())

    def _shuffles(self) -> Iterator[pd.Series]:
        rng = np.random.default_rng(self.random_seed)
        for _ in range(SHUFFLES):
            order = np.arange(len(self.phenotype))
            for rows in members(self.batch).values():
                order[self.known[rows]] = rng.permutation(self.known[rows])
            yield self.phenotype.iloc[order].set_axis(self.phenotype.index)

    def _summary(self, tests: list[tuple[RankTest, pd.Series]]) -> FalseSignal:
        if not len(self.common):
            return FalseSignal(np.nan, np.nan)
        p = np.array([test.p_values(shuffled.iloc[self.known]) for test, shuffled in tests])
        found = np.mean([discoveries(row).sum() for row in p])
        return FalseSignal(float(found), float((p < FALSE_DISCOVERY_RATE).mean()))

    def false_signal(self, corrected: Table) -> FalseSignal:
        """Of a correction that did not see the phenotype, and so would not change."""
        test = self._pooled_test(corrected)
        return self._summary([(test, shuffled) for shuffled in self._shuffles()])

    def protected_false_signal(self, recipe: Recipe) -> tuple[FalseSignal, FalseSignal | None]:
        """Correct again with each shuffle protected; and without the phenotype, if that can be."""
        protect, name = self.design.need("protect"), self.phenotype.name

        def corrected(columns: pd.DataFrame) -> Table:
            design = replace(self.design, protect=columns if columns.size else None)
            return recipe.fresh().fit_abundances(self.table, design)

        tests = [
            (self._test(corrected(protect.assign(**{name: shuffled}))), shuffled)
            for shuffled in self._shuffles()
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
