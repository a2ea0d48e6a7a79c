"""AC-PCoA as a step before prediction (Wang et al. 2022)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...numerics.distances import braycurtis_between
from ...numerics.gower import Gower, project
from ...runtime.parallel import PRODUCT_CELLS, blocks
from ...study.design import Design
from ...study.table import ABUNDANCES, Scale, Table, close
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

    n_axes: int = 30  # Or as many as the samples allow.

    def _fit(self, table: Table, design: Design) -> None:
        self.fitted_ = close(table.values)
        gower = Gower.of(distances(table.with_values(self.fitted_), "braycurtis").values)
        kernel = between_groups(design.need("batch").to_frame())
        axes = adjusted_axes(gower, kernel, self.n_axes, shrink=True)
        self.means_, self.weights_, self.penalty_ = gower.means, axes.weights, axes.penalty
        self.coordinates_ = gower.apply(axes.weights)

    def _transform(self, table: Table, design: Design) -> np.ndarray:
        values = close(table.values)
        if np.array_equal(values, self.fitted_):
            return self.coordinates_
        return np.vstack(
            [
                project(braycurtis_between(values[rows], self.fitted_), self.means_, self.weights_)
                for rows in blocks(len(values), len(self.fitted_), 8 * PRODUCT_CELLS)
            ]
        )

    def transform(self, table: Table, design: Design = NO_DESIGN) -> Table:
        self.check_table(table)
        coordinates = self._transform(table, design)
        axes = pd.Index([f"axis-{number + 1}" for number in range(coordinates.shape[1])])
        return Table(coordinates, table.sample_ids, axes, Scale.UNCONSTRAINED)

    def notes(self) -> list[str]:
        return [
            f"The features are {self.weights_.shape[1]} axes of the Bray-Curtis distances, "
            f"with a penalty of {self.penalty_:g} on batch."
        ]
