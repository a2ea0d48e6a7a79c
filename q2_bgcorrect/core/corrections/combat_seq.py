"""ComBat-seq (Zhang et al. 2020)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..checks import detections_by_batch
from ..design import Design, codes, members, model_matrix
from ..errors import InputError
from ..negative_binomial.differential import count_model
from ..negative_binomial.dispersion import LEAST_READS, maximise, profile_features
from ..negative_binomial.glm import Cells, Fit, Model
from ..negative_binomial.quantiles import distribution, quantile
from ..parallel import pmap
from ..step import Correction
from ..table import Scale, Table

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
    working_copies = 3

    def _fit(self, table: Table, design: Design) -> None:
        batch = design.need("batch")
        self.shared_ = detections_by_batch(table, batch).min(axis=0) > 0
        if self.shared_.sum() < 2:
            raise InputError(
                f"ComBat-seq adjusts only features that every batch of '{batch.name}' has, and "
                f"there are {self.shared_.sum()}. Merge small batches, or use `mmuphin`."
            )
        counts = table.take_features(self.shared_).values
        self.sizes_ = sizes = np.maximum(counts.sum(axis=1), 1)
        self.dispersions_ = np.array(
            [
                _dispersions(counts[rows], sizes[rows], design.take(rows).protect)
                for rows in members(batch).values()
            ]
        )
        model = self._model(design)

        def fit(part: slice) -> Fit:
            cells = np.ascontiguousarray(counts[:, part]), self.dispersions_[model.groups, part]
            return model.fit(Cells(*cells))

        result = Fit.join(pmap(fit, model.feature_blocks(counts.shape[1])))
        self.coefficients_ = result.coefficients
        shares = np.bincount(model.groups) / len(batch)
        fitted, plain = (c[: len(shares)] for c in (result.coefficients, model.start(counts)))
        self.effects_ = fitted - shares @ fitted
        shift = np.abs(self.effects_ - (plain - shares @ plain)).max(axis=0)
        self.stable_ = result.converged & ((shift < UNSTABLE_SHIFT) | (model.n_slopes == 0))

    def _model(self, design: Design) -> Model:
        protected = model_matrix(design.protect, len(self.sizes_))
        return Model.of(self.sizes_, codes(design.need("batch")), protected)

    def _transform(self, table: Table, design: Design) -> np.ndarray:
        model, columns = self._model(design), np.flatnonzero(self.shared_)
        adjusted = np.array(table.values)

        def adjust(part: slice) -> None:
            block = table.values[:, columns[part]]
            rows, features = np.nonzero((block > 1) & self.stable_[part])
            means = model.means(self.coefficients_[:, part])[rows, features]
            own, dispersions = (model.groups[rows], features), self.dispersions_[:, part]
            p = distribution(block[rows, features] - 1, means, dispersions[own])
            wanted = means / np.exp(self.effects_[:, part][own]), dispersions.mean(axis=0)[features]
            mapped = 1 + quantile(np.minimum(p, OUTLIER), *wanted)
            kept = p < OUTLIER
            adjusted[rows[kept], columns[part][features[kept]]] = mapped[kept]

        pmap(adjust, model.feature_blocks(len(columns)))
        return adjusted

    def feature_statistics(self, feature_ids: pd.Index) -> pd.DataFrame:
        status = np.full(len(feature_ids), "unchanged; absent from a batch", object)
        status[self.shared_] = np.where(self.stable_, "adjusted", "unchanged; the fit is unstable")
        columns = {
            "largest_batch_effect": np.abs(self.effects_).max(axis=0),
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
