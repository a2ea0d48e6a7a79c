"""MMUPHin's batch adjustment (Ma et al. 2022): ComBat on the detections alone."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_matrix

from ...numerics.cells import Entries
from ...numerics.empirical_bayes import adjusted, affine_map, shrink_parametric
from ...numerics.matrix import Matrix
from ...numerics.sparse import Sparse
from ...numerics.sparse_rows import row_of, stack_rows
from ...runtime.commands import COLLAPSE
from ...runtime.errors import InputError, name_some
from ...runtime.findings import Finding, note
from ...runtime.parallel import imap, pmap
from ...study.design import Design
from ...study.encoding import members, model_matrix
from ...study.size import Size
from ...study.table import ABUNDANCES, Table
from ..abundances import rescale
from ..step import Correction
from ..stored_form import BATCHES, Stored

SINGULAR = 1e-9
UNSTABLE_SHIFT = 5.0  # How far a batch effect may lie beyond the feature's range, in log2 units.
LARGEST_LOG = 300.0  # Keeps a detection finite, and above zero.


@dataclass(frozen=True)
class Constants:
    rounding: float = 1e-9  # A standard deviation this small, in log2 units, is no variation.
    tolerance: float = 1e-8  # Of the empirical Bayes iteration.


@dataclass(frozen=True, eq=False)
class _BatchFit:
    """Least squares among one batch's detections, with an entry for each feature that it has."""

    features: np.ndarray
    sizes: np.ndarray
    locations: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, cells: Entries, values: np.ndarray) -> "_BatchFit":
        sizes = np.bincount(cells.features)
        means = np.bincount(cells.features, values) / np.maximum(sizes, 1)
        squares = np.bincount(cells.features, np.square(values - means[cells.features]))
        seen = np.flatnonzero(sizes).astype(np.int32)
        return cls(seen, sizes[seen], means[seen], squares[seen])


def _protected_slopes(
    logs: Sparse, groups: list[np.ndarray], protected: np.ndarray, highest_zero: float
) -> tuple[np.ndarray, np.ndarray]:
    """Columns x features: the slopes within batches, among the detections; and which are sound."""
    width, n_terms = logs.shape[1], protected.shape[1]
    seen = logs.with_stored(np.ones(logs.stored.nnz))

    def make_up(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The features that a batch has, their detections, and those samples' mean columns."""
        part = seen.take(rows)
        features = np.flatnonzero(part.detected())
        sizes = part.detected()[features, None]
        return features, sizes, part.weighted_sums(protected[rows].T).T[features] / sizes

    products = (protected[:, :, None] * protected[:, None]).reshape(len(protected), -1)
    gram = seen.weighted_sums(products.T).T.reshape(width, n_terms, n_terms)
    scores = logs.weighted_sums(protected.T).T
    for rows, (features, sizes, means) in zip(groups, imap(make_up, groups), strict=True):
        gram[features] -= (sizes * means)[:, :, None] * means[:, None]
        scores[features] -= logs.take(rows).feature_sums()[features, None] * means
    sound, slopes = np.linalg.eigvalsh(gram)[:, 0] > SINGULAR, np.zeros((width, n_terms))
    slopes[sound] = np.linalg.solve(gram[sound], scores[sound, :, None])[:, :, 0]

    detected = seen.detected()
    overall = seen.weighted_sums(protected.T).T / np.maximum(detected, 1)[:, None]
    ordered, starts = logs.by_feature.data, logs.by_feature.indptr[:-1][detected > 0]
    extent = np.zeros(width)
    extent[detected > 0] = np.maximum(np.maximum.reduceat(ordered, starts), highest_zero)
    extent[detected > 0] -= np.minimum.reduceat(ordered, starts)
    for features, _, means in imap(make_up, groups):
        moved = ((means - overall[features]) * slopes[features]).sum(axis=1)
        sound[features] &= np.abs(moved) < extent[features] + UNSTABLE_SHIFT
    return slopes.T, sound


@dataclass(eq=False)
class Mmuphin(Correction):
    """Adjusts log2 proportions where they are not zero, and restores each sample's total."""

    name = "mmuphin"
    citations = ("ma2022", "johnson2007")
    takes = ABUNDANCES
    needs = frozenset({"batch"})
    protects = True
    treats_new_samples = True
    treats_new_batches = True
    constants = Constants()
    stored_form: ClassVar = BATCHES | {
        "pseudocount": Stored("pseudocount_", float),
        "padding": Stored("padding_", float),
        "adjusted": Stored("adjusted_", bool, "features"),
        "centres": Stored("centres_", float, "features"),
        "deviations": Stored("deviations_", float, "features"),
        "slopes": Stored("slopes_", float, "protected terms", "features"),
        # Where no gain is stored, it is 1 and the shift is 0.
        "gains": Stored("gains_", csr_matrix, "batches", "features"),
        "shifts": Stored("shifts_", float, "stored gains"),
    }

    def memory(self, size: Size) -> float:
        return size.sparse + 50 * size.in_batches() + 70 * size.batches_at_once

    def _logs(self, abundances: Sparse) -> Entries:
        cells = abundances.entries()
        totals = cells.spread(abundances.totals + self.padding_)
        return replace(cells, values=np.log2((cells.values + self.pseudocount_) / totals))

    def _fit(self, table: Table, design: Design) -> None:
        batch, values, width = design.need("batch"), table.detections, table.shape[1]
        self.pseudocount_ = float(values.stored.data.min()) / 2
        self.padding_ = self.pseudocount_ * int(np.count_nonzero(values.detected()))
        protected, groups = _protected(design), list(members(batch).values())
        self.slopes_, sound = np.empty((0, width)), np.ones(width, bool)
        if protected.size:
            logs = values.with_stored(self._logs(values).values, np.zeros(len(batch)))
            highest_zero = np.log2(self.pseudocount_ / (values.totals.min() + self.padding_))
            self.slopes_, sound = _protected_slopes(logs, groups, protected, highest_zero)

        def fit(rows: np.ndarray) -> _BatchFit:
            cells = self._logs(values.take(rows))
            return _BatchFit.of(cells, cells.values - cells.product(protected[rows], self.slopes_))

        fits, total = pmap(fit, groups), values.detected()
        present, sums, squares = np.zeros((3, width))
        for own in fits:
            present[own.features] += 1
            sums[own.features] += own.sizes * own.locations
            squares[own.features] += own.squares
        self.adjusted_ = sound & (present > 1) & (total > present + protected.shape[1])
        usable = np.array([self.adjusted_[own.features].sum() for own in fits])
        if len(bare := batch.cat.categories[usable < 2]):
            raise InputError(
                f"MMUPHin can adjust fewer than two features in {name_some(bare)}: each must be "
                "seen in several batches and every protected group. Protect fewer columns, or "
                f"{COLLAPSE}."
            )
        self.batches_, self.centres_ = list(batch.cat.categories), sums / np.maximum(total, 1)
        variances = squares / np.maximum(total - 1, 1)
        self.deviations_ = np.sqrt(np.where(variances > self.constants.rounding**2, variances, 1))
        maps = pmap(self._affine_map, fits)
        self.gains_ = stack_rows([(features, gains) for features, gains, _ in maps], width)
        self.shifts_ = np.concatenate([shifts for _, _, shifts in maps])

    def _affine_map(self, fit: _BatchFit) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The features that are adjusted in one batch, and their gains and shifts."""
        used = self.adjusted_[fit.features]
        features, sizes = fit.features[used], fit.sizes[used]

        def shrink(means: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            # The original puts its prior on standard deviations, where ComBat's is on variances.
            varies = squares > self.constants.rounding**2
            scales = np.sqrt(np.where(varies, squares / np.maximum(sizes - 1, 1), 1))
            return shrink_parametric(means, squares, scales, sizes, self.constants.tolerance)

        pooled = self.centres_[features], self.deviations_[features]
        return features, *affine_map(fit.locations[used], fit.squares[used], *pooled, shrink)

    def _transform(self, table: Table, design: Design) -> Matrix:
        batch, values, protected = design.need("batch"), table.detections, _protected(design)

        def stored(code: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            first, last = self.gains_.indptr[code : code + 2]
            return *row_of(self.gains_, code), self.shifts_[first:last]

        def estimate(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            cells = self._logs(values.take(rows))
            return self._affine_map(_BatchFit.of(cells, cells.values))

        weights = np.empty(values.stored.nnz)

        def adjust(group: tuple[np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray]]) -> None:
            rows, (features, own_gains, own_shifts) = group
            gains, shifts = np.ones(table.shape[1]), np.zeros(table.shape[1])
            gains[features], shifts[features] = own_gains, own_shifts
            cells = self._logs(values.take(rows))
            logs = adjusted(
                cells, gains[cells.features], shifts[cells.features], protected[rows], self.slopes_
            )
            weights[values.places(rows)] = np.exp2(np.clip(logs, -LARGEST_LOG, LARGEST_LOG))

        maps = self.per_batch(batch, stored, estimate)
        pmap(adjust, zip(members(batch).values(), maps, strict=True))
        return rescale(weights, table)

    def findings(self) -> list[Finding]:
        figures = {"adjusted": int(self.adjusted_.sum()), "features": len(self.adjusted_)}
        return [note("mmuphin-features", **figures)]


def _protected(design: Design) -> np.ndarray:
    matrix = model_matrix(design.protect, len(design.need("batch")))
    return (matrix - matrix.mean(axis=0)) / np.ptp(matrix, axis=0)
