"""Quantile matching that keeps zeros. It is new here: see docs/methods/quantile-match.md."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.special import ndtr, ndtri

from ...numerics.cells import Entries
from ...numerics.linear import group_means, within_slopes
from ...numerics.matrix import Matrix
from ...numerics.quantile_curves import Curves, log_proportions, read_off
from ...numerics.sparse import Sparse
from ...runtime.findings import Finding, note
from ...runtime.parallel import blocks, imap
from ...runtime.progress import Progress
from ...study.design import Design
from ...study.encoding import codes, columns_of_terms, members, model_matrix
from ...study.overlap import detections_by_batch
from ...study.size import Size
from ...study.table import ABUNDANCES, Table
from ..abundances import rescale
from ..step import Correction
from ..stored_form import BATCHES, Stored

TARGET_POINTS = 48
PREVALENCE_Z = 3.5  # Standard errors by which a batch's prevalence may fall short of the limit.
LEAST_KEPT = 0.7  # The limit is at least this share of the pooled prevalence.
FAINT = 5e-3  # Only a proportion under this can be zeroed.
# A batch of at most this many samples, and this share of a typical one, sets nothing for the rest.
MINOR_SIZE, MINOR_SHARE = 20, 0.25
MINOR_WEIGHT = 1e-3
PROTECTED_T_SQUARED = 2.0  # A protected effect with a smaller t^2, or F, is taken for noise.
PRIOR_DEGREES = 5  # The weight of all features' variance in each one's.


@dataclass(frozen=True)
class Constants:
    knots: int = 24
    target_power: float = 2.0  # The target's points are denser at the steep, abundant end.
    curve_noise: float = 2.0  # Chance puts a curve of m values this many variances / m off target.
    clear_gap: float = 3.0  # A feature's own gap counts once it is this many times chance's.
    lower_quartile: float = 0.5  # Of the gaps that chance gives, against their mean.
    long_curve: int = 10
    least_noise: float = 0.01  # As a share of what chance gives.
    largest_offset: float = 3.0  # Of a batch's make-up, in standard deviations.
    # A value further than this above its curve's upper quartile, in natural logs, may be a bloom.
    # It moves only as a value at that fence does.
    fence: float = 1.0
    # A few detections can all be blooms. So the log of an abundant value falls by at most `reach`
    # times the root of their number, and that of a fainter value by as much more as it is fainter.
    abundant: float = 0.1
    reach: float = 0.3


@dataclass(eq=False)
class QuantileMatch(Correction):
    """Maps each feature's values in each batch, in order, onto the batches' typical curve.

    With `trim`, faint detections beyond the prevalence that every batch can reach become zeros.
    """

    name = "quantile-match"
    citations = ("bolstad2003",)
    takes = ABUNDANCES
    needs = frozenset({"batch"})
    protects = True
    protects_by_batch = True
    treats_new_samples = True
    treats_new_batches = True
    is_bounded = True
    constants = Constants()
    stored_form: ClassVar = BATCHES | {
        "sizes": Stored("sizes_", int, "batches"),
        # There is a curve for each stored cell of `detected`, in their order.
        "detected": Stored("detected_", csr_matrix, "batches", "features"),
        "curve_lengths": Stored("lengths_", int, "curves"),
        "curve_points": Stored("points_", float, "points"),
        "make_up": Stored("make_up_", float, "batches", "protected terms"),
        "protected_effects": Stored("effects_", float, "protected terms", "features"),
        "matched": Stored("matched_", bool, "features"),
        "widest": Stored("widest_", float, "features"),
        "target": Stored("target_", float, "features", "target points"),
        "variances": Stored("variances_", float, "features"),
        "limits": Stored("limits_", float, "features"),
        "faint": Stored("faint_", float),
    }

    trim: bool = True

    def memory(self, size: Size) -> float:
        curves = 8 * size.in_batches(self.constants.knots) + 36 * size.in_batches()
        at_work = 50 * size.batches_at_once + size.per_feature(TARGET_POINTS + 60)
        return curves + size.sparse + at_work

    def _fit(self, table: Table, design: Design) -> None:
        groups, width = members(design.need("batch")), table.shape[1]
        self.batches_, self.sizes_ = list(groups), np.array([len(r) for r in groups.values()])
        squares = self._fit_curves(table, design.need("batch"))
        self.make_up_, self.effects_ = self._protected_effects(table, design)
        detected, present = table.values.detected(), Sparse(self.detected_).detected()
        self.matched_ = present > 1
        self.faint_ = FAINT
        typical = np.median(np.repeat(self.sizes_, self.sizes_))
        minor = self.sizes_ <= min(MINOR_SIZE, MINOR_SHARE * typical)

        degrees = detected - present
        usual = max(squares.sum() / max(degrees.sum(), 1), 1e-6)
        self.variances_ = (squares + PRIOR_DEGREES * usual) / (degrees + PRIOR_DEGREES)

        self.widest_, reachable = np.full(width, 1e-9), np.ones(width)
        for code, size in enumerate(self.sizes_):
            prevalence, offsets = self.detected_[code].toarray()[0] / size, self._offsets(code)
            self.widest_ = np.maximum(self.widest_, _shifted(prevalence, offsets))
            if not minor[code]:
                upper = _shifted(_wilson_upper(prevalence, size), offsets)
                reachable = np.minimum(reachable, upper)
        self.limits_ = np.maximum(reachable, LEAST_KEPT * detected / table.shape[0])
        self.target_ = self._typical_curves(present, np.where(minor, MINOR_WEIGHT, 1))

    def _fit_curves(self, table: Table, batch: pd.Series) -> np.ndarray:
        """Gives each feature's sum of squares within batches."""
        self.detected_, width = detections_by_batch(table, batch).stored, table.shape[1]
        self.lengths_ = np.minimum(self.detected_.data, self.constants.knots).astype(np.int32)
        self.points_ = np.empty(self.lengths_.sum())
        starts = np.append(0, self.lengths_.cumsum())[self.detected_.indptr]

        def fit(group: tuple[int, np.ndarray]) -> np.ndarray:
            code, rows = group
            cells = log_proportions(table.detections.take(rows))
            curves = Curves.of(cells, self.constants.knots)
            self.points_[starts[code] : starts[code + 1]] = curves.points
            sizes, sums = (np.bincount(cells.features, w, width) for w in (None, cells.values))
            gaps = cells.values - (sums / np.maximum(sizes, 1))[cells.features]
            return np.bincount(cells.features, gaps**2, width)

        return sum(imap(fit, enumerate(members(batch).values())), np.zeros(width))

    def _curves(self) -> Curves:
        """Those of all batches, one batch after another."""
        detected, lengths = self.detected_, self.lengths_
        sizes = np.repeat(self.sizes_.astype(np.int32), np.diff(detected.indptr))
        layout = lengths.cumsum() - lengths, lengths, self.points_
        return Curves(self.constants.knots, detected.indices, sizes, detected.data, *layout)

    def _of_batch(self, curves: Curves, code: int) -> Curves:
        return curves[slice(*self.detected_.indptr[code : code + 2])]

    def _offsets(self, code: int) -> np.ndarray:
        """How far a batch's make-up raises each feature, in standard deviations."""
        return self._bounded(self.make_up_[code] @ self.effects_)

    def _bounded(self, offsets: np.ndarray) -> np.ndarray:
        return np.clip(offsets, -self.constants.largest_offset, self.constants.largest_offset)

    def _typical_curves(self, present: np.ndarray, say: np.ndarray) -> np.ndarray:
        """Features that are in equally many batches, `present`, are averaged together."""
        curves, target = self._curves(), np.zeros((len(present), TARGET_POINTS))
        by_feature, starts = np.argsort(curves.features, kind="stable"), present.cumsum() - present
        grid = np.linspace(0, 1, TARGET_POINTS) ** self.constants.target_power

        def average(features: np.ndarray) -> None:
            which = by_feature[starts[features, None] + np.arange(present[features[0]])]
            own = curves[which.ravel()]
            batches = np.searchsorted(self.detected_.indptr, which.ravel(), "right") - 1
            terms = self.make_up_[batches] * self.effects_.T[own.features]
            offsets = self._bounded(terms.sum(axis=1))
            shares = _shifted(np.outer(self.widest_[own.features], grid), -offsets[:, None])
            values = own.at(shares).reshape(*which.shape, -1).transpose(0, 2, 1)
            weights = (say[batches] * np.sqrt(own.sizes)).reshape(len(features), 1, -1)
            target[features] = _midmean(np.ascontiguousarray(values), weights)

        tasks = [
            alike[part]
            for count in np.unique(present[self.matched_])
            for alike in [np.flatnonzero(present == count)]
            for part in blocks(len(alike), count * TARGET_POINTS)
        ]
        progress = Progress("quantile-match, finding the typical curves")
        for done, _ in enumerate(imap(average, tasks), 1):
            progress.update(f"{done / len(tasks):.0%}")
        return target

    def _target(self, features: np.ndarray, shares: np.ndarray) -> np.ndarray:
        along = (shares / self.widest_[features]) ** (1 / self.constants.target_power)
        return read_off(self.target_, features, along)

    def _strengths(self, curves: Curves, offsets: np.ndarray) -> np.ndarray:
        """How far, from 0 to 1, to move each curve: the share of its gap that is not noise."""
        constants = self.constants

        def gaps_of(part: slice) -> np.ndarray:
            features = curves.features[part, None]
            target = self._target(features, _shifted(curves[part].knot_shares(), offsets[features]))
            return np.square(curves.knots[part] - target).mean(axis=1)

        gaps = np.concatenate([gaps_of(part) for part in blocks(len(curves), 4 * curves.n_knots)])
        noise = constants.curve_noise * self.variances_[curves.features] / curves.detected
        # Batches of the same subjects agree far better than chance, which long curves can show.
        ratios = (gaps / noise)[curves.detected >= constants.long_curve]
        if len(ratios) >= constants.long_curve:
            agreement = np.quantile(ratios, 0.25) / constants.lower_quartile
            noise *= np.clip(agreement, constants.least_noise, 1)
        typical = np.average(gaps - noise, weights=curves.detected)
        signal = np.maximum(np.maximum(gaps - constants.clear_gap * noise, typical), 0)
        return signal / (signal + noise)

    def _transform(self, table: Table, design: Design) -> Matrix:
        batch, values, fitted = design.need("batch"), table.detections, self._curves()
        known = self.per_batch(batch, lambda code: code, lambda rows: None)
        weights, progress = np.empty(values.stored.nnz), Progress("quantile-match")

        def match(group: tuple[np.ndarray, int | None]) -> None:
            rows, code = group
            own = values.take(rows)
            if code is None:
                curves = Curves.of(log_proportions(own), self.constants.knots)
                offsets = np.zeros(table.shape[1])
            else:
                curves, offsets = self._of_batch(fitted, code), self._offsets(code)
            weights[values.places(rows)] = self._match(own, curves, offsets)

        groups = zip(members(batch).values(), known, strict=True)
        for done, _ in enumerate(imap(match, groups), 1):
            progress.update(f"batch {done:,} of {len(known):,}")
        return rescale(weights, table, bounded=True)

    def _match(self, values: Sparse, curves: Curves, offsets: np.ndarray) -> np.ndarray:
        """One batch's weights. A feature with no curve, or with no target, stays as it is."""
        curves = curves[self.matched_[curves.features]]
        curve_of = curves.by_feature(values.shape[1])
        strengths = self._strengths(curves, offsets) if len(curves) else np.zeros(0)

        constants = self.constants
        fences = curves.knots[:, 3 * (curves.n_knots - 1) // 4] + constants.fence
        falls = constants.reach * np.sqrt(curves.detected)

        def weights(cells: Entries) -> np.ndarray:
            logs = log_proportions(values, cells.rows).values
            moved = np.flatnonzero(curve_of[cells.features] >= 0)
            features, before = cells.features[moved], logs[moved]
            curve = curve_of[features]
            judged = np.minimum(before, fences[curve])
            shares, outside = curves.shares_of(curve, judged)
            shares = _shifted(shares, offsets[features])
            moves = strengths[curve] * (self._target(features, shares) + outside - judged)
            abundant = np.minimum(np.exp(before) / constants.abundant, 1)
            logs[moved] += np.maximum(moves, -falls[curve] / abundant)
            excess = (shares > self.limits_[features]) & (before < np.log(self.faint_))
            logs[moved[excess & self.trim]] = -np.inf
            return np.exp(logs)

        return values.at_detections(weights)

    def _protected_effects(self, table: Table, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """Each batch's make-up in the protected columns, and those columns' effects.

        The effects come from normal scores within batches, so no batch effect can enter them.
        Every sample of a batch gets the same offset, so no sample's own label enters its values.
        """
        batch, values, (size, width) = design.need("batch"), table.detections, table.shape
        protected = model_matrix(design.protect, size)
        if not protected.size:
            return np.empty((len(self.batches_), 0)), np.empty((0, width))
        above_zeros, fitted = np.empty(values.stored.nnz), self._curves()
        whole, within_batches = np.zeros((2, width))  # Sums of squares of the scores.
        for code, rows in enumerate(members(batch).values()):
            curves, cells = self._of_batch(fitted, code), log_proportions(values.take(rows))
            curve, prevalence = (
                curves.by_feature(width)[cells.features],
                curves.detected / len(rows),
            )
            density = np.exp(-(ndtri(prevalence) ** 2) / 2) / np.sqrt(2 * np.pi)
            of_zeros = -density / np.maximum(1 - prevalence, 1e-12)
            scores = -ndtri(curves.shares_of(curve, cells.values)[0])
            above_zeros[values.places(rows)] = scores - of_zeros[curve]
            absent = len(rows) - curves.detected
            sums, squares = (np.bincount(curve, scores**p) + absent * of_zeros**p for p in (1, 2))
            whole[curves.features] += squares
            within_batches[curves.features] += squares - sums**2 / len(rows)

        make_up = group_means(protected, codes(batch))
        within = protected - make_up[codes(batch)]
        slopes = within_slopes(values.with_stored(above_zeros, np.zeros(size)), within)
        left = np.maximum(within_batches - (slopes * (within.T @ within @ slopes)).sum(axis=0), 0)
        residual = left / max(size - len(make_up) - protected.shape[1], 1)
        kept = _beyond_noise(slopes, within, residual, columns_of_terms(design.need("protect")))
        # Tied zeros flatten a slope by the share of the variance that the scores still have.
        return make_up - protected.mean(axis=0), kept * slopes / np.maximum(whole / size, 0.2)

    def findings(self) -> list[Finding]:
        return [note("quantile-match-is-new")]


def _midmean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of the middle half, along the last axis, so that no odd batch sets it."""
    order = np.argsort(values, axis=-1)
    reached = np.take_along_axis(np.broadcast_to(weights, values.shape), order, -1).cumsum(axis=-1)
    middle = np.clip(reached / reached[..., -1:], 0.25, 0.75)
    return 2 * (np.diff(middle, prepend=0.25) * np.take_along_axis(values, order, -1)).sum(axis=-1)


def _shifted(shares: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Tail shares in a population whose mean is lower by `offsets` standard deviations."""
    return ndtr(ndtri(shares) - offsets) if offsets.any() else shares


def _wilson_upper(prevalence: np.ndarray, size: int) -> np.ndarray:
    """The highest true prevalence under which so few detections would still be plausible."""
    prior = PREVALENCE_Z**2 / size
    margin = np.sqrt(prior * prevalence * (1 - prevalence) + prior**2 / 4)
    return np.minimum((prevalence + prior / 2 + margin) / (1 + prior), 1)


def _beyond_noise(
    slopes: np.ndarray, within: np.ndarray, residual: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """The share of each slope to keep. A column's levels shrink together, so none is special."""
    weights, kept = np.linalg.pinv(within), np.empty(slopes.shape)
    for terms in (columns == column for column in np.unique(columns)):
        precision = np.linalg.pinv(weights[terms] @ weights[terms].T)
        signal = (slopes[terms] * (precision @ slopes[terms])).mean(axis=0)
        kept[terms] = np.maximum(1 - PROTECTED_T_SQUARED * residual / np.maximum(signal, 1e-300), 0)
    return kept
