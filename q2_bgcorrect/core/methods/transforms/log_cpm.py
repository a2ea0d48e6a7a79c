"""Log counts per million, as edgeR computes them (Robinson et al. 2010)."""

from dataclasses import dataclass

import numpy as np

from ...runtime.parallel import fill_rows
from ...study.design import Design
from ...study.table import Scale, Table, close
from ..step import Transform


@dataclass(eq=False)
class LogCpm(Transform):
    """log2(1e6 (y + c) / (n + 2c)), for a library of n reads and c = prior_count n / mean n."""

    name = "log-cpm"
    citations = ("robinson2010",)
    takes = frozenset({Scale.COUNTS})
    log_base = 2.0

    prior_count: float = 2.0

    def _fit(self, table: Table, design: Design) -> None:
        self.prior_share_ = float(self.prior_count * table.shape[0] / table.values.sum())

    def _transform(self, table: Table, design: Design) -> np.ndarray:
        def logarithms(rows: slice) -> np.ndarray:
            shares = close(table.values[rows])
            shares += self.prior_share_
            shares *= 1e6 / (1 + 2 * self.prior_share_)
            return np.log2(shares, out=shares)

        return fill_rows(table.shape, logarithms)
