"""Measures that technical replicates allow (Fachrul et al. 2022)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..methods.transforms.log_ratio import Clr, Log
from ..numerics.centred import Centred
from ..numerics.matrix import Matrix
from ..numerics.pca import principal_components
from ..runtime.parallel import blocks, pmap
from ..study.encoding import centred_basis, codes, explained_squares, members
from ..study.table import ABUNDANCES, Table

QUANTILES = {"5%": 0.05, "lower quartile": 0.25, "median": 0.5, "upper quartile": 0.75, "95%": 0.95}
SILHOUETTE_AXES = 4
PI0_CUTS = np.arange(1, 20) / 20
PI0_DEGREES = 3


def natural_logs(table: Table, centre: bool = True) -> Matrix:
    """log(count + 1) or log proportions, centred per sample or not; a log scale as it is."""
    ones = np.ones(table.shape[0])
    if table.scale not in ABUNDANCES:
        base = table.origin and table.origin.log_base
        return table.values.scaled(np.log(base) * ones) if base else table.values
    counts = table.holds_reads
    if counts and not centre:  # This keeps each sample's depth, which `Log` divides out.
        return table.detections.mapped(lambda reads, _: np.log1p(reads), ones)
    return (Clr if centre else Log)(1 if counts else None).fit_transform(table).values


def relative_log_expression(logs: Matrix, sample_ids: pd.Index) -> pd.DataFrame:
    """Each sample's quantiles of its differences from the features' medians."""
    parts, cuts = blocks(*logs.shape[::-1]), list(QUANTILES.values())
    medians = np.concatenate(
        pmap(lambda part: np.median(logs.feature_block(part).T.copy(), axis=1), parts)
    )
    boxes = pmap(
        lambda rows: np.quantile(logs.row_block(rows) - medians, cuts, axis=1), blocks(*logs.shape)
    )
    return pd.DataFrame(np.hstack(boxes).T, sample_ids, list(QUANTILES))


def _median_and_range(boxes: pd.DataFrame) -> pd.DataFrame:
    return boxes[["median"]].assign(range=boxes["upper quartile"] - boxes["lower quartile"])


def omega_rle(boxes: pd.DataFrame, replicates: pd.Series | None) -> float:
    """-log of the variance, within groups, of the medians and interquartile ranges."""
    groups = np.zeros(len(boxes)) if replicates is None else replicates
    variances = _median_and_range(boxes).groupby(groups, observed=True).var()
    total = variances.mean().sum(skipna=False)
    return float(-np.log(total)) if total > 0 else np.nan


def ncc_rle(boxes: pd.DataFrame, sources: pd.DataFrame) -> float:
    """1 less the root mean square canonical correlation of medians and ranges with the sources."""
    known = sources.notna().all(axis=1)
    basis = centred_basis(_median_and_range(boxes[known]))
    if not basis.size:
        return np.nan
    squares, degrees = explained_squares(basis, sources[known])
    return float(1 - np.sqrt(squares.sum() / min(degrees, len(squares)))) if degrees else np.nan


@dataclass(frozen=True)
class Silhouettes:
    by_group: float  # Higher is better.
    by_batch: float  # Within each group; lower is better.


def _silhouette(scores: np.ndarray, labels: np.ndarray) -> float:
    from sklearn.metrics import silhouette_score

    return silhouette_score(scores, labels) if 1 < len(set(labels)) < len(labels) else np.nan


def silhouettes(logs: Matrix, replicates: pd.Series, batch: pd.Series) -> Silhouettes:
    """On the first four principal components."""
    scores = principal_components(Centred.of(logs), SILHOUETTE_AXES, 1e-6).scores
    batches = codes(batch)
    within = [_silhouette(scores[rows], batches[rows]) for rows in members(replicates).values()]
    return Silhouettes(_silhouette(scores, codes(replicates)), pd.Series(within).mean())


def pi0(p_values: np.ndarray) -> float:
    """Storey's share of true null hypotheses: a smoothing spline of tail densities, at its end."""
    from scipy.optimize import brentq

    densities = (p_values >= PI0_CUTS[:, None]).mean(axis=1) / (1 - PI0_CUTS)
    # The roughness penalty of a natural cubic spline on even knots, by Reinsch's formula.
    size = len(PI0_CUTS)
    second = np.diff(np.eye(size), 2)
    band = 4 * np.eye(size - 2) + np.eye(size - 2, k=1) + np.eye(size - 2, k=-1)
    roughness, shapes = np.linalg.eigh(second @ np.linalg.solve(band, second.T))
    weight = brentq(lambda w: (1 / (1 + w * roughness)).sum() - PI0_DEGREES, 0, 1e8)
    return float(np.clip(shapes[-1] / (1 + weight * roughness) @ shapes.T @ densities, 0, 1))
