"""AC-PCoA's eigenproblem in the basis of the principal coordinates, and the choice of penalty."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from ...numerics.eigen import top_eigenpairs_dense
from ...runtime.parallel import blocks

THRESHOLD = 0.05
STEP = 0.05
SLACK = 1.5
MOST_SCANNED = 400
LEAST_LIMIT = 1e-9
MOST_REFINEMENTS = 10


@dataclass(frozen=True, eq=False)
class Pencil:
    """X'X - λ X'KX, for principal coordinates X.

    An eigenvector v has the eigenvalue z'z (1 - λR), where z = Xv and R = z'Kz / z'z. So at
    λ = 1 / limit, the axes with positive eigenvalues are exactly those whose R is under the limit,
    and no search need go further.
    """

    squares: np.ndarray  # X'X
    confounded: np.ndarray  # X'KX

    def solve(self, penalty: float, count: int) -> tuple[np.ndarray, np.ndarray]:
        count = min(count, len(self.squares))
        return top_eigenpairs_dense(self.squares - penalty * self.confounded, count)

    def ratios(self, vectors: np.ndarray) -> np.ndarray:
        """R for each column, of one matrix or of a stack."""
        penalised = (vectors * (self.confounded @ vectors)).sum(axis=-2)
        return np.maximum(penalised, 0) / (vectors * (self.squares @ vectors)).sum(axis=-2)

    def limit(self, count: int, relative: bool) -> float:
        """The ratio that tuning must reach on every axis (Lin et al. 2016).

        Noisy replicates can put the relative limit out of any penalty's reach. It then rises to a
        little above the best that `count` axes can do, though never past half the unpenalised R.
        """
        if not relative:
            return THRESHOLD
        roots = np.sqrt(np.diag(self.squares))
        ratios = self.confounded / np.outer(roots, roots)
        unpenalised = np.diag(ratios)[:count].max()
        limit = max(THRESHOLD * unpenalised, LEAST_LIMIT)
        least = -top_eigenpairs_dense(-ratios, min(count, len(ratios)))[0][-1]
        return limit if least < limit else max(min(SLACK * least, unpenalised / 2), limit)

    def tune(self, count: int, limit: float) -> float:
        """The least multiple of the step that meets the limit, or the last one if none does.

        R is not monotonic, since axes change places, so every step is tried. That is done in the
        small space spanned by exact solutions at a few penalties, and the answer and the step
        before it are then added to those, until both are among them.
        """
        step = STEP * min(THRESHOLD / limit, 1)
        last = math.ceil(round(1 / limit / step, 6))
        exact: dict[int, np.ndarray] = {}

        def passes(index: int) -> bool:
            if index not in exact:
                exact[index] = self.solve(index * step, count + 2)[1]
            return self.ratios(exact[index][:, :count]).max() <= limit

        anchors = [0, *(math.ceil(last / 4**power) for power in (3, 2, 1, 0))]
        best = next((index for index in anchors if passes(index)), last)
        for _ in range(MOST_REFINEMENTS if best > 0 and passes(best) else 0):
            basis = scipy.linalg.orth(np.hstack(list(exact.values())), 1e-6)
            small = Pencil(basis.T @ self.squares @ basis, basis.T @ self.confounded @ basis)
            found = small._first_within(limit, count, step, 0, best)
            settled = {found - 1, found} <= exact.keys()
            best = min([best, *filter(passes, (max(found - 1, 0), found))])
            if settled:
                break
        return float(f"{best * step:.12g}")

    def _first_within(self, limit: float, count: int, step: float, low: int, high: int) -> int:
        """Scan the steps after `low`, which fails, up to `high`, which passes."""
        stride = math.ceil((high - low) / MOST_SCANNED)
        indices = np.arange(low + stride, high, stride)
        for part in blocks(len(indices), 1, 16):
            stack = self.squares - (indices[part] * step)[:, None, None] * self.confounded
            worst = self.ratios(np.linalg.eigh(stack)[1][..., -count:]).max(axis=1)
            if (worst <= limit).any():
                high = int(indices[part][(worst <= limit).argmax()])
                break
        if stride == 1:
            return high
        return self._first_within(limit, count, step, max(high - stride, low), high)
