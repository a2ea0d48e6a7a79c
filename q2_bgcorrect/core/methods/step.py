"""The contract of every transform and correction.

A step is a dataclass. Its fields are its settings, and what it learns goes in attributes whose
names end in an underscore. One that can be saved lists those in `stored_form`, and keeps in
`constants` each tunable number on which its treatment of later samples depends.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from enum import Enum
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
import pandas as pd

from ..numerics.cells import Rule
from ..numerics.matrix import Matrix
from ..runtime.commands import Source
from ..runtime.errors import InputError, name_some
from ..runtime.findings import Finding
from ..study import checks
from ..study.design import Design
from ..study.design_checks import (
    require_no_lone_samples,
    require_replicates,
    require_separable,
    require_several_batches,
)
from ..study.encoding import members
from ..study.overlap import require_shared_features
from ..study.size import Size
from ..study.table import ABUNDANCES, Origin, Scale, Table
from .abundances import refilled
from .stored_form import NoConstants, Stored

AnyStep = TypeVar("AnyStep", bound="Step")
Learnt = TypeVar("Learnt")
NO_DESIGN = Design()


class NewBatch(Enum):
    """What became of a batch that the fit did not know. Each is a kind of finding."""

    ESTIMATED = "new-batches"
    NOT_MODELLED = "new-batches-not-modelled"  # The correction has no term for a batch.
    UNBIASED = "new-batches-unbiased"
    UNLIKE = "new-batches-unlike"


@dataclass(eq=False)
class Step(ABC):
    name: ClassVar[str]  # Its action's name. Naming a class enters it in the registry.
    citations: ClassVar[tuple[str, ...]] = ()
    takes: ClassVar[frozenset[Scale]]
    gives: ClassVar[Scale | None] = None  # None: the scale that it took.
    models_counts: ClassVar[bool] = False  # Refuses fractional values.
    stored_form: ClassVar[dict[str, Stored]] = {}
    constants = cast(Any, NoConstants())  # A saved step brings its own.

    def fit(self: AnyStep, table: Table, design: Design = NO_DESIGN) -> AnyStep:
        self.check_table(table)
        self.check_design(table, design)
        self.feature_ids_ = table.feature_ids
        self._fit(table, design)
        return self

    def transform(self, table: Table, design: Design = NO_DESIGN) -> Table:
        """Treat a table that has the fitted features, in the fitted order."""
        self.check_fitted(table)
        return table.with_values(self._transform(table, design), self.gives)

    def fit_transform(self, table: Table, design: Design = NO_DESIGN) -> Table:
        return self.fit(table, design).transform(table, design)

    def check_design(self, table: Table, design: Design) -> None:  # noqa: B027
        """Refuse, before any heavy work, a design that cannot be fitted."""

    @abstractmethod
    def _fit(self, table: Table, design: Design) -> None: ...

    @abstractmethod
    def _transform(self, table: Table, design: Design) -> Matrix: ...

    def findings(self) -> list[Finding]:
        """What a report must show of the fit."""
        return []

    def memory(self, size: Size) -> float:
        """The peak bytes of `fit_transform`, beyond its input."""
        return size.sparse

    def check_table(self, table: Table) -> None:
        if self.models_counts:
            checks.require_whole_counts(table, self.name)
        if table.scale not in self.takes:
            kinds = " or ".join(sorted(scale.value for scale in self.takes))
            raise InputError(
                f"{self.name} takes a FeatureTable[{kinds}], and this is a "
                f"FeatureTable[{table.scale.value}]. Choose another method."
            )

    def check_fitted(self, table: Table) -> None:
        """Refuse a table that the fit does not apply to."""
        self.check_table(table)
        fitted, given = self.feature_ids_, table.feature_ids
        if not fitted.equals(given):
            differing = fitted.symmetric_difference(given)
            how = f"differ in {name_some(differing)}" if len(differing) else "are in another order"
            raise InputError(
                f"{self.name} treats only the features that it was fitted on, in that order, and "
                f"this table's {how}. Match them by ID first."
            )


@dataclass(eq=False)
class Transform(Step):
    """From counts or proportions to unconstrained values, one sample at a time once fitted.

    The result of a sparse table is as sparse, since all of a sample's zeros become one number.
    """

    takes = ABUNDANCES
    gives = Scale.UNCONSTRAINED
    log_base: ClassVar[float | None]  # None: the values stay on a linear scale.

    def transform(self, table: Table, design: Design = NO_DESIGN) -> Table:
        result = super().transform(table, design)
        mean_square = result.values.sum_of_squares() / math.prod(table.shape)
        return replace(result, origin=Origin(self.name, asdict(self), self.log_base, mean_square))


@dataclass(eq=False)
class Correction(Step):
    """Removes unwanted variation. The declarations decide where a recipe may use it."""

    needs: ClassVar[frozenset[str]] = frozenset()  # Fields of `Design` that it cannot do without.
    protects: ClassVar[bool] = False  # Heeds `Design.protect`.
    protects_by_batch: ClassVar[bool] = False  # By its make-up, so later samples need no label.
    removes_confounders: ClassVar[bool] = False  # Heeds `Design.confounders`.
    is_bounded: ClassVar[bool] = False  # Its abundances already meet `abundances.held_to`.
    treats_new_samples: ClassVar[bool] = False  # Of known batches, given no label of theirs.
    treats_new_batches: ClassVar[bool] = False
    keeps_zeros: ClassVar[bool] = True  # Of a correction that gives counts or proportions.
    keeps_features: ClassVar[bool] = True  # Otherwise it gives features of its own, such as axes.
    tuned_by_prediction: ClassVar[bool] = False  # Has a setting `learner`, to try its options on.
    after: ClassVar[tuple[str, ...] | None] = None  # Transforms to offer it with; None: all logs.

    def transform(self, table: Table, design: Design = NO_DESIGN) -> Table:
        result = super().transform(table, design)
        if result.scale not in ABUNDANCES:
            return result
        return result.with_values(refilled(result.detections, table))

    @property
    def components_removed(self) -> int | None:
        """Of a fitted correction that removes principal components."""
        return None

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
        new = batch[~batch.isin(known)]
        self.new_batches_ = dict.fromkeys(new.unique(), NewBatch.ESTIMATED)
        if self.lone_sample_advice:
            require_no_lone_samples(new, Source.ABUNDANCES, self.lone_sample_advice)
        return [
            stored(known.index(level)) if level in known else estimate(rows)
            for level, rows in members(batch).items()
        ]

    def check_design(self, table: Table, design: Design) -> None:
        for role in sorted(self.roles_needed):
            if getattr(design, role) is None:
                raise InputError(f"{self.name} needs `{role}`, and none was given.")
        if "replicates" in self.roles_needed:
            require_replicates(design.need("replicates"))
        if "batch" in self.needs:
            batch = design.need("batch")
            require_several_batches(batch)
            if self.lone_sample_advice:
                require_no_lone_samples(batch, design.source, self.lone_sample_advice)
            if self.protects:
                require_separable(batch.to_frame(), design.protect)
            require_shared_features(table, batch)


@dataclass(eq=False)
class LogScaleCorrection(Correction):
    """Corrects by a rule for any cell, so that a recipe can ask for the detections alone."""

    takes = frozenset({Scale.UNCONSTRAINED})

    def rule(self, table: Table, design: Design) -> Rule:
        self.check_fitted(table)
        return self._rule(table, design)

    @abstractmethod
    def _rule(self, table: Table, design: Design) -> Rule: ...

    def _transform(self, table: Table, design: Design) -> Matrix:
        return table.values.everywhere(self._rule(table, design))

    def memory(self, size: Size) -> float:
        """Without the corrected values, whose size depends on where they are wanted."""
        return size.per_feature(50)


def subtracting(scores: np.ndarray, loadings: np.ndarray) -> Rule:
    """The rule that takes out `scores @ loadings`."""
    return lambda cells: cells.values - cells.product(scores, loadings)
