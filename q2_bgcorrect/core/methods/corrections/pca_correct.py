"""PCA correction (Briscoe et al. 2022)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...numerics.cells import Rule
from ...numerics.centred import Centred
from ...numerics.matrix import Matrix
from ...numerics.pca import Components, most_components, principal_components
from ...runtime.errors import require_at_most
from ...runtime.findings import Finding, note
from ...study.design import Design
from ...study.size import Size, components_memory
from ...study.table import Table
from ..step import LogScaleCorrection, subtracting
from ..stored_form import Stored


@dataclass(eq=False)
class RemovesComponents(LogScaleCorrection):
    """X - (X - m) V V', for feature means m and the loadings V of the top components."""

    citations = ("briscoe2022",)
    treats_new_samples = True
    treats_new_batches = True

    def memory(self, size: Size) -> float:
        return components_memory(size)

    def _keep(self, found: Components, count: int) -> None:
        self.means_, self.loadings_ = found.means, found.loadings[:, :count]
        self.variances_, self.explained_ = found.variances[:count], found.explained[:count]

    @property
    def components_removed(self) -> int:
        return self.loadings_.shape[1]

    def scores(self, values: Matrix) -> np.ndarray:
        """Where samples lie on the components that are removed."""
        return values.times(self.loadings_) - self.means_ @ self.loadings_

    def _rule(self, table: Table, design: Design) -> Rule:
        return subtracting(self.scores(table.values), np.ascontiguousarray(self.loadings_.T))

    def findings(self) -> list[Finding]:
        share = float(self.explained_.sum())
        return [note("components-removed", components=len(self.explained_), share=share)]


@dataclass(eq=False)
class PcaCorrect(RemovesComponents):
    name = "pca-correct"
    stored_form: ClassVar = {
        "means": Stored("means_", float, "features"),
        "loadings": Stored("loadings_", float, "features", "components"),
        "variances": Stored("variances_", float, "components"),
        "explained": Stored("explained_", float, "components"),
    }

    n_components: int = 3

    def _fit(self, table: Table, design: Design) -> None:
        def require_variation_left(rank: int) -> None:
            because = f"the table has only {rank} components, and one must remain"
            require_at_most("n_components", self.n_components, rank - 1, because)

        require_variation_left(most_components(table.shape))
        components = principal_components(Centred.of(table.values), self.n_components)
        if components.explained.sum() > 1 - 1e-10 or not len(components.variances):
            require_variation_left(len(components.variances))
        self._keep(components, self.n_components)
