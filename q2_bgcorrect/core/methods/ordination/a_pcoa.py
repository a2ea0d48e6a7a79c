"""aPCoA (Shi et al. 2020): PCoA of (I - H) G (I - H), for the projection H on the confounders.

H includes the intercept. Without it, as in the R package, the first level keeps its offset.
"""

import numpy as np
import pandas as pd

from ...numerics.eigen import axis_signs, top_eigenpairs, top_eigenpairs_dense
from ...numerics.gower import NEGLIGIBLE_EIGENVALUE, Gower
from ...runtime.commands import Source
from ...runtime.errors import counted, require_at_most
from ...runtime.resources import require_memory
from ...study.design_checks import require_variation
from ...study.encoding import centred_basis

SAMPLES_PER_AXIS = 30  # With fewer, a full solution is faster.
LARGEST_DENSE = 500
TOLERANCE = 1e-9


def principal_axes(gower: Gower, count: int, removed: np.ndarray | None = None) -> np.ndarray:
    """Up to `count` principal coordinates, of what the orthonormal columns `removed` leave."""
    size, count = len(gower), min(count, len(gower))

    def residuals(vectors: np.ndarray) -> np.ndarray:
        return vectors if removed is None else vectors - removed @ (removed.T @ vectors)

    if size <= max(LARGEST_DENSE, SAMPLES_PER_AXIS * count):
        require_memory(32 * size**2, f"{count} axes of {size:,} samples", "Ask for fewer axes.")
        values, vectors = top_eigenpairs_dense(residuals(residuals(gower.dense()).T), count)
    else:
        values, vectors = top_eigenpairs(
            lambda v: residuals(gower.apply(residuals(v))), size, count, TOLERANCE
        )
    real = values > NEGLIGIBLE_EIGENVALUE * gower.trace
    return (vectors * axis_signs(vectors))[:, real] * np.sqrt(values[real])


def residual_axes(gower: Gower, confounders: pd.DataFrame, count: int) -> np.ndarray:
    """Samples x `count` coordinates, uncorrelated with every confounder."""
    require_variation(confounders, Source.DISTANCES, "merge small batches")
    basis, size = centred_basis(confounders), len(gower)
    because = f"there are {size} samples, and the confounders use up {basis.shape[1] + 1} of them"
    require_at_most("n_components", count, size - 1 - basis.shape[1], because)
    axes = principal_axes(gower, count, basis)
    because = f"the adjusted distances have only {counted(axes.shape[1], 'axis', 'axes')}"
    require_at_most("n_components", count, axes.shape[1], because)
    return axes
