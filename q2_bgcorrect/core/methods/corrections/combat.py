"""ComBat (Johnson et al. 2007), with a reference batch as in Zhang et al. 2018."""

from dataclasses import dataclass

import numpy as np

from ...numerics.empirical_bayes import shrink_location, shrink_nonparametric, shrink_parametric
from ...numerics.linear import fit_batches
from ...runtime.errors import InputError, counted
from ...runtime.parallel import fill_rows
from ...study.columns import find_level
from ...study.design import Design
from ...study.design_checks import require_no_lone_samples
from ...study.encoding import codes, model_matrix
from ...study.table import Table
from ..step import Correction

ROUNDING = 1e-12  # A standard deviation this small, relative to the values, is no variation.


@dataclass(eq=False)
class Combat(Correction):
    """y = a + X beta + sigma (gamma_b + delta_b e); the correction takes out gamma and delta.

    A feature that is constant in any batch has no scale there, and passes through unchanged.
    """

    name = "combat"
    citations = ("johnson2007", "zhang2018")
    needs = frozenset({"batch"})
    protects = True
    treats_new_samples = True
    treats_new_batches = True

    mean_only: bool = False
    parametric: bool = True
    reference_batch: str | None = None

    @property
    def lone_sample_advice(self) -> str | None:
        return None if self.mean_only else "use ComBat with `mean_only`"

    def _fit(self, table: Table, design: Design) -> None:
        batch = design.need("batch")
        self.batches_ = list(batch.cat.categories)
        pooled = slice(None)
        if self.reference_batch is not None:
            reference = self.batches_.index(find_level(batch, self.reference_batch))
            require_no_lone_samples(batch[codes(batch) == reference], "choose another reference")
            pooled = slice(reference, reference + 1)

        protected = model_matrix(design.protect, len(batch))
        fit = fit_batches(table.values, codes(batch), protected)
        raw = fit_batches(table.values, codes(batch), protected[:, :0]) if protected.size else fit
        sizes = fit.sizes[:, None]
        floor = sizes * (ROUNDING * np.abs(raw.locations)) ** 2
        varies = (np.minimum(fit.squares, raw.squares) > floor) | (sizes == 1)
        self.adjusted_ = varies.all(axis=0) & (fit.squares.sum(axis=0) > floor.sum(axis=0))
        if self.adjusted_.sum() < 2:
            raise InputError(
                f"ComBat needs at least two features that vary within every batch of "
                f"'{batch.name}', beyond what the protected columns explain. Merge small batches, "
                "protect fewer columns, or use `limma`."
            )
        self.slopes_ = fit.slopes
        self.centres_ = np.average(fit.locations[pooled], axis=0, weights=fit.sizes[pooled])
        self.variances_ = fit.squares[pooled].sum(axis=0) / fit.sizes[pooled].sum()
        maps = [
            self._affine_map(*stats)
            for stats in zip(fit.sizes, fit.locations, fit.squares, strict=True)
        ]
        self.gains_, self.shifts_ = np.array(maps).transpose(1, 0, 2)
        if self.reference_batch is not None:
            self.gains_[pooled], self.shifts_[pooled] = 1.0, 0.0

    def _affine_map(
        self, size: int, locations: np.ndarray, squares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """One batch's correction, as gain * value + shift for each feature."""
        gains, shifts = np.ones(len(locations)), np.zeros(len(locations))
        used = self.adjusted_ & ((squares > size * (ROUNDING * locations) ** 2) | (size == 1))
        if used.sum() < 2:
            return gains, shifts
        centres, deviations = self.centres_[used], np.sqrt(self.variances_[used])
        means = (locations[used] - centres) / deviations
        squares = squares[used] / deviations**2
        scales = np.ones(len(means)) if self.mean_only else squares / (size - 1)
        if not self.parametric:
            means, scales = shrink_nonparametric(means, squares, scales, size)
        elif self.mean_only:
            means = shrink_location(means, 1, 1)  # As in sva, which counts a batch as one sample.
        else:
            means, scales = shrink_parametric(means, squares, scales, size)
        gains[used] = scales**-0.5
        shifts[used] = centres - gains[used] * (centres + means * deviations)
        return gains, shifts

    def _transform(self, table: Table, design: Design) -> np.ndarray:
        batch = design.need("batch")

        def estimate(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values = table.values[rows]
            return self._affine_map(len(rows), values.mean(axis=0), len(rows) * values.var(axis=0))

        maps = self.per_batch(batch, lambda b: (self.gains_[b], self.shifts_[b]), estimate)
        gains, shifts = np.array(maps).transpose(1, 0, 2)
        positions, protected = codes(batch), model_matrix(design.protect, len(batch))

        def corrected(rows: slice) -> np.ndarray:
            gain = gains[positions[rows]]
            values = table.values[rows] * gain
            values += shifts[positions[rows]]
            if len(self.slopes_):
                values += (1 - gain) * (protected[rows] @ self.slopes_)
            return values

        return fill_rows(table.shape, corrected)

    def notes(self) -> list[str]:
        skipped = int((~self.adjusted_).sum())
        note = f"ComBat left {counted(skipped, 'feature')} unchanged, being constant in a batch."
        return [note] if skipped else []
