"""Conditional quantile regression, ConQuR (Ling et al. 2022)."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.sparse import csr_matrix
from scipy.special import expit

from ...numerics.count_quantiles import empirical_curves, match_batch, quantile_levels
from ...numerics.matrix import Matrix
from ...numerics.quantile_regression import quantile_regression
from ...numerics.sparse import Sparse
from ...numerics.sparse_rows import interleaved
from ...runtime.findings import Finding, note, warning
from ...runtime.parallel import blocks, pmap
from ...runtime.progress import Progress
from ...runtime.resources import require_memory
from ...runtime.seeds import feature_generator
from ...study.columns import find_level
from ...study.design import Design
from ...study.encoding import (
    codes,
    independent_columns,
    indicators,
    largest_first,
    members,
    model_matrix,
)
from ...study.overlap import detections_by_batch
from ...study.size import Size
from ...study.table import Scale, Table
from ..step import Correction
from ..stored_form import BATCHES, Stored

LEVELS = quantile_levels(199)
FEATURES_PER_TASK = 4
BYTES_TO_FILL = 50
LOGISTIC_STEPS = 30
LOGISTIC_RIDGE = 1e-5
LARGEST_RISE = 2.0  # No count becomes more than this many times the feature's largest.


def _match(counts: np.ndarray, own: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The wanted curve's mean where the own one equals the count, or else its value where the own
    one is last below it. Each count has a row of both curves."""
    equal, below = own == counts[:, None], own < counts[:, None]
    last = np.where(below.any(axis=1), len(LEVELS) - 1 - below[:, ::-1].argmax(axis=1), 0)
    n_equal = equal.sum(axis=1)
    mean = np.einsum("ij,ij->i", wanted, equal) / np.maximum(n_equal, 1)
    return np.where(n_equal > 0, np.rint(mean), wanted[np.arange(len(counts)), last])


def _logistic(
    design: np.ndarray, detected: np.ndarray, trials: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The coefficients, and whether they converged."""
    coefficients, ridge = np.zeros(design.shape[1]), LOGISTIC_RIDGE * np.eye(design.shape[1])
    for _ in range(LOGISTIC_STEPS):
        p = expit(design @ coefficients)
        gradient = design.T @ (detected - trials * p) - LOGISTIC_RIDGE * coefficients
        step = np.linalg.solve(design.T * (trials * p * (1 - p)) @ design + ridge, gradient)
        coefficients += step / max(np.abs(step).max() / 4, 1)
        if gradient @ step < 1e-6:
            return coefficients, True
    return coefficients, False


@dataclass(frozen=True, eq=False)
class _Conditions:
    """The distinct rows of the design, as they are and as if they were in the reference batch."""

    rows: np.ndarray
    as_reference: np.ndarray
    of_sample: np.ndarray

    @classmethod
    def of(cls, batch: pd.Series, protect: pd.DataFrame, reference: int) -> "_Conditions":
        protected = model_matrix(protect, len(batch))
        protected = (protected - protected.min(axis=0)) / np.ptp(protected, axis=0)
        others = np.delete(indicators(batch), reference, axis=1)
        design = np.column_stack([np.ones(len(batch)), protected, others])
        rows, of_sample = np.unique(design, axis=0, return_inverse=True)
        as_reference = rows * (np.arange(design.shape[1]) <= protected.shape[1])
        return cls(rows, as_reference, of_sample.ravel())

    def correct(self, counts: np.ndarray, jitter: np.ndarray) -> tuple[np.ndarray | None, bool]:
        """One feature's counts in the reference batch, or None if it has too few detections; and
        whether its regressions converged."""
        seen = np.flatnonzero(counts)
        positives = self.rows[self.of_sample[seen]]
        used = independent_columns(positives)
        used[0] = True
        if len(seen) <= used.sum():
            return None, True
        slopes, solved = quantile_regression(positives[:, used], (counts + jitter)[seen], LEVELS)
        trials, detected = (np.bincount(self.of_sample, w) for w in (None, counts > 0))
        logistic, settled = _logistic(self.rows, detected, trials)

        def curves(rows: np.ndarray) -> np.ndarray:
            present = np.maximum(expit(rows @ logistic), 1e-12)[:, None]
            among_positives = (LEVELS - 1 + present) / present
            nearest = np.clip(
                np.rint(among_positives * (len(LEVELS) + 1)) - 1, 0, len(LEVELS) - 1
            ).astype(np.intp)
            quantiles = np.take_along_axis(rows[:, used] @ slopes.T, nearest, axis=1)
            return np.where(among_positives > 0, np.ceil(quantiles - 1), 0)

        own, wanted = curves(self.rows), curves(self.as_reference)
        corrected = _match(np.zeros(len(own)), own, wanted)[self.of_sample]
        corrected[seen] = _match(
            counts[seen], own[self.of_sample[seen]], wanted[self.of_sample[seen]]
        )
        return np.clip(corrected, 0, LARGEST_RISE * counts.max()), solved and settled


@dataclass(frozen=True)
class Constants:
    n_levels: int = len(LEVELS)


@dataclass(eq=False)
class Conqur(Correction):
    """Each count moves to its own quantile in the reference batch, zeros included.

    With no protected column the quantiles are each batch's own, and nothing is random.
    """

    name = "conqur"
    citations = ("ling2022",)
    takes = frozenset({Scale.COUNTS})
    models_counts = True
    needs = frozenset({"batch"})
    protects = True
    treats_new_samples = True
    treats_new_batches = True
    keeps_zeros = False
    constants = Constants()
    stored_form: ClassVar = BATCHES | {
        "reference": Stored("reference_", int),
        "adjusted": Stored("adjusted_", bool, "features"),
        # Each batch's curves in turn, in as many columns as it has ranks, which are read first.
        "ranks": Stored("ranks_", int, "batches"),
        "curves": Stored("stacked_curves_", csr_matrix, "curves", "levels"),
    }

    reference_batch: str | None = None  # The largest, if unset.
    random_seed: int = 0

    def memory(self, size: Size) -> float:
        return 8 * size.sparse + size.per_feature(size.batches)

    def _fit(self, table: Table, design: Design) -> None:
        batch = design.need("batch")
        self.batches_ = list(batch.cat.categories)
        self.reference_ = self.batches_.index(largest_first(batch)[0])
        if self.reference_batch is not None:
            self.reference_ = self.batches_.index(find_level(batch, self.reference_batch))
        by_batch = detections_by_batch(table, batch)
        self.adjusted_ = by_batch.detected() > 1
        self._require_room_to_fill(table, batch, by_batch)
        if design.protect is None:
            self.curves_ = pmap(partial(self._curves_of, table), members(batch).values())
            self.ranks_ = np.array([own.shape[1] for own in self.curves_])

    def _require_room_to_fill(self, table: Table, batch: pd.Series, by_batch: Sparse) -> None:
        """How many zeros may be filled cannot be known before the counts are read."""
        reference, sizes = (
            np.flatnonzero(codes(batch) == self.reference_),
            np.bincount(codes(batch)),
        )
        fillable = self.adjusted_ & (table.values.take(reference).means() >= 0.5)
        prevalences = by_batch.take_features(np.flatnonzero(fillable)).dense() / sizes[:, None]
        zeros = sizes @ ((1 - prevalences) * (prevalences < prevalences[self.reference_])).sum(
            axis=1
        )
        require_memory(
            BYTES_TO_FILL * zeros,
            f"Filling up to {zeros:,.0f} zeros, to match '{self.batches_[self.reference_]}',",
            "Choose a poorer `reference_batch`, or a method that keeps zeros.",
        )

    @property
    def stacked_curves_(self) -> csr_matrix:
        shape = len(self.feature_ids_), self.constants.n_levels
        padded = [csr_matrix((own.data, own.indices, own.indptr), shape) for own in self.curves_]
        return scipy.sparse.vstack(padded, "csr")

    @stacked_curves_.setter
    def stacked_curves_(self, stacked: csr_matrix) -> None:
        parts = blocks(stacked.shape[0], 1, len(self.feature_ids_))
        self.curves_ = [
            stacked[rows, :ranks] for rows, ranks in zip(parts, self.ranks_, strict=True)
        ]

    def _curves_of(self, table: Table, rows: np.ndarray) -> csr_matrix:
        return empirical_curves(table.detections.take(rows), self.constants.n_levels)

    def _match_batches(self, table: Table, batch: pd.Series) -> Sparse:
        wanted, groups = self.curves_[self.reference_], members(batch)
        curves = self.per_batch(batch, lambda b: self.curves_[b], partial(self._curves_of, table))

        def match(group: tuple[tuple[str, np.ndarray], csr_matrix]) -> csr_matrix:
            (level, rows), own = group
            counts = table.detections.take(rows)
            if level == self.batches_[self.reference_]:
                return counts.stored
            # A feature that neither this batch nor the reference has stays absent.
            active = (counts.detected() > 0) | (np.diff(wanted.indptr) > 0)
            active = np.flatnonzero(active & self.adjusted_)
            return match_batch(counts, active, own, wanted, self.constants.n_levels).stored

        pieces = pmap(match, zip(groups.items(), curves, strict=True))
        return interleaved(pieces, list(groups.values()))

    def _regress(self, table: Table, design: Design) -> Sparse:
        batch, columns = design.need("batch"), np.flatnonzero(self.adjusted_)
        conditions = _Conditions.of(batch, design.need("protect"), self.reference_)
        by_id, others = table.sample_ids.argsort().argsort(), codes(batch) != self.reference_
        progress, self.unconverged_ = Progress("ConQuR"), np.zeros(table.shape[1], bool)

        def correct(part: slice, block: np.ndarray) -> np.ndarray:
            for feature, counts in zip(columns[part], block.T, strict=True):
                rng = feature_generator(self.random_seed, table.feature_ids[feature])
                corrected, converged = conditions.correct(
                    counts.copy(), rng.random(len(batch))[by_id]
                )
                self.unconverged_[feature] = not converged
                self.adjusted_[feature] = corrected is not None
                if corrected is not None:
                    counts[others] = corrected[others]
                progress.update(f"feature {feature + 1:,} of {table.shape[1]:,}")
            return block

        parts = blocks(len(columns), 1, FEATURES_PER_TASK)
        corrected = table.detections.take_features(columns).by_feature_blocks(correct, parts)
        return table.detections.with_features(columns, corrected)

    def _transform(self, table: Table, design: Design) -> Matrix:
        if design.protect is None:
            return self._match_batches(table, design.need("batch"))
        return self._regress(table, design)

    def findings(self) -> list[Finding]:
        reference, unchanged = self.batches_[self.reference_], int((~self.adjusted_).sum())
        found = [note("conqur-reference", reference=reference, unchanged=unchanged)]
        if len(stuck := self.feature_ids_[vars(self).get("unconverged_", slice(0))]):
            found.append(
                warning("conqur-not-converged", features=len(stuck), named=sorted(stuck)[:3])
            )
        return found
