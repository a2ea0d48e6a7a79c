"""RUV-III-NB (Salim et al. 2022), as Fachrul et al. 2022 applied it to microbiomes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...numerics.eigen import axis_signs
from ...numerics.matrix import Matrix
from ...numerics.negative_binomial.factor_model import (
    Options,
    Problem,
    fit_factors,
    fit_given_factors,
)
from ...numerics.negative_binomial.glm import Model
from ...numerics.negative_binomial.quantiles import mid_percentile, quantile
from ...numerics.sparse import Sparse
from ...runtime.errors import require_at_most
from ...runtime.findings import Finding, note
from ...runtime.parallel import blocks
from ...study.association import associations
from ...study.design import Design
from ...study.design_checks import require_no_lone_samples
from ...study.encoding import codes
from ...study.size import Size
from ...study.table import Scale, Table
from ..controls import MOST_WANTED, locate_controls, require_enough_controls, select_controls
from ..step import Correction

PERCENTILE_LIMIT = 0.005
MOST_DEFAULT_FACTORS = 5
FOLLOWS_GROUPS = 0.5  # R-squared, beyond chance.


def percentile_adjusted(
    counts: np.ndarray,
    fitted: tuple[np.ndarray, np.ndarray],
    wanted: tuple[np.ndarray, np.ndarray],
    extra_zeros: np.ndarray | float = 0.0,
) -> np.ndarray:
    """Move each count to its own percentile in another distribution, each as (mean, dispersion)."""
    p = (1 - extra_zeros) * mid_percentile(counts, *fitted) + extra_zeros * np.where(counts, 1, 0.5)
    p = np.clip(p, PERCENTILE_LIMIT, 1 - PERCENTILE_LIMIT)
    return quantile((p - extra_zeros) / (1 - extra_zeros), *wanted)


def _tamed(table: Table, features: np.ndarray) -> Sparse:
    """Counts for the fit, with each feature's highest share of a sample cut to its second highest.

    The R package caps counts at a percentile, which also flattens deep samples and small groups.
    """
    counts, depths = table.detections.take_features(features), table.values.totals

    def tame(_: slice, block: np.ndarray) -> np.ndarray:
        second = np.partition(block / depths[:, None], -2, axis=0)[-2]
        limits = np.where(second > 0, np.ceil(np.outer(depths, second) - 1e-6), np.inf)
        return np.minimum(block, limits)

    return counts.by_feature_blocks(tame, blocks(len(features), len(depths)))


@dataclass(eq=False)
class RuvIiiNb(Correction):
    """Each count becomes what it would have been with every factor at its average."""

    name = "ruv-iii-nb"
    citations = ("salim2022", "fachrul2022")
    takes = frozenset({Scale.COUNTS})
    models_counts = True
    needs = frozenset({"replicates"})

    controls: Sequence[str] | None = None
    n_factors: int | None = None
    lambda_a: float = 0.01
    lambda_b: float = 5.0
    keep_zeros: bool = True
    robust: bool = False
    zero_inflation: bool = False
    batch_dispersions: bool = False

    def memory(self, size: Size) -> float:
        fitted = int(np.count_nonzero(size.detected > 1))
        coefficients = (
            8
            * fitted
            * (4 * size.replicate_groups + 100 * (1 + size.batches * self.batch_dispersions))
        )
        controls = 40 * size.samples * (len(self.controls or ()) or min(fitted, MOST_WANTED))
        return coefficients + controls + 6 * (size.sparse if self.keep_zeros else size.dense)

    def _choose(self, table: Table, replicates: pd.Series) -> tuple[np.ndarray, int]:
        """The controls' positions, and the number of factors."""
        degrees = len(replicates) - replicates.nunique()
        because = f"the groups of '{replicates.name}' hold only that many repeat samples"
        require_at_most("n_factors", self.n_factors or 1, degrees, because)
        named = select_controls(table, replicates).index if self.controls is None else self.controls
        controls = locate_controls(table, named)
        controls = controls[table.values.take_features(controls).varies()]
        count = self.n_factors or max(
            min(MOST_DEFAULT_FACTORS, degrees // 4, len(controls) // 10), 1
        )
        require_enough_controls(table.feature_ids[controls], count)
        return controls, count

    def _fit(self, table: Table, design: Design) -> None:
        replicates = design.need("replicates")
        batches = np.zeros(len(replicates), np.intp)
        if self.batch_dispersions:
            require_no_lone_samples(design.need("batch"), design.source)
            batches = codes(design.need("batch"))
        self.controls_, count = self._choose(table, replicates)
        options = Options(
            codes(replicates),
            batches,
            self.lambda_a,
            self.lambda_b,
            self.robust,
            self.zero_inflation,
        )
        factors = fit_factors(_tamed(table, self.controls_).dense(), options, count)
        because = "the controls vary in only that many ways among replicates"
        require_at_most("n_factors", count, factors.values.shape[1], because)

        # One detection cannot be told from its sample's factors.
        self.fitted_ = table.values.detected() > 1
        counts = _tamed(table, np.flatnonzero(self.fitted_))
        features = fit_given_factors(Problem.of(counts, options, factors.values, factors.loadings))
        self.batches_, self.groups_ = batches, options.groups
        self.dispersions_, self.extra_zeros_ = features.dispersions, features.extra_zeros
        self.sweeps_, self.change_ = factors.sweeps, factors.change
        self.converged_, self.features_converged_ = factors.converged, features.converged

        # Rotate to uncorrelated factors in order of the variation that they explain.
        loadings, detected = features.coefficients[-count:], counts.detected() / len(batches)
        variation, rotation = np.linalg.eigh(loadings * detected @ loadings.T)
        rotation = rotation[:, ::-1] * axis_signs(factors.values @ rotation[:, ::-1])
        rotation[:, 0] *= np.sign(rotation[:, 0] @ loadings @ detected) or 1  # It rises with depth.
        self.factors_, self.shares_ = factors.values @ rotation, variation[::-1] / variation.sum()
        self.coefficients_ = np.vstack([features.coefficients[:-count], rotation.T @ loadings])
        found = associations(pd.DataFrame(self.factors_), replicates.to_frame())
        self.group_r_squared_ = found.excess_r_squared.to_numpy()[:, 0]

    @property
    def model(self) -> Model:
        covariates = np.column_stack([np.ones(len(self.factors_)), self.factors_])
        return Model(self.groups_, covariates, np.zeros(len(covariates)))

    def _transform(self, table: Table, design: Design) -> Matrix:
        model, columns = self.model, np.flatnonzero(self.fitted_)
        steadiest = self.dispersions_[self.dispersions_.mean(axis=1).argmin()]

        def adjust(part: slice, counts: np.ndarray) -> np.ndarray:
            coefficients = self.coefficients_[:, part]
            rows, features = np.nonzero(counts > 0 if self.keep_zeros else counts >= 0)
            average = np.exp(coefficients[: model.n_groups] + coefficients[model.n_groups])
            dispersions = self.dispersions_[:, part][self.batches_[rows], features]
            counts[rows, features] = percentile_adjusted(
                counts[rows, features],
                (model.means(coefficients)[rows, features], dispersions),
                (average[self.groups_[rows], features], steadiest[part][features]),
                self.extra_zeros_[part][features],
            )
            return counts

        fitted = table.detections.take_features(columns)
        adjusted = fitted.by_feature_blocks(adjust, model.feature_blocks(len(columns)))
        return table.detections.with_features(columns, adjusted)

    def feature_statistics(self, feature_ids: pd.Index) -> pd.DataFrame:
        """Coefficients are natural logs, and loadings are per standard deviation of the factor."""
        count = self.factors_.shape[1]
        columns = {
            "status": np.where(self.features_converged_, "adjusted", "adjusted; not converged"),
            "intercept": self.coefficients_[-count - 1],
            "dispersion": self.dispersions_.mean(axis=0),
            **{f"alpha{n + 1}": row for n, row in enumerate(self.coefficients_[-count:])},
            **({"extra_zeros": self.extra_zeros_} if self.zero_inflation else {}),
        }
        frame = pd.DataFrame(columns, feature_ids[self.fitted_]).reindex(feature_ids)
        frame["status"] = frame["status"].fillna("unchanged; in fewer than two samples")
        is_control = np.isin(np.arange(len(frame)), self.controls_)
        return frame.assign(control=np.where(is_control, "yes", "no"))

    def findings(self) -> list[Finding]:
        fit = {"factors": self.factors_.shape[1], "controls": len(self.controls_)}
        ending = {"converged": self.converged_, "sweeps": self.sweeps_, "change": self.change_}
        found = [note("factor-fit", **fit, **ending)]
        if stalled := int((~self.features_converged_).sum()):
            found.append(note("features-not-converged", features=stalled))
        return found + [
            note("factor-follows-groups", factor=number + 1, share=float(share))
            for number, share in enumerate(self.group_r_squared_)
            if share > FOLLOWS_GROUPS
        ]
