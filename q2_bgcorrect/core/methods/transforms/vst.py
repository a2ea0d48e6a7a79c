"""DESeq2's variance-stabilising transform (Love et al. 2014), blind to the design."""

from dataclasses import dataclass

import numpy as np

from ...numerics.negative_binomial.dispersion import GRID, maximise, profile
from ...numerics.negative_binomial.glm import Cells, Model
from ...runtime.errors import InputError
from ...runtime.parallel import fill_rows, pmap, sum_over_rows
from ...study.design import Design
from ...study.table import Scale, Table
from ..step import Transform

LEAST_MEAN = 0.5
MOST_ROUNDS, MOST_STEPS = 20, 25
OUTLYING = (1e-4, 15.0)  # Dispersions outside these multiples of the trend do not shape it.


def _dispersions(counts: np.ndarray, sizes: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Each feature's own, or 0 if it varies no more than a Poisson variable."""
    largest = max(10, len(sizes))
    grid = GRID[0] * 2.0 ** np.arange(2 * np.ceil(np.log2(largest / GRID[0]) / 2) + 1)
    model = Model.of(sizes, None)

    def best(part: slice) -> np.ndarray:
        fitted = np.maximum(np.outer(sizes, means[part]), LEAST_MEAN)
        cells = Cells(np.ascontiguousarray(counts[:, part]), np.ones(1))
        # DESeq2's search never leaves a start of zero, which it takes from these two moments.
        normalised, floor = cells.counts / sizes[:, None], np.maximum(means[part], 1)
        spread = np.square(normalised - floor).mean(axis=0) > floor
        spread &= normalised.var(axis=0, ddof=1) > means[part] * np.mean(1 / sizes)
        return maximise(profile(cells, fitted, model, grid), grid)[0] * spread

    found = np.concatenate(pmap(best, model.feature_blocks(len(means))))
    return np.where(found > grid[0], np.minimum(found, largest), 0.0)


def _trend(means: np.ndarray, dispersions: np.ndarray) -> np.ndarray:
    """(a, b) of dispersion = a + b / mean, by gamma regression with neither below 0."""
    from scipy.optimize import nnls

    terms = np.column_stack([np.ones(len(means)), 1 / means])
    coefficients = np.array([0.1, 1.0])
    for _ in range(MOST_ROUNDS):
        ratios, before = dispersions / (terms @ coefficients), coefficients
        used = (ratios > OUTLYING[0]) & (ratios < OUTLYING[1])
        used = used if used.sum() >= 2 else ratios > 0
        for _ in range(MOST_STEPS):
            fitted, previous = terms[used] @ coefficients, coefficients
            coefficients = nnls(terms[used] / fitted[:, None], dispersions[used] / fitted)[0]
            coefficients[0] = max(coefficients[0], GRID[0])
            if np.allclose(coefficients, previous, 1e-5, 0):
                break
        if np.allclose(coefficients, before, 1e-3, 0):
            break
    return coefficients


@dataclass(eq=False)
class Vst(Transform):
    """The integral of 1 / SD for a variance of (1 + b) q + a q², at normalised counts q.

    Size factors are medians of ratios among each sample's non-zero counts (`poscounts`).
    """

    name = "vst"
    citations = ("love2014",)
    takes = frozenset({Scale.COUNTS})
    models_counts = True
    log_base = 2.0

    def _fit(self, table: Table, design: Design) -> None:
        counts = table.values
        logs = sum_over_rows(table.shape, lambda rows: np.log(np.maximum(counts[rows], 1)).sum(0))
        self.log_centres_, self.log_scale_ = logs / len(counts), 0.0
        sizes = self.size_factors(counts)
        self.log_scale_ = float(np.log(sizes).mean())
        sizes /= np.exp(self.log_scale_)

        means = (1 / sizes) @ counts / len(counts)
        dispersions = _dispersions(counts, sizes, means) if len(sizes) > 1 else np.zeros(1)
        if np.count_nonzero(dispersions) < 2:
            raise InputError(
                "vst needs features that vary more than counting alone explains, and this table "
                "has fewer than two. Use `clr` or `log-cpm`."
            )
        self.trend_ = _trend(means[dispersions > 0], dispersions[dispersions > 0])

    def size_factors(self, counts: np.ndarray) -> np.ndarray:
        def log_size(row: np.ndarray) -> float:
            seen = np.flatnonzero(row)
            return np.median(np.log(row[seen]) - self.log_centres_[seen]) if len(seen) else 0.0

        return np.exp(np.array([log_size(row) for row in counts]) - self.log_scale_)

    def _transform(self, table: Table, design: Design) -> np.ndarray:
        asymptotic, extra_poisson = self.trend_

        def stabilised(rows: slice) -> np.ndarray:
            counts = table.values[rows]
            scaled = counts * (asymptotic / self.size_factors(counts))[:, None]
            roots = np.sqrt(scaled) + np.sqrt(scaled + (1 + extra_poisson))
            return 2 * np.log2(roots) - np.log2(4 * asymptotic)

        return fill_rows(table.shape, stabilised)
