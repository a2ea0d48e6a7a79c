"""RUVg and RUVs (Risso et al. 2014): Y - W alpha, with W read from the control features."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...numerics.linear import group_residuals
from ...numerics.pca import principal_components
from ...runtime.errors import require_at_most
from ...runtime.parallel import fill_rows, matmul
from ...study.association import r_squared
from ...study.design import Design
from ...study.encoding import codes
from ...study.table import Table
from ..controls import common_features, least_associated, locate_controls, require_enough_controls
from ..step import Correction


@dataclass(eq=False)
class _Ruv(Correction):
    """Without `controls`, takes the common features that follow the replicate groups least."""

    citations = ("risso2014",)
    treats_new_samples = True
    treats_new_batches = True
    after = ("clr",)

    controls: Sequence[str] | None = None
    n_factors: int = 3

    @property
    def roles_needed(self) -> frozenset[str]:
        return self.needs | ({"replicates"} if self.controls is None else set())

    def _fit(self, table: Table, design: Design) -> None:
        if self.controls is None:
            replicates = design.need("replicates")
            common = common_features(table)
            controls = common[least_associated(r_squared(table.values[:, common], replicates)[0])]
        else:
            controls = locate_controls(table, self.controls)
        values = table.values.take(controls, axis=1)
        require_enough_controls(
            table.feature_ids[controls[np.ptp(values, axis=0) > 0]], self.n_factors
        )
        self.controls_, self.means_ = controls, values.mean(axis=0)
        self.weights_, self.loadings_ = self._solve(table, design)

    @abstractmethod
    def _solve(self, table: Table, design: Design) -> tuple[np.ndarray, np.ndarray]:
        """The weights that make W from the centred controls, and alpha."""

    def factors(self, table: Table) -> np.ndarray:
        return (table.values[:, self.controls_] - self.means_) @ self.weights_

    def _transform(self, table: Table, design: Design) -> np.ndarray:
        factors = self.factors(table)
        return fill_rows(
            table.shape, lambda rows: table.values[rows] - factors[rows] @ self.loadings_
        )


@dataclass(eq=False)
class RuvG(_Ruv):
    """W is the controls' leading left singular vectors."""

    name = "ruv-g"

    def _solve(self, table: Table, design: Design) -> tuple[np.ndarray, np.ndarray]:
        found = principal_components(table.values.take(self.controls_, axis=1), self.n_factors)
        most = min(len(found.variances), table.shape[0] - 2)
        require_at_most("n_factors", self.n_factors, most, "the samples vary in no more ways")
        lengths = np.linalg.norm(found.scores, axis=0)
        return found.loadings / lengths, matmul((found.scores / lengths).T, table.values)


@dataclass(eq=False)
class RuvS(_Ruv):
    """alpha is the leading components of the differences between replicates."""

    name = "ruv-s"
    needs = frozenset({"replicates"})
    working_copies = 2.5

    def _solve(self, table: Table, design: Design) -> tuple[np.ndarray, np.ndarray]:
        differences = group_residuals(table.values, codes(design.need("replicates")))
        found = principal_components(differences, self.n_factors)
        loadings = (found.loadings * np.linalg.norm(found.scores, axis=0)).T
        on_controls = loadings[:, self.controls_]
        most = int(np.linalg.matrix_rank(on_controls)) if loadings.size else 0
        require_at_most("n_factors", self.n_factors, most, "replicates differ in no more ways")
        return np.linalg.pinv(on_controls), loadings

    def uncentred(self, corrected: Table, factors: np.ndarray) -> tuple[Table, np.ndarray]:
        """The results of RUVSeq, whose W is not centred, and so moves each feature's mean."""
        centre = self.means_ @ self.weights_
        origin = corrected.origin and replace(corrected.origin, means_moved=True)
        values = corrected.values - centre @ self.loadings_
        return replace(corrected, values=values, origin=origin), factors + centre
