"""Axes as the PCoAResults that Emperor plots."""

import numpy as np
import pandas as pd
from skbio import OrdinationResults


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
