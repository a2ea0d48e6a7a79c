"""Proportions, their logarithm, and the centred log-ratio (Aitchison 1982; Briscoe et al. 2022)."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...numerics.matrix import Matrix
from ...runtime.errors import InputError
from ...study.design import Design
from ...study.table import Scale, Table
from ..step import Transform
from ..stored_form import Stored

PSEUDOCOUNT_SHARE = 0.65


@dataclass(eq=False)
class Proportions(Transform):
    """Each sample scaled to sum to 1, for corrections that work on a linear scale."""

    name = "proportions"
    log_base = None

    def _fit(self, table: Table, design: Design) -> None:
        pass

    def _transform(self, table: Table, design: Design) -> Matrix:
        return table.detections.closed()


@dataclass(eq=False)
class Log(Transform):
    """log(x + c), for proportions x.

    By default c is 0.65 times the smallest non-zero proportion. A given `pseudocount` is in the
    table's own units: reads for counts, and a proportion otherwise.
    """

    name = "log"
    citations: ClassVar[tuple[str, ...]] = ("briscoe2022",)
    log_base = math.e
    centred: ClassVar[bool] = False
    stored_form: ClassVar = {"pseudocount": Stored("pseudocount_", float)}

    pseudocount: float | None = None

    def _fit(self, table: Table, design: Design) -> None:
        if self.pseudocount is None:
            self.pseudocount_ = PSEUDOCOUNT_SHARE * _smallest_proportion(table)
            return
        if self.pseudocount >= 1 and table.scale is Scale.PROPORTIONS:
            raise InputError(
                f"A pseudocount of {self.pseudocount:g} would swamp proportions that sum to 1. "
                "Leave it unset, or give a value near the smallest proportion, "
                f"{_smallest_proportion(table):.2g}."
            )
        if self.pseudocount == 0 and table.values.density < 1:
            raise InputError(
                "The table has zeros, which have no logarithm. "
                "Give a pseudocount above 0, or leave it unset."
            )
        self.pseudocount_ = self.pseudocount

    def _transform(self, table: Table, design: Design) -> Matrix:
        added, totals = self.pseudocount_, table.values.totals
        if self.pseudocount is not None and table.scale is Scale.COUNTS:
            padded = totals + added * table.shape[1]
            return table.detections.mapped(
                lambda x, total: np.log((x + added) / total), padded, self.centred
            )
        return table.detections.mapped(
            lambda x, total: np.log(x / total + added),
            np.where(totals > 0, totals, 1),
            self.centred,
        )


@dataclass(eq=False)
class Clr(Log):
    """log(x + c) less its mean over the sample's features."""

    name = "clr"
    citations = ("aitchison1982", "briscoe2022")
    centred = True


def _smallest_proportion(table: Table) -> float:
    filled = table.detections.lengths > 0
    least = table.detections.by_sample(np.minimum)
    return float((least[filled] / table.values.totals[filled]).min())
