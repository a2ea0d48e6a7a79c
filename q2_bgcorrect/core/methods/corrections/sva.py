"""Iteratively reweighted surrogate variable analysis (Leek and Storey 2008)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc, ndtri

from ...numerics.cells import Rule
from ...numerics.centred import Centred
from ...numerics.pca import principal_components
from ...runtime.errors import InputError, name_some, require_at_most
from ...study.design import Design
from ...study.encoding import centred_basis
from ...study.size import Size, components_memory
from ...study.table import Table
from ..step import LogScaleCorrection, subtracting

ITERATIONS = 5
NULL_TAIL = 0.8
DENSITY_POINTS = 512
TOLERANCE = 1e-6


def local_false_discovery_rates(p_values: np.ndarray) -> np.ndarray:
    """The null density over a kernel estimate of the whole, on the probit scale; rising with p."""
    null_share = min((p_values >= NULL_TAIL).mean() / (1 - NULL_TAIL), 1)
    z = ndtri(np.clip(p_values, 1e-8, 1 - 1e-8))
    spread = min(z.std(ddof=1), np.ptp(np.quantile(z, [0.25, 0.75])) / 1.34) or z.std() or 1.0
    bandwidth = 1.5 * 0.9 * spread * len(z) ** -0.2
    tally, edges = np.histogram(z, 4 * DENSITY_POINTS, (z.min() - 1e-9, z.max() + 1e-9))
    centres, points = (edges[1:] + edges[:-1])[tally > 0] / 2, edges[::4]
    kernels = np.exp(-np.minimum(np.square((points[:, None] - centres) / bandwidth), 200) / 2)
    density = np.interp(z, points, kernels @ tally[tally > 0]) / (len(z) * bandwidth)
    rates = np.minimum(null_share * np.exp(-(z**2) / 2) / density, 1)
    order = np.argsort(p_values)
    rates[order] = np.maximum.accumulate(rates[order])
    return rates


def _f_test(gain: np.ndarray, degrees: int, left: np.ndarray, left_degrees: int) -> np.ndarray:
    return fdtrc(degrees, left_degrees, gain / degrees * left_degrees / np.maximum(left, 1e-300))


@dataclass(eq=False)
class Sva(LogScaleCorrection):
    """Surrogates are components of the features that follow them and not the protected columns."""

    name = "sva"
    citations = ("leek2008",)
    needs = frozenset({"protect"})
    protects = True
    after = ("clr",)

    n_factors: int = 3

    def memory(self, size: Size) -> float:
        return components_memory(size)

    def _surrogates(self, values: Centred) -> np.ndarray:
        scores = principal_components(values, self.n_factors, TOLERANCE).scores
        require_at_most("n_factors", self.n_factors, scores.shape[1], "no more variation is left")
        return scores / np.linalg.norm(scores, axis=0)

    def _fit(self, table: Table, design: Design) -> None:
        protect, count = design.need("protect"), self.n_factors
        model, size = centred_basis(protect), table.shape[0]
        if not model.size:
            raise InputError(
                f"Protected {name_some(protect.columns)} has the same value throughout."
            )
        spare = size - 1 - model.shape[1]
        require_at_most("n_factors", count, spare - 1, "the protected columns leave no more room")
        varies = table.values.varies()
        centred = replace(Centred.of(table.values), weights=1.0 * varies)
        totals = centred.squares[varies]
        factors = self._surrogates(replace(centred, removed=model))
        for _ in range(ITERATIONS):
            basis = np.linalg.qr(np.hstack([factors, model]))[0]
            squares = np.square(centred.transposed_times(basis)[varies].T)
            hidden, known = squares[:count].sum(axis=0), squares[count:].sum(axis=0)
            p_known = _f_test(known, model.shape[1], totals - hidden - known, spare - count)
            p_hidden = _f_test(hidden, count, totals - hidden, size - 1 - count)
            weights = np.zeros(len(varies))
            weights[varies] = local_false_discovery_rates(p_known)
            weights[varies] *= 1 - local_false_discovery_rates(p_hidden)
            if np.count_nonzero(weights > 1e-8) <= count:
                raise InputError(
                    f"SVA degenerates here: no feature both follows a hidden factor and is free of "
                    f"{name_some(protect.columns)}, so every weight is zero. Protect columns that "
                    "affect fewer features, or use `ruv-s`, `ruv-iii-nb` or a known batch column."
                )
            factors = self._surrogates(replace(centred, weights=weights))

        beyond_model = factors - model @ (model.T @ factors)
        if np.linalg.svd(beyond_model, compute_uv=False).min() < 0.05:
            raise InputError(
                f"A surrogate variable cannot be told apart from {name_some(protect.columns)}. "
                "Lower `n_factors`."
            )
        self.factors_ = factors
        self.loadings_ = table.values.weighted_sums(np.linalg.pinv(beyond_model)) * varies

    def _rule(self, table: Table, design: Design) -> Rule:
        return subtracting(self.factors_, self.loadings_)
