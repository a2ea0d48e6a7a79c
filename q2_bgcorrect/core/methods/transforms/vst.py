"""DESeq2's variance-stabilising transform (Love et al. 2014), blind to the design."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ...numerics.matrix import Matrix
from ...numerics.negative_binomial.dispersion import GRID, Grid, maximise, profile
from ...numerics.negative_binomial.glm import Model, Observations
from ...numerics.sparse import Sparse
from ...runtime.errors import InputError
from ...runtime.parallel import pmap
from ...study.design import Design
from ...study.size import Size
from ...study.table import Scale, Table
from ..step import Transform
from ..stored_form import Stored

LEAST_MEAN = 0.5
MOST_ROUNDS, MOST_STEPS = 20, 25
OUTLYING = (1e-4, 15.0)  # Dispersions outside these multiples of the trend do not shape it.


def _dispersions(counts: Matrix, sizes: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Each feature's own, or 0 if it varies no more than a Poisson variable."""
    largest = max(10, len(sizes))
    grid = Grid(size=2 * math.ceil(np.log2(largest / GRID.smallest) / 2) + 1)
    model = Model.of(sizes, None)

    def best(part: slice) -> np.ndarray:
        fitted = np.maximum(np.outer(sizes, means[part]), LEAST_MEAN)
        cells = Observations(counts.feature_block(part), np.ones(1))
        # DESeq2's search never leaves a start of zero, which it takes from these two moments.
        normalised, floor = cells.counts / sizes[:, None], np.maximum(means[part], 1)
        spread = np.square(normalised - floor).mean(axis=0) > floor
        spread &= normalised.var(axis=0, ddof=1) > means[part] * np.mean(1 / sizes)
        return maximise(profile(cells, fitted, model, grid), grid)[0] * spread

    found = np.concatenate(pmap(best, model.feature_blocks(len(means))))
    return np.where(found > grid.smallest, np.minimum(found, largest), 0.0)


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
            coefficients[0] = max(coefficients[0], GRID.smallest)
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
    stored_form: ClassVar = {
        "log_centres": Stored("log_centres_", float, "features"),
        "log_scale": Stored("log_scale_", float),
        "trend": Stored("trend_", float, "trend terms"),
    }

    def memory(self, size: Size) -> float:
        return 2 * size.sparse

    def _fit(self, table: Table, design: Design) -> None:
        counts, (n_samples, width) = table.detections, table.shape
        logs = counts.summed(lambda cells: np.bincount(cells.features, np.log(cells.values), width))
        self.log_centres_, self.log_scale_ = logs / n_samples, 0.0
        sizes = self.size_factors(counts)
        self.log_scale_ = float(np.log(sizes).mean())
        sizes /= np.exp(self.log_scale_)

        means = counts.weighted_sums(1 / sizes[None])[0] / n_samples
        dispersions = _dispersions(counts, sizes, means) if len(sizes) > 1 else np.zeros(1)
        if np.count_nonzero(dispersions) < 2:
            raise InputError(
                "vst needs features that vary more than counting alone explains, and this table "
                "has fewer than two. Use `clr` or `log-cpm`."
            )
        self.trend_ = _trend(means[dispersions > 0], dispersions[dispersions > 0])

    def size_factors(self, counts: Sparse) -> np.ndarray:
        def log_sizes(rows: slice) -> list[Any]:
            cells = counts.entries(rows)
            ratios = np.log(cells.values) - self.log_centres_[cells.features]
            return [
                np.median(own) if len(own) else 0.0
                for own in np.split(ratios, cells.lengths.cumsum()[:-1])
            ]

        return np.exp(np.concatenate(pmap(log_sizes, counts.parts())) - self.log_scale_)

    def _transform(self, table: Table, design: Design) -> Matrix:
        asymptotic, extra_poisson = self.trend_

        def stabilised(counts: np.ndarray, gains: np.ndarray) -> np.ndarray:
            scaled = counts * gains
            roots = np.sqrt(scaled) + np.sqrt(scaled + (1 + extra_poisson))
            return 2 * np.log2(roots) - np.log2(4 * asymptotic)

        return table.detections.mapped(stabilised, asymptotic / self.size_factors(table.detections))
