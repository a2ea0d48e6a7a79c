"""ComBat (Johnson et al. 2007), with a reference batch as in Zhang et al. 2018."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...numerics.cells import Rule
from ...numerics.empirical_bayes import (
    adjusted,
    affine_map,
    shrink_location,
    shrink_nonparametric,
    shrink_parametric,
)
from ...numerics.linear import fit_batches
from ...runtime.errors import InputError
from ...runtime.findings import Finding, note
from ...runtime.parallel import pmap
from ...study.columns import find_level
from ...study.design import Design
from ...study.design_checks import require_no_lone_samples
from ...study.encoding import codes, members, model_matrix
from ...study.size import Size
from ...study.table import Table
from ..step import LogScaleCorrection
from ..stored_form import BATCHES, Stored


@dataclass(frozen=True)
class Constants:
    rounding: float = 1e-12  # A standard deviation this small, relative to the values, is none.
    tolerance: float = 1e-8  # Of the empirical Bayes iteration.


@dataclass(eq=False)
class Combat(LogScaleCorrection):
    """y = a + X beta + sigma (gamma_b + delta_b e); the correction takes out gamma and delta.

    A feature that is constant in any batch has no scale there, and passes through unchanged.
    """

    name = "combat"
    citations = ("johnson2007", "zhang2018")
    needs = frozenset({"batch"})
    protects = True
    treats_new_samples = True
    treats_new_batches = True
    constants = Constants()
    stored_form: ClassVar = BATCHES | {
        "adjusted": Stored("adjusted_", bool, "features"),
        "centres": Stored("centres_", float, "features"),
        "variances": Stored("variances_", float, "features"),
        "slopes": Stored("slopes_", float, "protected terms", "features"),
        "gains": Stored("gains_", float, "batches", "features"),
        "shifts": Stored("shifts_", float, "batches", "features"),
    }

    mean_only: bool = False
    parametric: bool = True
    reference_batch: str | None = None

    @property
    def lone_sample_advice(self) -> str | None:
        return None if self.mean_only else "use ComBat with `mean_only`"

    def memory(self, size: Size) -> float:
        return size.per_feature(5 * size.batches + 30) + size.batches_at_once * 12

    def _fit(self, table: Table, design: Design) -> None:
        batch = design.need("batch")
        self.batches_ = list(batch.cat.categories)
        pooled = slice(None)
        if self.reference_batch is not None:
            reference = self.batches_.index(find_level(batch, self.reference_batch))
            require_no_lone_samples(
                batch[codes(batch) == reference], design.source, "choose another reference"
            )
            pooled = slice(reference, reference + 1)

        protected = model_matrix(design.protect, len(batch))
        fit = fit_batches(table.values, codes(batch), protected)
        squares, groups = np.empty(fit.means.shape), list(members(batch).values())

        def varies(code: int) -> np.ndarray:
            whole, squares[code] = fit.squares(table.values, code, groups[code])
            floor = self._floor(fit.sizes[code], fit.means[code])
            return (np.minimum(whole, squares[code]) > floor) | (fit.sizes[code] == 1)

        self.adjusted_ = np.all(pmap(varies, range(len(groups))), axis=0)
        self.adjusted_ &= squares.sum(axis=0) > sum(map(self._floor, fit.sizes, fit.means))
        if self.adjusted_.sum() < 2:
            raise InputError(
                f"ComBat needs at least two features that vary within every batch of "
                f"'{batch.name}', beyond what the protected columns explain. Merge small batches, "
                "protect fewer columns, or use `limma`."
            )
        self.slopes_ = fit.slopes
        self.centres_ = fit.sizes[pooled] @ fit.locations[pooled] / fit.sizes[pooled].sum()
        self.variances_ = squares[pooled].sum(axis=0) / fit.sizes[pooled].sum()
        self.gains_, self.shifts_ = np.empty_like(squares), np.empty_like(squares)
        for code, stats in enumerate(zip(fit.sizes, fit.locations, squares, strict=True)):
            self.gains_[code], self.shifts_[code] = self._affine_map(*stats)
        if self.reference_batch is not None:
            self.gains_[pooled], self.shifts_[pooled] = 1.0, 0.0

    def _floor(self, size: int, means: np.ndarray) -> np.ndarray:
        """The sums of squares that rounding alone could give."""
        return size * (self.constants.rounding * means) ** 2

    def _affine_map(
        self, size: int, locations: np.ndarray, squares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        def shrink(means: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            scales = np.ones(len(means)) if self.mean_only else squares / (size - 1)
            if not self.parametric:
                return shrink_nonparametric(means, squares, scales, size)
            if self.mean_only:  # As in sva, which counts a batch as one sample.
                return shrink_location(means, 1, 1), scales
            return shrink_parametric(means, squares, scales, size, self.constants.tolerance)

        gains, shifts = np.ones(len(locations)), np.zeros(len(locations))
        used = self.adjusted_ & ((squares > self._floor(size, locations)) | (size == 1))
        gains[used], shifts[used] = affine_map(
            locations[used],
            squares[used],
            self.centres_[used],
            np.sqrt(self.variances_[used]),
            shrink,
        )
        return gains, shifts

    def _rule(self, table: Table, design: Design) -> Rule:
        batch = design.need("batch")

        def estimate(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values = table.values.take(rows)
            return self._affine_map(len(rows), means := values.means(), values.squares_about(means))

        maps = self.per_batch(batch, lambda b: (self.gains_[b], self.shifts_[b]), estimate)
        gains, shifts = (np.array(part) for part in zip(*maps, strict=True))
        groups, protected = codes(batch), model_matrix(design.protect, len(batch))
        return lambda cells: adjusted(
            cells, cells.pick(gains, groups), cells.pick(shifts, groups), protected, self.slopes_
        )

    def findings(self) -> list[Finding]:
        skipped = int((~self.adjusted_).sum())
        return [note("combat-constant-features", features=skipped)] if skipped else []
