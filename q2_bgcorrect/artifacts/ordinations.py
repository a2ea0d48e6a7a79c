"""Axes as the PCoAResults that Emperor plots."""

import numpy as np
import pandas as pd
from skbio import OrdinationResults

from ..core.runtime.errors import InputError, name_some, require_at_most


def ordination(
    method: str,
    sample_ids: pd.Index,
    coordinates: np.ndarray,
    eigenvalues: np.ndarray,
    explained: np.ndarray,
) -> OrdinationResults:
    axes = [f"PC{number}" for number in range(1, coordinates.shape[1] + 1)]
    return OrdinationResults(
        short_method_name=method,
        long_method_name=method,
        eigvals=pd.Series(eigenvalues, axes),
        samples=pd.DataFrame(coordinates, sample_ids, axes),
        proportion_explained=pd.Series(explained, axes),
    )


def leading_axes(pcoa: OrdinationResults, count: int | None) -> pd.DataFrame:
    """The samples' first `count` coordinates, or all of them."""
    available = pcoa.samples.shape[1]
    require_at_most("n_components", count or 1, available, "the ordination has no more axes")
    axes = pcoa.samples.iloc[:, :count].astype(float)
    if len(bad := axes.index[~np.isfinite(axes).all(axis=1)]):
        raise InputError(f"The ordination has NaN or infinite coordinates for {name_some(bad)}.")
    return axes.set_axis([f"Axis {number + 1}" for number in range(axes.shape[1])], axis=1)
