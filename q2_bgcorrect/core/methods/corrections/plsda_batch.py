"""PLSDA-batch (Wang and Lê Cao 2023): remove the latent directions that best predict the batch."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from ...numerics.cells import Rule
from ...numerics.centred import Centred
from ...numerics.matrix import Dense, Matrix
from ...runtime.errors import InputError, require_at_most
from ...study.columns import is_labels
from ...study.design import Design
from ...study.encoding import centred_basis, indicators
from ...study.size import Size
from ...study.table import Table
from ..step import LogScaleCorrection, subtracting
from ..stored_form import Stored

MOST_ITERATIONS = 500
TOLERANCE = 1e-6
NEGLIGIBLE = 1e-9


def _standardised(values: Matrix) -> Centred:
    """Its weights are the inverse deviations, which are 0 for a constant column."""
    centred = Centred.of(values)
    deviations = np.sqrt(centred.squares / (values.shape[0] - 1))
    gains = 1 / np.where(deviations > NEGLIGIBLE * np.abs(centred.means), deviations, np.inf)
    return replace(centred, weights=gains)


def _responses(variables: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    columns = [indicators(c) if is_labels(c) else c.to_numpy() for _, c in variables.items()]
    scaled = _standardised(Dense(matrix := np.column_stack(columns) * weights))
    return (matrix - scaled.means) * scaled.weights


def _direction(covariances: np.ndarray, keep: int | None) -> np.ndarray:
    """The leading left singular vector or, with `keep`, one with only that many features."""
    response = np.linalg.eigh(covariances.T @ covariances)[1][:, -1]
    previous = np.zeros(len(covariances))
    for _ in range(MOST_ITERATIONS):
        direction = covariances @ response
        if keep is None or keep >= len(direction):
            return direction / np.linalg.norm(direction)
        cut = np.partition(np.abs(direction), -keep - 1)[-keep - 1]
        direction = np.sign(direction) * np.maximum(np.abs(direction) - cut, 0)
        if not direction.any():
            break
        direction /= np.linalg.norm(direction)
        if np.square(direction - previous).sum() < TOLERANCE:
            return direction
        previous, response = direction, covariances.T @ direction
    raise InputError(f"No sparse component of {keep} features converged. Keep more features.")


def _extract(
    values: Centred, responses: np.ndarray, removed: np.ndarray, count: int, keep: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` directions of what the orthonormal `removed` scores leave, and the new scores.

    Deflation is a projection on the samples' side, so it is done to the responses instead.
    """
    covariances = values.transposed_times(responses - removed @ (removed.T @ responses))
    directions, floor = np.empty((values.shape[1], 0)), NEGLIGIBLE * values.shape[0]
    for _ in range(count):
        if np.abs(covariances).max() < floor:
            break
        directions = np.column_stack([directions, _direction(covariances, keep)])
        scores = values.times(directions[:, -1:])[:, 0]
        scores -= removed @ (removed.T @ scores)
        scores /= np.linalg.norm(scores)
        covariances -= values.transposed_times(scores[:, None]) * (scores @ responses)
        removed = np.column_stack([removed, scores])
    return directions, removed


def _balancing_weights(batch: pd.Series, protect: pd.DataFrame | None) -> np.ndarray:
    if protect is None or not all(is_labels(column) for _, column in protect.items()):
        raise InputError("`weighted` balances protected groups, so it needs categorical `protect`.")
    columns = [column for _, column in protect.items()]
    counts = pd.crosstab(batch, [column.astype(str) for column in columns])
    if not counts.all(axis=None):
        raise InputError(
            "`weighted` needs every protected group in every batch. Leave it off, or drop the "
            f"batches that lack one.\n\n{counts.to_string(max_rows=12, max_cols=8)}"
        )
    sizes = batch.cat.codes.groupby([batch, *columns], observed=True).transform("size").to_numpy()
    return np.sqrt(sizes.max() / sizes)


@dataclass(eq=False)
class PlsdaBatch(LogScaleCorrection):
    """The batch directions are found after those of the protected columns are set aside."""

    name = "plsda-batch"
    citations = ("wang2023",)
    needs = frozenset({"batch"})
    protects = True
    treats_new_samples = True
    treats_new_batches = True
    after = ("clr",)
    stored_form: ClassVar = {
        "means": Stored("means_", float, "features"),
        "directions": Stored("directions_", float, "features", "components"),
        "loadings": Stored("loadings_", float, "components", "features"),
    }

    n_components: int | None = None
    n_protected_components: int | None = None
    keep_features: int | None = None
    keep_protected_features: int | None = None
    weighted: bool = False

    def memory(self, size: Size) -> float:
        by_batch = 48 * size.batches * (size.features + size.samples)
        return by_batch + size.held * self.weighted

    def _weights(self, design: Design) -> np.ndarray:
        if not self.weighted:
            return np.ones((1, 1))
        return _balancing_weights(design.need("batch"), design.protect)[:, None]

    def _fit(self, table: Table, design: Design) -> None:
        batch, weights = design.need("batch"), self._weights(design)
        values = _standardised(
            table.values.scaled(weights[:, 0]) if self.weighted else table.values
        )
        self.means_, gains = values.means, values.weights
        most = min(table.shape[0] - 2, table.shape[1] - 1)
        because = "the table has no more components to spare"
        removed = np.empty((len(batch), 0))
        if design.protect is not None:
            count = self.n_protected_components or centred_basis(design.protect).shape[1]
            require_at_most("n_protected_components", count, most - 1, because)
            responses = _responses(design.protect, weights)
            _, removed = _extract(values, responses, removed, count, self.keep_protected_features)
        count = self.n_components or batch.nunique() - 1
        require_at_most("n_components", count, most - removed.shape[1], because)
        responses = _responses(batch.to_frame(), weights)
        directions, _ = _extract(values, responses, removed, count, self.keep_features)

        scores = values.times(directions)
        self.directions_ = directions * gains[:, None]
        deviations = 1 / np.where(gains > 0, gains, np.inf)
        self.loadings_ = values.transposed_times(np.linalg.pinv(scores).T).T * deviations

    def _rule(self, table: Table, design: Design) -> Rule:
        scores = table.values.times(self.directions_)
        scores -= self.means_ @ self.directions_ / self._weights(design)
        return subtracting(scores, self.loadings_)
