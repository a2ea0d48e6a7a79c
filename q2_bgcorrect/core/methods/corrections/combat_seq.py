"""ComBat-seq (Zhang et al. 2020)."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from ...numerics.matrix import Matrix
from ...numerics.negative_binomial.dispersion import GRID, Grid, maximise, profile_features
from ...numerics.negative_binomial.glm import Fit, Model, Observations, Solver
from ...numerics.negative_binomial.quantiles import distribution, quantile
from ...runtime.errors import InputError
from ...runtime.findings import Finding, note
from ...runtime.parallel import pmap
from ...study.design import Design
from ...study.encoding import codes, members, model_matrix
from ...study.overlap import detections_by_batch
from ...study.size import Size
from ...study.table import Scale, Table
from ..differential import count_model
from ..step import Correction
from ..stored_form import BATCHES, Stored

UNSTABLE_SHIFT = 5.0  # How far protected columns may move a batch effect, in natural logs.


@dataclass(frozen=True)
class Constants:
    largest_common_dispersion: float = 4.0
    dispersion_range: float = 64.0  # A feature's lies within this factor of its batch's common one.
    least_reads: int = 5  # With fewer, a feature says nothing of its dispersion.
    outlier: float = 1 - 1e-4  # A count past this percentile stays as it is.
    grid_smallest: float = GRID.smallest
    grid_size: int = GRID.size
    grid_points_per_step: int = GRID.points_per_step
    first_dispersion: float = GRID.first_guess
    faint_ridge: float = Solver.faint_ridge
    longest_step: float = Solver.longest_step
    most_steps: int = Solver.most_steps
    tolerance: float = Solver.tolerance

    @property
    def solver(self) -> Solver:
        return Solver(self.faint_ridge, self.longest_step, self.most_steps, self.tolerance)

    @property
    def grid(self) -> Grid:
        return Grid(
            self.grid_smallest, self.grid_size, self.grid_points_per_step, self.first_dispersion
        )


def _dispersions(
    counts: Matrix, sizes: np.ndarray, protect: pd.DataFrame | None, constants: Constants
) -> np.ndarray:
    """Each feature's own dispersion in one batch, with no shrinkage.

    If the batch is too small for the protected columns, its common dispersion serves them all.
    """
    model = count_model(sizes, [] if protect is None else [c for _, c in protect.items()])
    estimable, grid = model.residual_degrees > 0, constants.grid
    model = replace(model if estimable else count_model(sizes, []), solver=constants.solver)
    rough = profile_features(model, counts, grid=grid)
    profiles = profile_features(model, counts, rough, grid=grid).values
    informative = counts.feature_sums() >= constants.least_reads
    pooled = profiles[informative if informative.any() else slice(None)].sum(axis=0, keepdims=True)
    common = min(maximise(pooled, grid)[0][0], constants.largest_common_dispersion)
    bounds = common / constants.dispersion_range, common * constants.dispersion_range
    return np.where(informative & estimable, np.clip(maximise(profiles, grid)[0], *bounds), common)


@dataclass(eq=False)
class CombatSeq(Correction):
    """Maps each count to the same percentile of a negative binomial without the batch's effect."""

    name = "combat-seq"
    citations = ("zhang2020",)
    takes = frozenset({Scale.COUNTS})
    models_counts = True
    needs = frozenset({"batch"})
    protects = True
    treats_new_samples = True
    treats_new_batches = True
    constants = Constants()
    stored_form: ClassVar = BATCHES | {
        "shared": Stored("shared_", bool, "features"),
        "stable": Stored("stable_", bool, "shared features"),
        "log_size": Stored("log_size_", float),
        "centres": Stored("centres_", float, "shared features"),
        "levels": Stored("levels_", float, "batches", "shared features"),
        "dispersions": Stored("dispersions_", float, "batches", "shared features"),
        "slopes": Stored("slopes_", float, "protected terms", "shared features"),
    }

    def memory(self, size: Size) -> float:
        return 6 * size.sparse

    def _estimate(self, counts: Matrix, design: Design) -> tuple[Model, np.ndarray, Fit]:
        """The model of these samples, each batch's dispersions, and the fit."""
        sizes = np.maximum(counts.totals, 1)
        groups = members(design.need("batch")).values()
        dispersions = np.array(
            [
                _dispersions(
                    counts.take(rows), sizes[rows], design.take(rows).protect, self.constants
                )
                for rows in groups
            ]
        )
        model = self._model(counts, design)

        def fit(part: slice) -> Fit:
            block = counts.feature_block(part)
            return model.fit(Observations(block, dispersions[model.groups, part]))

        return model, dispersions, Fit.join(pmap(fit, model.feature_blocks(counts.shape[1])))

    def _model(self, counts: Matrix, design: Design) -> Model:
        sizes, batch = np.maximum(counts.totals, 1), codes(design.need("batch"))
        model = Model.of(sizes, batch, model_matrix(design.protect, len(sizes)))
        return replace(model, offsets=np.log(sizes) - self.log_size_, solver=self.constants.solver)

    def _fit(self, table: Table, design: Design) -> None:
        batch = design.need("batch")
        self.shared_ = detections_by_batch(table, batch).detected() == batch.nunique()
        if self.shared_.sum() < 2:
            raise InputError(
                f"ComBat-seq adjusts only features that every batch of '{batch.name}' has, and "
                f"there are {self.shared_.sum()}. Merge small batches, or use `mmuphin`."
            )
        counts = table.take_features(self.shared_).values
        self.batches_, self.log_size_ = (
            list(batch.cat.categories),
            float(np.log(counts.totals.sum() / len(batch))),
        )
        model, self.dispersions_, fit = self._estimate(counts, design)
        self.levels_, self.slopes_ = np.split(fit.coefficients, [model.n_groups])
        shares = np.bincount(model.groups) / len(batch)
        self.centres_ = shares @ self.levels_
        parts = model.feature_blocks(counts.shape[1])
        starts = np.hstack(pmap(lambda part: model.start(counts.feature_block(part)), parts))
        moved = self.levels_ - starts[: model.n_groups]
        shift = np.abs(moved - shares @ moved).max(axis=0)
        self.stable_ = fit.converged & ((shift < UNSTABLE_SHIFT) | (model.n_slopes == 0))

    def _transform(self, table: Table, design: Design) -> Matrix:
        batch, counts = design.need("batch"), table.take_features(self.shared_).detections

        def estimate(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            _, dispersions, fit = self._estimate(counts.take(rows), design.take(rows))
            return fit.coefficients[0], dispersions[0]

        found = self.per_batch(batch, lambda b: (self.levels_[b], self.dispersions_[b]), estimate)
        levels, dispersions = np.array(found).transpose(1, 0, 2)
        coefficients, common = np.vstack([levels, self.slopes_]), self.dispersions_.mean(axis=0)
        model, columns = self._model(counts, design), np.flatnonzero(self.shared_)
        outlier = self.constants.outlier

        def adjust(part: slice, block: np.ndarray) -> np.ndarray:
            rows, within = np.nonzero((block > 1) & self.stable_[part])
            means, features = model.means(coefficients[:, part])[rows, within], within + part.start
            own = model.groups[rows], features
            p = distribution(block[rows, within] - 1, means, dispersions[own])
            wanted = means * np.exp(self.centres_[features] - levels[own]), common[features]
            mapped, kept = 1 + quantile(np.minimum(p, outlier), *wanted), p < outlier
            block[rows[kept], within[kept]] = mapped[kept]
            return block

        shared = counts.by_feature_blocks(adjust, model.feature_blocks(len(columns)))
        return table.detections.with_features(columns, shared)

    def feature_statistics(self, feature_ids: pd.Index) -> pd.DataFrame:
        status = np.full(len(feature_ids), "unchanged; absent from a batch", object)
        status[self.shared_] = np.where(self.stable_, "adjusted", "unchanged; the fit is unstable")
        columns = {
            "largest_batch_effect": np.abs(self.levels_ - self.centres_).max(axis=0),
            "dispersion": self.dispersions_.mean(axis=0),
        }
        numbers = pd.DataFrame(columns, feature_ids[self.shared_])[self.stable_]
        return pd.DataFrame({"status": status}, feature_ids).join(numbers)

    def findings(self) -> list[Finding]:
        figures = {
            "adjusted": int(self.stable_.sum()),
            "features": len(self.shared_),
            "absent": int((~self.shared_).sum()),
            "unstable": int((~self.stable_).sum()),
        }
        return [note("combat-seq-features", **figures)]
