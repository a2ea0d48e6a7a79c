"""How much of a table each technical column explains, given the others and the subject."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..numerics.gower import Gower
from ..study.design import Design
from ..study.encoding import codes, is_inside
from .permutation import SIGNIFICANT, Statistic, Term

SCRAP = 0.1  # Of the size of the level that a typical sample is in.


@dataclass(frozen=True, eq=False)
class FactorEffect:
    name: str
    tests: dict[str, Statistic]  # R-squared, by distance.
    level: float  # The p-value that counts, given how many tests there are.
    given: list[str]
    holds: list[str]  # The factors that lie within it, and whose effects its R-squared includes.
    entangled: bool  # The others determine it together, so it is measured alone.
    n_samples: int
    n_units: int  # Independent ones.

    @property
    def detected(self) -> bool:
        return any(test.p_value <= self.level for test in self.tests.values())

    @property
    def outgrows_its_parts(self) -> bool:
        """Its plates, say, are too few for a test, but no shuffle of them gives more."""
        return (
            bool(self.holds) and not self.detected and all(t.unbeaten for t in self.tests.values())
        )

    @property
    def clearest(self) -> str:
        """The first distance on which it is detected, or else the first of all."""
        return min(self.tests, key=lambda distance: not self.tests[distance].p_value <= self.level)

    @property
    def tested(self) -> bool:
        return any(np.isfinite(test.p_value) for test in self.tests.values())

    @property
    def excess(self) -> float:
        """Its largest R-squared beyond chance."""
        return float(np.fmax.reduce([0, *(test.excess for test in self.tests.values())]))


class Factor:
    """One technical column of a design.

    It cannot be measured given a factor that lies within it, as plates lie within studies. It must
    then also stand out when whole plates are shuffled.
    """

    def __init__(self, column: pd.Series, design: Design) -> None:
        others = [other for other in design.technical if other.name != column.name]
        inner = [other for other in others if is_inside(design.filled(other), column)]
        excluded = {column.name, *(other.name for other in inner)}
        self.column = column
        self.given = [
            design.filled(c) for c in (*others, *design.protected) if c.name not in excluded
        ]
        self.term = Term(column, self.given, design.groupings)
        self.entangled = bool(self.given) and not self.term.models
        if self.entangled:
            self.given, self.term = [], Term(column, [], design.groupings)
        self.by_inner = {c.name: self._by_whole_levels(design.filled(c)) for c in inner}

    def _by_whole_levels(self, inner: pd.Series) -> Term:
        """Each level counts once, so scraps of a few samples would only add their noise."""
        sizes = np.bincount(codes(inner))[codes(inner)]
        return Term(self.column.mask(sizes < SCRAP * np.median(sizes)), self.given, [inner])

    def measure(
        self,
        gowers: dict[str, Gower],
        random_seed: int | None,
        level: float,
        finer: dict[str, FactorEffect],
    ) -> FactorEffect:
        tests = {key: self.term.measure(gower, random_seed, level) for key, gower in gowers.items()}
        for name, term in self.by_inner.items() if random_seed is not None else ():
            for key, gower in gowers.items():
                strict = term.measure(gower, random_seed, level)
                # Plates that are too few for a test, and that do not differ, are pooled.
                pooled = strict.unbeaten and not (name in finer and finer[name].detected)
                if not pooled and strict.p_value >= tests[key].p_value:
                    chance = max(strict.chance, tests[key].chance)
                    tests[key] = replace(strict, value=tests[key].value, chance=chance)
        return FactorEffect(
            self.column.name,
            tests,
            level,
            [column.name for column in self.given],
            list(self.by_inner),
            self.entangled,
            int(self.column.count()),
            self.term.n_units,
        )


def measure_factors(
    factors: list[Factor], gowers: dict[str, Gower], random_seed: int | None
) -> list[FactorEffect]:
    """With a seed they are tested, at a level that holds over all factors and distances."""
    level = SIGNIFICANT / len(gowers) / len(factors)
    found: dict[str, FactorEffect] = {}
    for factor in sorted(factors, key=lambda factor: len(factor.by_inner)):
        found[factor.column.name] = factor.measure(gowers, random_seed, level, found)
    return [found[factor.column.name] for factor in factors]
