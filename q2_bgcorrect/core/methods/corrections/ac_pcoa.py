"""AC-PCoA as a step before prediction (Wang et al. 2022)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...numerics.distances import braycurtis_between
from ...numerics.gower import Gower, project
from ...numerics.matrix import Dense, Matrix
from ...runtime.findings import Finding, note
from ...runtime.parallel import PRODUCT_CELLS, blocks
from ...study.design import Design
from ...study.size import Size
from ...study.table import ABUNDANCES, Scale, Table
from ..distances import distances
from ..ordination.ac_pcoa import adjusted_axes
from ..ordination.kernels import between_groups
from ..step import NO_DESIGN, Correction


@dataclass(eq=False)
class AcPcoa(Correction):
    """Bray-Curtis axes of the proportions that are free of batch. They become the features."""

    name = "ac-pcoa"
    citations = ("wang2022",)
    takes = ABUNDANCES
    gives = Scale.UNCONSTRAINED
    needs = frozenset({"batch"})
    treats_new_samples = True
    treats_new_batches = True
    keeps_features = False

    n_axes: int = 30  # Or as many as the samples allow.

    def _fit(self, table: Table, design: Design) -> None:
        self.fitted_ = table.detections.closed()
        gower = Gower.of(distances(table.with_values(self.fitted_), "braycurtis").values)
        kernel = between_groups(design.need("batch").to_frame())
        axes = adjusted_axes(gower, kernel, self.n_axes, shrink=True)
        self.means_, self.weights_, self.penalty_ = gower.means, axes.weights, axes.penalty
        self.coordinates_ = gower.apply(axes.weights)

    def memory(self, size: Size) -> float:
        return 2 * size.sparse + 32 * size.samples**2

    def _transform(self, table: Table, design: Design) -> Matrix:
        values, fitted = table.detections.closed(), self.fitted_
        if values.shape == fitted.shape and not (values.stored != fitted.stored).nnz:
            return Dense(self.coordinates_)

        def placed(rows: slice) -> np.ndarray:
            between = braycurtis_between(values.take(rows), fitted)
            return project(between, self.means_, self.weights_)

        parts = blocks(values.shape[0], fitted.shape[0], 8 * PRODUCT_CELLS)
        return Dense(np.vstack([placed(rows) for rows in parts]))

    def transform(self, table: Table, design: Design = NO_DESIGN) -> Table:
        self.check_fitted(table)
        coordinates = self._transform(table, design)
        axes = pd.Index([f"axis-{number + 1}" for number in range(coordinates.shape[1])])
        return Table(coordinates, table.sample_ids, axes, Scale.UNCONSTRAINED)

    def findings(self) -> list[Finding]:
        return [note("adjusted-axes", axes=self.weights_.shape[1], penalty=self.penalty_)]
