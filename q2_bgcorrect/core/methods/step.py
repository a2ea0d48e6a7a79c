"""The contract of every transform and correction.

A step is a dataclass. Its fields are its settings, and what it learns goes in attributes whose
names end in an underscore. Those are numbers, text, lists of either, or numpy arrays, so that a
fitted step can be saved with no pickle.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd

from ..runtime.errors import InputError
from ..runtime.parallel import sum_over_rows
from ..runtime.resources import require_memory
from ..study import checks
from ..study.design import Design
from ..study.design_checks import (
    require_no_lone_samples,
    require_replicates,
    require_separable,
    require_several_batches,
)
from ..study.encoding import members
from ..study.table import ABUNDANCES, Origin, Scale, Table

AnyStep = TypeVar("AnyStep", bound="Step")
Learnt = TypeVar("Learnt")
NO_DESIGN = Design()
ROLE_NAMES = {"replicates": "`replicates` (in lodo-evaluate, `subject`)"}


@dataclass(eq=False)
class Step(ABC):
    name: ClassVar[str]  # Its action's name. Naming a class enters it in the registry.
    citations: ClassVar[tuple[str, ...]] = ()
    takes: ClassVar[frozenset[Scale]]
    gives: ClassVar[Scale | None] = None  # None: the scale that it took.
    models_counts: ClassVar[bool] = False  # Refuses fractional values.
    working_copies: ClassVar[float] = 1.5  # Peak memory beyond the input, in dense tables.

    def fit(self: AnyStep, table: Table, design: Design = NO_DESIGN) -> AnyStep:
        self.check_table(table)
        self.check_design(table, design)
        self._fit(table, design)
        return self

    def transform(self, table: Table, design: Design = NO_DESIGN) -> Table:
        """Treat a table that has the fitted features, in the fitted order."""
        self.check_table(table)
        return table.with_values(self._transform(table, design), self.gives)

    def fit_transform(self, table: Table, design: Design = NO_DESIGN) -> Table:
        return self.fit(table, design).transform(table, design)

    def check_design(self, table: Table, design: Design) -> None:  # noqa: B027
        """Refuse, before any heavy work, a design that cannot be fitted."""

    @abstractmethod
    def _fit(self, table: Table, design: Design) -> None: ...

    @abstractmethod
    def _transform(self, table: Table, design: Design) -> np.ndarray: ...

    def notes(self) -> list[str]:
        """Sentences on the fit that a report must show."""
        return []

    def state(self) -> dict[str, Any]:
        """Everything learnt."""
        return {key: value for key, value in vars(self).items() if key.endswith("_")}

    def check_table(self, table: Table) -> None:
        if self.models_counts:
            checks.require_whole_counts(table, self.name)
        if table.scale not in self.takes:
            kinds = " or ".join(sorted(scale.value for scale in self.takes))
            raise InputError(
                f"{self.name} takes a FeatureTable[{kinds}], and this is a "
                f"FeatureTable[{table.scale.value}]. Choose another method."
            )
        require_memory(
            self.working_copies * table.values.nbytes,
            f"{self.name} on {table.shape[0]:,} samples x {table.shape[1]:,} features",
        )


@dataclass(eq=False)
class Transform(Step):
    """From counts or proportions to unconstrained values, one sample at a time once fitted."""

    takes = ABUNDANCES
    gives = Scale.UNCONSTRAINED
    log_base: ClassVar[float | None]  # None: the values stay on a linear scale.

    def transform(self, table: Table, design: Design = NO_DESIGN) -> Table:
        result = super().transform(table, design)
        values = result.values
        squares = sum_over_rows(table.shape, lambda rows: np.vdot(values[rows], values[rows]))
        origin = Origin(self.name, asdict(self), self.log_base, float(squares) / values.size)
        return replace(result, origin=origin)


@dataclass(eq=False)
class Correction(Step):
    """Removes unwanted variation. The declarations decide where a recipe may use it."""

    takes = frozenset({Scale.UNCONSTRAINED})
    needs: ClassVar[frozenset[str]] = frozenset()  # Fields of `Design` that it cannot do without.
    protects: ClassVar[bool] = False  # Heeds `Design.protect`, for the fitted samples only.
    removes_confounders: ClassVar[bool] = False  # Heeds `Design.confounders`.
    treats_new_samples: ClassVar[bool] = False  # Of known batches, given no label of theirs.
    treats_new_batches: ClassVar[bool] = False
    keeps_zeros: ClassVar[bool] = True  # Of a correction that gives counts or proportions.
    after: ClassVar[tuple[str, ...] | None] = None  # Transforms to offer it with; None: all logs.

    @property
    def roles_needed(self) -> frozenset[str]:
        """`needs`, and whatever these settings add to it."""
        return self.needs

    @property
    def lone_sample_advice(self) -> str | None:
        """What else to do about a batch of one sample, or None if such a batch is welcome."""
        return "merge small batches"

    def per_batch(
        self,
        batch: pd.Series,
        stored: Callable[[int], Learnt],
        estimate: Callable[[np.ndarray], Learnt],
    ) -> list[Learnt]:
        """For each level: `stored(its place in batches_)`, or if new, `estimate(its rows)`."""
        known = vars(self)["batches_"]
        if self.lone_sample_advice:
            new = batch[~batch.isin(known)]
            require_no_lone_samples(new, self.lone_sample_advice)
        return [
            stored(known.index(level)) if level in known else estimate(rows)
            for level, rows in members(batch).items()
        ]

    def check_design(self, table: Table, design: Design) -> None:
        for role in sorted(self.roles_needed):
            if getattr(design, role) is None:
                raise InputError(
                    f"{self.name} needs {ROLE_NAMES.get(role, f'`{role}`')}, and none was given."
                )
        if "replicates" in self.roles_needed:
            require_replicates(design.need("replicates"))
        if "batch" in self.needs:
            batch = design.need("batch")
            require_several_batches(batch)
            if self.lone_sample_advice:
                require_no_lone_samples(batch, self.lone_sample_advice)
            if self.protects:
                require_separable(batch.to_frame(), design.protect)
            checks.require_shared_features(table, batch)
