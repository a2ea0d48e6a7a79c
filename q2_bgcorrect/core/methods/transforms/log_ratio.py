"""Proportions, their logarithm, and the centred log-ratio (Aitchison 1982; Briscoe et al. 2022)."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...runtime.errors import InputError
from ...runtime.parallel import blocks, fill_rows, pmap
from ...study.design import Design
from ...study.table import Scale, Table, close
from ..step import Transform

PSEUDOCOUNT_SHARE = 0.65


@dataclass(eq=False)
class Proportions(Transform):
    """Each sample scaled to sum to 1, for corrections that work on a linear scale."""

    name = "proportions"
    log_base = None

    def _fit(self, table: Table, design: Design) -> None:
        pass

    def _transform(self, table: Table, design: Design) -> np.ndarray:
        return close(table.values)


@dataclass(eq=False)
class Log(Transform):
    """log(x + c), for proportions x.

    By default c is 0.65 times the smallest non-zero proportion. A given `pseudocount` is in the
    table's own units: reads for counts, and a proportion otherwise.
    """

    name = "log"
    citations: ClassVar[tuple[str, ...]] = ("briscoe2022",)
    log_base = math.e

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
        if self.pseudocount == 0 and not table.values.all():
            raise InputError(
                "The table has zeros, which have no logarithm. "
                "Give a pseudocount above 0, or leave it unset."
            )
        self.pseudocount_ = self.pseudocount

    def _transform(self, table: Table, design: Design) -> np.ndarray:
        in_reads = self.pseudocount is not None and table.scale is Scale.COUNTS

        def logarithms(rows: slice) -> np.ndarray:
            values = table.values[rows]
            shifted = close(values + self.pseudocount_) if in_reads else close(values)
            if not in_reads:
                shifted += self.pseudocount_
            return self._finish(np.log(shifted, out=shifted))

        return fill_rows(table.shape, logarithms)

    def _finish(self, logarithms: np.ndarray) -> np.ndarray:
        return logarithms


@dataclass(eq=False)
class Clr(Log):
    """log(x + c) less its mean over the sample's features."""

    name = "clr"
    citations = ("aitchison1982", "briscoe2022")

    def _finish(self, logarithms: np.ndarray) -> np.ndarray:
        logarithms -= logarithms.mean(axis=1, keepdims=True)
        return logarithms


def _smallest_proportion(table: Table) -> float:
    def smallest(rows: slice) -> float:
        values = table.values[rows]
        least = np.where(values > 0, values, np.inf).min(axis=1)
        return (least / values.sum(axis=1)).min()

    return float(min(pmap(smallest, blocks(*table.shape))))
