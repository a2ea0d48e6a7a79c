"""PCA correction (Briscoe et al. 2022)."""

from dataclasses import dataclass

import numpy as np

from ...numerics.pca import Components, most_components, principal_components
from ...runtime.errors import require_at_most
from ...runtime.parallel import fill_rows
from ...study.design import Design
from ...study.table import Table
from ..step import Correction


@dataclass(eq=False)
class PcaCorrect(Correction):
    """X - (X - m) V V', for feature means m and the loadings V of the top components."""

    name = "pca-correct"
    citations = ("briscoe2022",)
    treats_new_samples = True
    treats_new_batches = True

    n_components: int = 3

    def _fit(self, table: Table, design: Design) -> None:
        def require_variation_left(rank: int) -> None:
            because = f"the table has only {rank} components, and one must remain"
            require_at_most("n_components", self.n_components, rank - 1, because)

        require_variation_left(most_components(table.shape))
        components = principal_components(table.values, self.n_components)
        if components.explained.sum() > 1 - 1e-10 or not len(components.variances):
            require_variation_left(len(components.variances))
        self._keep(components, self.n_components)

    def _keep(self, found: Components, count: int) -> None:
        self.means_, self.loadings_ = found.means, found.loadings[:, :count]
        self.variances_, self.explained_ = found.variances[:count], found.explained[:count]

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Where samples lie on the components that are removed."""
        return values @ self.loadings_ - self.means_ @ self.loadings_

    def _transform(self, table: Table, design: Design) -> np.ndarray:
        values, scores = table.values, self.scores(table.values)
        return fill_rows(table.shape, lambda rows: values[rows] - scores[rows] @ self.loadings_.T)

    def notes(self) -> list[str]:
        return [
            f"The {len(self.explained_)} components removed held {self.explained_.sum():.0%} of "
            "the variance, whether that was batch or biology."
        ]
