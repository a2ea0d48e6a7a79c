"""Quantile matching that keeps zeros. It is new here: see docs/methods/quantile-match.md."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from ...numerics.linear import fit_batches, group_means
from ...numerics.quantile_curves import KNOTS, Curves, Detections, read_off
from ...runtime.parallel import fill_rows, pmap
from ...runtime.resources import require_memory
from ...study.design import Design
from ...study.encoding import codes, members, model_matrix
from ...study.table import ABUNDANCES, Table
from ..restore import rescale
from ..step import Correction

TARGET_GRID = np.linspace(0, 1, 48) ** 2  # Denser at the abundant end, where curves are steep.
PREVALENCE_Z = 3.5  # Standard errors by which a batch's prevalence may fall short of the limit.
LEAST_KEPT = 0.7  # The limit is at least this share of the pooled prevalence.
FAINT = 5e-3  # Only a proportion under this, or near some batch's detection limit, can be zeroed.
PROTECTED_T_SQUARED = 2.0  # A protected effect with a smaller t^2 is taken for noise.
CURVE_NOISE = 2.0  # Chance puts a curve of m values about this many variances / m from its target.
CLEAR_GAP = 3.0  # A feature's own gap counts once it is this many times what chance gives.
LOWER_QUARTILE = 0.5  # Of the gaps that chance gives, against their mean.
LONG_CURVE = 10
PRIOR_DEGREES = 5  # The weight of all features' variance in each one's.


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
    treats_new_samples = True
    treats_new_batches = True
    working_copies = 3

    trim: bool = True

    def _fit(self, table: Table, design: Design) -> None:
        groups = members(design.need("batch"))
        require_memory(56 * KNOTS * len(groups) * table.shape[1], f"Matching {len(groups)} batches")
        curves = pmap(lambda rows: Curves.of(table.values[rows]), groups.values())
        self.batches_ = list(groups)
        self.sizes_ = np.array([curve.size for curve in curves])
        self.detected_ = np.array([curve.detected for curve in curves])
        self.knots_ = np.array([curve.knots for curve in curves])
        self.offsets_ = _protected_offsets(table, design, curves)
        self.matched_ = (self.detected_ > 0).sum(axis=0) > 1

        sizes = self.sizes_[:, None]
        prevalence = _shifted(self.detected_ / sizes, self.offsets_)
        self.widest_ = np.maximum(prevalence.max(axis=0), 1e-9)
        shares = np.outer(self.widest_, TARGET_GRID)

        def on_grid(b: int) -> np.ndarray:
            return curves[b].at(_shifted(shares, -self.offsets_[b, :, None]))

        stacked = np.stack(pmap(on_grid, range(len(curves))), axis=2)
        weights = (np.sqrt(sizes) * (self.detected_ > 0)).T[:, None]
        self.target_ = fill_rows(
            shares.shape, lambda part: _midmean(stacked[part], weights[part]), 1 << 13
        )

        squares = np.sum(
            pmap(lambda rows: _log_squares(table.values[rows]), groups.values()), axis=0
        )
        degrees = np.maximum(self.detected_ - 1, 0).sum(axis=0)
        usual = max(squares.sum() / max(degrees.sum(), 1), 1e-6)
        self.variances_ = (squares + PRIOR_DEGREES * usual) / (degrees + PRIOR_DEGREES)

        reachable = _shifted(_wilson_upper(self.detected_ / sizes, sizes), self.offsets_).min(
            axis=0
        )
        pooled = self.detected_.sum(axis=0) / sizes.sum()
        self.limits_ = np.maximum(reachable, LEAST_KEPT * pooled)
        floors = [np.median(_detection_limits(table.values[rows])) for rows in groups.values()]
        self.faint_ = float(max(FAINT, 2 * max(floors)))

    def _target(self, features: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return read_off(self.target_, features, np.sqrt(shares / self.widest_[features]))

    def _strengths(self, curves: Curves, offsets: np.ndarray) -> np.ndarray:
        """How far, from 0 to 1, to move each feature: the share of its gap that is not noise."""
        everything = np.arange(len(offsets))[:, None]
        target = self._target(everything, _shifted(curves.knot_shares(), offsets[:, None]))
        gaps = np.square(curves.knots - target).mean(axis=1)
        noise = CURVE_NOISE * self.variances_ / np.maximum(curves.detected, 1)
        known = self.matched_ & (curves.detected > 0)
        # Batches of the same subjects agree far better than chance, which long curves can show.
        if len(ratios := (gaps / noise)[known & (curves.detected >= LONG_CURVE)]) >= LONG_CURVE:
            noise *= np.clip(np.quantile(ratios, 0.25) / LOWER_QUARTILE, 0.01, 1)
        typical = np.average(gaps - noise, weights=known * curves.detected + 1e-12)
        signal = np.maximum(np.maximum(gaps - CLEAR_GAP * noise, typical), 0)
        return signal / (signal + noise) * known

    def _transform(self, table: Table, design: Design) -> np.ndarray:
        batch = design.need("batch")
        fitted = self.per_batch(
            batch,
            lambda b: (Curves(self.sizes_[b], self.detected_[b], self.knots_[b]), self.offsets_[b]),
            lambda rows: (Curves.of(table.values[rows]), np.zeros(table.shape[1])),
        )
        weights = np.zeros(table.shape)

        def match(group: tuple[np.ndarray, tuple[Curves, np.ndarray]]) -> None:
            rows, (curves, offsets) = group
            cells = Detections.of(table.values[rows])
            weights[rows[cells.rows], cells.features] = self._match(cells, curves, offsets)

        pmap(match, zip(members(batch).values(), fitted, strict=True))
        emptied = ~weights.any(axis=1)
        weights[emptied] = table.values[emptied]
        return rescale(weights, table)

    def _match(self, cells: Detections, curves: Curves, offsets: np.ndarray) -> np.ndarray:
        features = cells.features
        shares, outside = curves.shares_of(cells)
        shares = _shifted(shares, offsets[features])
        moves = self._target(features, shares) + outside - cells.logs
        logs = cells.logs + self._strengths(curves, offsets)[features] * moves
        known = self.matched_ & (curves.detected > 0)
        excess = known[features] & (shares > self.limits_[features])
        return np.where(self.trim & excess & (cells.logs < np.log(self.faint_)), 0.0, np.exp(logs))

    def notes(self) -> list[str]:
        return [
            "quantile-match is new in q2-bgcorrect, and has not been peer reviewed. It builds on "
            "quantile normalisation, which the citation describes."
        ]


def _log_squares(abundances: np.ndarray) -> np.ndarray:
    """Each feature's sum of squares of its detected log proportions, about their mean."""
    cells, width = Detections.of(abundances), abundances.shape[1]
    sizes, sums = (np.bincount(cells.features, weights, width) for weights in (None, cells.logs))
    gaps = cells.logs - (sums / np.maximum(sizes, 1))[cells.features]
    return np.bincount(cells.features, gaps**2, width)


def _midmean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of the middle half, along the last axis, so that no odd batch sets it."""
    order = np.argsort(values, axis=-1)
    reached = np.take_along_axis(np.broadcast_to(weights, values.shape), order, -1).cumsum(axis=-1)
    middle = np.clip(reached / np.maximum(reached[..., -1:], 1), 0.25, 0.75)
    return 2 * (np.diff(middle, prepend=0.25) * np.take_along_axis(values, order, -1)).sum(axis=-1)


def _shifted(shares: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Tail shares in a population whose mean is lower by `offsets` standard deviations."""
    return ndtr(ndtri(shares) - offsets) if offsets.any() else shares


def _wilson_upper(prevalence: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The highest true prevalence under which so few detections would still be plausible."""
    prior = PREVALENCE_Z**2 / sizes
    margin = np.sqrt(prior * prevalence * (1 - prevalence) + prior**2 / 4)
    return np.minimum((prevalence + prior / 2 + margin) / (1 + prior), 1)


def _detection_limits(abundances: np.ndarray) -> np.ndarray:
    """Each sample's smallest non-zero proportion."""
    return abundances.min(axis=1, where=abundances > 0, initial=np.inf) / abundances.sum(axis=1)


def _protected_offsets(table: Table, design: Design, curves: list[Curves]) -> np.ndarray:
    """Batches x features: how far each batch's make-up raises a feature, in standard deviations.

    The effects come from normal scores within batches, so no batch effect can enter them. Every
    sample of a batch gets the same offset, so the map never depends on a sample's own label.
    """
    batch = codes(design.need("batch"))
    protected = model_matrix(design.protect, len(batch))
    if not protected.size:
        return np.zeros((len(curves), table.shape[1]))
    scores = np.empty(table.shape)
    for code, curve in enumerate(curves):
        rows = np.flatnonzero(batch == code)
        density = np.exp(-(ndtri(curve.prevalence) ** 2) / 2) / np.sqrt(2 * np.pi)
        scores[rows] = -density / np.maximum(1 - curve.prevalence, 1e-12)  # The mean of the zeros.
        cells = Detections.of(table.values[rows])
        scores[rows[cells.rows], cells.features] = -ndtri(curve.shares_of(cells)[0])

    fit = fit_batches(scores, batch, protected)
    make_up = group_means(protected, batch)
    within = protected - make_up[batch]
    residual = fit.squares.sum(axis=0) / max(len(batch) - len(curves) - protected.shape[1], 1)
    errors = np.outer(np.square(np.linalg.pinv(within)).sum(axis=1), residual)
    kept = np.maximum(1 - PROTECTED_T_SQUARED * errors / np.maximum(fit.slopes**2, 1e-300), 0)
    # Tied zeros flatten a slope by the share of the variance that the scores still have.
    information = np.maximum(np.einsum("ij,ij->j", scores, scores) / len(batch), 0.2)
    return np.clip((make_up - protected.mean(axis=0)) @ (kept * fit.slopes / information), -3, 3)
