"""ComBat-seq (Zhang et al. 2020)."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...numerics.negative_binomial.dispersion import LEAST_READS, maximise, profile_features
from ...numerics.negative_binomial.glm import Cells, Fit, Model
from ...numerics.negative_binomial.quantiles import distribution, quantile
from ...runtime.errors import InputError
from ...runtime.parallel import pmap
from ...study.checks import detections_by_batch
from ...study.design import Design
from ...study.encoding import codes, members, model_matrix
from ...study.table import Scale, Table
from ..differential import count_model
from ..step import Correction

LARGEST_COMMON_DISPERSION = 4.0
DISPERSION_RANGE = 64.0  # A feature's lies within this factor of its batch's common one.
OUTLIER = 1 - 1e-4  # A count past this percentile stays as it is.
UNSTABLE_SHIFT = 5.0  # How far protected columns may move a batch effect, in natural logs.


def _dispersions(counts: np.ndarray, sizes: np.ndarray, protect: pd.DataFrame | None) -> np.ndarray:
    """One batch's, unshrunk. If it is too small for the protected columns, one serves all."""
    model = count_model(sizes, [] if protect is None else [c for _, c in protect.items()])
    estimable = model.residual_degrees > 0
    if not estimable:
        model = count_model(sizes, [])
    profiles = profile_features(model, counts, profile_features(model, counts)).values
    informative = counts.sum(axis=0) >= LEAST_READS
    pooled = profiles[informative if informative.any() else slice(None)].sum(axis=0, keepdims=True)
    common = min(maximise(pooled)[0][0], LARGEST_COMMON_DISPERSION)
    own = np.clip(maximise(profiles)[0], common / DISPERSION_RANGE, common * DISPERSION_RANGE)
    return np.where(informative & estimable, own, common)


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
    working_copies = 3

    def _estimate(self, counts: np.ndarray, design: Design) -> tuple[Model, np.ndarray, Fit]:
        """The model of these samples, each batch's dispersions, and the fit."""
        sizes = np.maximum(counts.sum(axis=1), 1)
        groups = members(design.need("batch")).values()
        dispersions = np.array(
            [_dispersions(counts[rows], sizes[rows], design.take(rows).protect) for rows in groups]
        )
        model = self._model(counts, design)

        def fit(part: slice) -> Fit:
            block = np.ascontiguousarray(counts[:, part])
            return model.fit(Cells(block, dispersions[model.groups, part]))

        return model, dispersions, Fit.join(pmap(fit, model.feature_blocks(counts.shape[1])))

    def _model(self, counts: np.ndarray, design: Design) -> Model:
        sizes, batch = np.maximum(counts.sum(axis=1), 1), codes(design.need("batch"))
        model = Model.of(sizes, batch, model_matrix(design.protect, len(sizes)))
        return replace(model, offsets=np.log(sizes) - self.log_size_)

    def _fit(self, table: Table, design: Design) -> None:
        batch = design.need("batch")
        self.shared_ = detections_by_batch(table, batch).min(axis=0) > 0
        if self.shared_.sum() < 2:
            raise InputError(
                f"ComBat-seq adjusts only features that every batch of '{batch.name}' has, and "
                f"there are {self.shared_.sum()}. Merge small batches, or use `mmuphin`."
            )
        counts = table.take_features(self.shared_).values
        self.batches_, self.log_size_ = (
            list(batch.cat.categories),
            float(np.log(counts.sum() / len(batch))),
        )
        model, self.dispersions_, fit = self._estimate(counts, design)
        self.levels_, self.slopes_ = np.split(fit.coefficients, [model.n_groups])
        shares = np.bincount(model.groups) / len(batch)
        self.centres_ = shares @ self.levels_
        moved = self.levels_ - model.start(counts)[: model.n_groups]
        shift = np.abs(moved - shares @ moved).max(axis=0)
        self.stable_ = fit.converged & ((shift < UNSTABLE_SHIFT) | (model.n_slopes == 0))

    def _transform(self, table: Table, design: Design) -> np.ndarray:
        batch, counts = design.need("batch"), table.take_features(self.shared_).values

        def estimate(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            _, dispersions, fit = self._estimate(counts[rows], design.take(rows))
            return fit.coefficients[0], dispersions[0]

        found = self.per_batch(batch, lambda b: (self.levels_[b], self.dispersions_[b]), estimate)
        levels, dispersions = np.array(found).transpose(1, 0, 2)
        coefficients, common = np.vstack([levels, self.slopes_]), self.dispersions_.mean(axis=0)
        model, columns = self._model(counts, design), np.flatnonzero(self.shared_)
        adjusted = np.array(table.values)

        def adjust(part: slice) -> None:
            rows, within = np.nonzero((counts[:, part] > 1) & self.stable_[part])
            means, features = model.means(coefficients[:, part])[rows, within], within + part.start
            own = model.groups[rows], features
            p = distribution(counts[rows, features] - 1, means, dispersions[own])
            wanted = means * np.exp(self.centres_[features] - levels[own]), common[features]
            mapped, kept = 1 + quantile(np.minimum(p, OUTLIER), *wanted), p < OUTLIER
            adjusted[rows[kept], columns[features[kept]]] = mapped[kept]

        pmap(adjust, model.feature_blocks(len(columns)))
        return adjusted

    def feature_statistics(self, feature_ids: pd.Index) -> pd.DataFrame:
        status = np.full(len(feature_ids), "unchanged; absent from a batch", object)
        status[self.shared_] = np.where(self.stable_, "adjusted", "unchanged; the fit is unstable")
        columns = {
            "largest_batch_effect": np.abs(self.levels_ - self.centres_).max(axis=0),
            "dispersion": self.dispersions_.mean(axis=0),
        }
        numbers = pd.DataFrame(columns, feature_ids[self.shared_])[self.stable_]
        return pd.DataFrame({"status": status}, feature_ids).join(numbers)

    def notes(self) -> list[str]:
        return [
            f"ComBat-seq adjusted {self.stable_.sum():,} of {len(self.shared_):,} features. "
            f"It left {(~self.shared_).sum():,} that are absent from a batch, and "
            f"{(~self.stable_).sum():,} whose fit was unstable."
        ]
