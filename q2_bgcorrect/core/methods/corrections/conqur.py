"""Conditional quantile regression, ConQuR (Ling et al. 2022)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from ...numerics.quantile_regression import quantile_regression
from ...runtime.errors import counted
from ...runtime.parallel import blocks, imap, pmap
from ...runtime.progress import Progress
from ...runtime.resources import require_memory
from ...runtime.seeds import feature_generator
from ...study.checks import detections_by_batch
from ...study.columns import find_level
from ...study.design import Design
from ...study.encoding import codes, independent_columns, indicators, members, model_matrix
from ...study.table import Scale, Table
from ..step import Correction

LEVELS = np.arange(1, 200) / 200
LOGISTIC_STEPS = 30
LOGISTIC_RIDGE = 1e-5
LARGEST_RISE = 2.0  # No count becomes more than this many times the feature's largest.


def _empirical_curves(counts: np.ndarray) -> np.ndarray:
    """Features x levels: the inverse of each column's distribution function."""
    places = np.ceil(LEVELS * len(counts) - 1e-9).astype(np.intp) - 1
    parts = blocks(counts.shape[1], len(counts))
    return np.vstack(pmap(lambda part: np.sort(counts[:, part].T.copy(), 1)[:, places], parts))


def _match_rising(counts: np.ndarray, own: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`_match` for samples x features, where each feature has one curve, which never falls."""
    features = np.arange(len(own))
    offsets = features * (max(counts.max(), own.max()) + 1)
    keys, queries = (own + offsets[:, None]).ravel(), (counts + offsets).T
    low = np.searchsorted(keys, queries, "left").T - features * len(LEVELS)
    high = np.searchsorted(keys, queries, "right").T - features * len(LEVELS)
    sums = np.pad(wanted.cumsum(axis=1), ((0, 0), (1, 0)))
    mean = (sums[features, high] - sums[features, low]) / np.maximum(high - low, 1)
    return np.where(high > low, np.rint(mean), wanted[features, np.maximum(low - 1, 0)])


def _match(counts: np.ndarray, own: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The wanted curve's mean where the own one equals the count, or else its value where the own
    one is last below it. Each count has a row of both curves."""
    equal, below = own == counts[:, None], own < counts[:, None]
    last = np.where(below.any(axis=1), len(LEVELS) - 1 - below[:, ::-1].argmax(axis=1), 0)
    n_equal = equal.sum(axis=1)
    mean = np.einsum("ij,ij->i", wanted, equal) / np.maximum(n_equal, 1)
    return np.where(n_equal > 0, np.rint(mean), wanted[np.arange(len(counts)), last])


def _logistic(design: np.ndarray, detected: np.ndarray, trials: np.ndarray) -> np.ndarray:
    coefficients, ridge = np.zeros(design.shape[1]), LOGISTIC_RIDGE * np.eye(design.shape[1])
    for _ in range(LOGISTIC_STEPS):
        p = expit(design @ coefficients)
        gradient = design.T @ (detected - trials * p) - LOGISTIC_RIDGE * coefficients
        step = np.linalg.solve(design.T * (trials * p * (1 - p)) @ design + ridge, gradient)
        coefficients += step / max(np.abs(step).max() / 4, 1)
        if gradient @ step < 1e-6:
            break
    return coefficients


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

    def correct(self, counts: np.ndarray, jitter: np.ndarray) -> np.ndarray | None:
        """One feature's counts in the reference batch, or None if it has too few detections."""
        seen = np.flatnonzero(counts)
        positives = self.rows[self.of_sample[seen]]
        used = independent_columns(positives)
        used[0] = True
        if len(seen) <= used.sum():
            return None
        slopes = quantile_regression(positives[:, used], (counts + jitter)[seen], LEVELS)
        trials, detected = (np.bincount(self.of_sample, w) for w in (None, counts > 0))
        logistic = _logistic(self.rows, detected, trials)

        def curves(rows: np.ndarray) -> np.ndarray:
            present = np.maximum(expit(rows @ logistic), 1e-12)[:, None]
            among_positives = (LEVELS - 1 + present) / present
            nearest = np.clip(np.rint(among_positives * 200) - 1, 0, len(LEVELS) - 1).astype(
                np.intp
            )
            quantiles = np.take_along_axis(rows[:, used] @ slopes.T, nearest, axis=1)
            return np.where(among_positives > 0, np.ceil(quantiles - 1), 0)

        own, wanted = curves(self.rows), curves(self.as_reference)
        corrected = _match(np.zeros(len(own)), own, wanted)[self.of_sample]
        corrected[seen] = _match(
            counts[seen], own[self.of_sample[seen]], wanted[self.of_sample[seen]]
        )
        return np.clip(corrected, 0, LARGEST_RISE * counts.max())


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
    working_copies = 2.5

    reference_batch: str | None = None  # The largest, if unset.
    random_seed: int = 0

    def _fit(self, table: Table, design: Design) -> None:
        batch = design.need("batch")
        self.batches_, self.reference_ = (
            list(batch.cat.categories),
            int(np.bincount(codes(batch)).argmax()),
        )
        if self.reference_batch is not None:
            self.reference_ = self.batches_.index(find_level(batch, self.reference_batch))
        self.adjusted_ = (detections_by_batch(table, batch) > 0).sum(axis=0) > 1
        if design.protect is None:
            size = 16 * len(LEVELS) * len(self.batches_) * table.shape[1]
            require_memory(size, f"Matching {len(self.batches_)} batches")
            groups = members(batch).values()
            self.curves_ = np.array([_empirical_curves(table.values[rows]) for rows in groups])

    def _match_batches(self, table: Table, batch: pd.Series) -> np.ndarray:
        corrected, wanted = np.array(table.values), self.curves_[self.reference_]

        curves = self.per_batch(
            batch, lambda b: self.curves_[b], lambda rows: _empirical_curves(table.values[rows])
        )
        groups = zip(members(batch).items(), curves, strict=True)

        def match(group: tuple[np.ndarray, np.ndarray]) -> None:
            rows, own = group
            for part in blocks(table.shape[1], len(rows)):
                counts = table.values[rows, part]
                matched = _match_rising(counts, own[part], wanted[part])
                corrected[rows, part] = np.where(self.adjusted_[part], matched, counts)

        reference = self.batches_[self.reference_]
        pmap(match, [(rows, own) for (level, rows), own in groups if level != reference])
        return corrected

    def _regress(self, table: Table, design: Design) -> np.ndarray:
        batch, corrected = design.need("batch"), np.array(table.values)
        conditions = _Conditions.of(batch, design.need("protect"), self.reference_)
        by_id, others = table.sample_ids.argsort().argsort(), codes(batch) != self.reference_

        def correct(feature: int) -> np.ndarray | None:
            rng = feature_generator(self.random_seed, table.feature_ids[feature])
            return conditions.correct(
                table.values[:, feature].copy(), rng.random(len(batch))[by_id]
            )

        features, progress = np.flatnonzero(self.adjusted_).tolist(), Progress("ConQuR")
        for feature, counts in zip(features, imap(correct, features), strict=True):
            self.adjusted_[feature] = counts is not None
            if counts is not None:
                corrected[others, feature] = counts[others]
            progress.update(f"feature {feature + 1:,} of {table.shape[1]:,}")
        return corrected

    def _transform(self, table: Table, design: Design) -> np.ndarray:
        batch = design.need("batch")
        if design.protect is None:
            corrected = self._match_batches(table, batch)
        else:
            corrected = self._regress(table, design)
        emptied = ~corrected.any(axis=1)
        corrected[emptied] = table.values[emptied]
        return corrected

    def notes(self) -> list[str]:
        return [
            f"ConQuR matched every batch to '{self.batches_[self.reference_]}', and left "
            f"{counted(int((~self.adjusted_).sum()), 'rare feature')} unchanged. It fills and "
            "makes zeros, and does not keep sample totals."
        ]
