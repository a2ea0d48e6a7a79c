"""RUVg and RUVs (Risso et al. 2014): Y - W alpha, with W read from the control features."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ...numerics.cells import Rule
from ...numerics.centred import Centred, group_basis
from ...numerics.pca import principal_components
from ...runtime.errors import require_at_most
from ...study.association import r_squared
from ...study.design import Design
from ...study.encoding import codes
from ...study.size import Size, components_memory
from ...study.table import Table
from ..controls import (
    LEAST_PREVALENCE,
    common_features,
    least_associated,
    locate_controls,
    require_enough_controls,
)
from ..step import LogScaleCorrection, subtracting
from ..stored_form import Stored


@dataclass(eq=False)
class _Ruv(LogScaleCorrection):
    """Without `controls`, takes the common features that follow the replicate groups least."""

    citations = ("risso2014",)
    treats_new_samples = True
    treats_new_batches = True
    after = ("clr",)
    stored_form: ClassVar = {
        "controls": Stored("controls_", int, "controls"),
        "means": Stored("means_", float, "controls"),
        "weights": Stored("weights_", float, "controls", "factors"),
        "loadings": Stored("loadings_", float, "factors", "features"),
    }

    controls: Sequence[str] | None = None
    n_factors: int = 3

    @property
    def roles_needed(self) -> frozenset[str]:
        return self.needs | ({"replicates"} if self.controls is None else set())

    def memory(self, size: Size) -> float:
        if self.controls is None:
            return components_memory(size) + 3 * size.dense_common(LEAST_PREVALENCE)
        return components_memory(size) + 24 * size.samples * len(self.controls)

    def _fit(self, table: Table, design: Design) -> None:
        if self.controls is None:
            replicates = design.need("replicates")
            common = common_features(table)
            shares, _ = r_squared(table.values.take_features(common).dense(), replicates)
            controls = common[least_associated(shares)]
        else:
            controls = locate_controls(table, self.controls)
        values = table.values.take_features(controls)
        require_enough_controls(table.feature_ids[controls[values.varies()]], self.n_factors)
        self.controls_, self.means_ = controls, values.means()
        self.weights_, self.loadings_ = self._solve(table, design)

    @abstractmethod
    def _solve(self, table: Table, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """The weights that make W from the centred controls, and alpha."""

    def factors(self, table: Table) -> np.ndarray:
        controls = table.values.take_features(self.controls_)
        return controls.times(self.weights_) - self.means_ @ self.weights_

    def _rule(self, table: Table, design: Design) -> Rule:
        return subtracting(self.factors(table), self.loadings_)


@dataclass(eq=False)
class RuvG(_Ruv):
    """W is the controls' leading left singular vectors."""

    name = "ruv-g"

    def _solve(self, table: Table, design: Design) -> tuple[np.ndarray, np.ndarray]:
        found = principal_components(
            Centred.of(table.values.take_features(self.controls_)), self.n_factors
        )
        most = min(len(found.variances), table.shape[0] - 2)
        require_at_most("n_factors", self.n_factors, most, "the samples vary in no more ways")
        lengths = np.linalg.norm(found.scores, axis=0)
        return found.loadings / lengths, table.values.weighted_sums((found.scores / lengths).T)


@dataclass(eq=False)
class RuvS(_Ruv):
    """alpha is the leading components of the differences between replicates."""

    name = "ruv-s"
    needs = frozenset({"replicates"})

    def _solve(self, table: Table, design: Design) -> tuple[np.ndarray, np.ndarray]:
        differences = Centred.of(table.values, group_basis(codes(design.need("replicates"))))
        found = principal_components(differences, self.n_factors)
        loadings = (found.loadings * np.linalg.norm(found.scores, axis=0)).T
        on_controls = loadings[:, self.controls_]
        most = int(np.linalg.matrix_rank(on_controls)) if loadings.size else 0
        require_at_most("n_factors", self.n_factors, most, "replicates differ in no more ways")
        return np.linalg.pinv(on_controls), loadings

    def uncentred(self, table: Table) -> tuple[Table, np.ndarray]:
        """The results of RUVSeq, whose W is not centred, and so moves each feature's mean."""
        self.check_fitted(table)
        factors = self.factors(table) + self.means_ @ self.weights_
        origin = table.origin and replace(table.origin, means_moved=True)
        values = table.values.everywhere(subtracting(factors, self.loadings_))
        return replace(table, values=values, origin=origin), factors
