"""Log counts per million, as edgeR computes them (Robinson et al. 2010)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...numerics.matrix import Matrix
from ...runtime.errors import InputError
from ...study.design import Design
from ...study.table import Scale, Table
from ..step import Transform
from ..stored_form import Stored


@dataclass(eq=False)
class LogCpm(Transform):
    """log2(1e6 (y + c) / (n + 2c)), for a library of n reads and c = prior_count n / mean n."""

    name = "log-cpm"
    citations = ("robinson2010",)
    takes = frozenset({Scale.COUNTS})
    log_base = 2.0
    stored_form: ClassVar = {"prior_share": Stored("prior_share_", float)}

    prior_count: float = 2.0

    def check_table(self, table: Table) -> None:
        super().check_table(table)
        if not table.holds_reads:
            raise InputError(
                "log-cpm adds reads to each count, and this table holds percentages or "
                "proportions. Give it raw counts, or use clr."
            )

    def _fit(self, table: Table, design: Design) -> None:
        self.prior_share_ = float(self.prior_count * table.shape[0] / table.values.totals.sum())

    def _transform(self, table: Table, design: Design) -> Matrix:
        gain = 1e6 / (1 + 2 * self.prior_share_)
        return table.detections.mapped(
            lambda reads, total: np.log2((reads / total + self.prior_share_) * gain),
            np.where(table.values.totals > 0, table.values.totals, 1),
        )
