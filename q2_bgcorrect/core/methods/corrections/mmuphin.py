"""MMUPHin's batch adjustment (Ma et al. 2022): ComBat on the detections alone."""

from dataclasses import dataclass

import numpy as np

from ...numerics.empirical_bayes import shrink_parametric
from ...numerics.linear import group_sums
from ...runtime.errors import InputError, name_some
from ...runtime.parallel import blocks, fill_rows, pmap
from ...study.design import Design
from ...study.encoding import codes, model_matrix
from ...study.table import ABUNDANCES, Table
from ..restore import rescale
from ..step import Correction

ROUNDING = 1e-9
UNSTABLE_SHIFT = 5.0  # How far a batch effect may lie beyond the feature's range, in log2 units.


@dataclass(frozen=True, eq=False)
class _Detections:
    """Least squares among each feature's detections. Arrays end in a column per feature."""

    sizes: np.ndarray  # Batches.
    locations: np.ndarray
    squares: np.ndarray
    slopes: np.ndarray
    sound: np.ndarray

    @classmethod
    def of(
        cls, logs: np.ndarray, seen: np.ndarray, batch: np.ndarray, protected: np.ndarray
    ) -> "_Detections":
        n_batches, width = batch.max() + 1, protected.shape[1]
        sizes = group_sums(seen, batch, n_batches)

        def batch_means(values: np.ndarray) -> np.ndarray:
            return group_sums(values * seen, batch, n_batches) / np.maximum(sizes, 1)

        locations = batch_means(logs)
        residuals = (logs - locations[batch]) * seen
        slopes, sound = np.zeros((width, logs.shape[1])), np.ones(logs.shape[1], bool)
        if width:
            make_up = np.array([batch_means(column[:, None]) for column in protected.T]).T
            gram = np.array([seen.T @ (protected * column[:, None]) for column in protected.T])
            gram = (
                gram.transpose(1, 0, 2) - (make_up * sizes.T[:, :, None]).swapaxes(1, 2) @ make_up
            )
            sound = np.linalg.eigvalsh(gram)[:, 0] > ROUNDING
            scores = (residuals.T @ protected)[sound, :, None]
            slopes[:, sound] = np.linalg.solve(gram[sound], scores)[:, :, 0].T
            explained = np.einsum("gbq,qg->bg", make_up, slopes)
            residuals -= (protected @ slopes - explained[batch]) * seen
            locations -= explained
            extent = np.ptp(np.where(seen, logs, logs.max(axis=0)), axis=0)
            overall = (sizes * explained).sum(axis=0) / np.maximum(sizes.sum(axis=0), 1)
            sound &= (np.abs(explained - overall) * (sizes > 0)).max(
                axis=0
            ) < extent + UNSTABLE_SHIFT
        return cls(sizes, locations, group_sums(residuals**2, batch, n_batches), slopes, sound)


@dataclass(eq=False)
class Mmuphin(Correction):
    """Adjusts log2 proportions where they are not zero, and restores each sample's total."""

    name = "mmuphin"
    citations = ("ma2022", "johnson2007")
    takes = ABUNDANCES
    needs = frozenset({"batch"})
    protects = True
    treats_new_samples = True
    treats_new_batches = True
    working_copies = 2.5

    def _logs(self, values: np.ndarray, totals: np.ndarray) -> np.ndarray:
        return np.log2((values + self.pseudocount_) / (totals + self.padding_)[:, None])

    def _detections(
        self, values: np.ndarray, batch: np.ndarray, protected: np.ndarray
    ) -> _Detections:
        totals = values.sum(axis=1)

        def fit(part: slice) -> _Detections:
            block = np.ascontiguousarray(values[:, part])
            return _Detections.of(self._logs(block, totals), 1.0 * (block > 0), batch, protected)

        parts = pmap(fit, blocks(values.shape[1], len(values), max(1 << 17, 32 * len(values))))
        return _Detections(*(np.hstack([vars(part)[k] for part in parts]) for k in vars(parts[0])))

    def _fit(self, table: Table, design: Design) -> None:
        batch, values = design.need("batch"), table.values
        self.pseudocount_ = float(values.min(where=values > 0, initial=np.inf)) / 2
        self.padding_ = self.pseudocount_ * int(values.any(axis=0).sum())
        protected = _protected(design)
        found = self._detections(values, codes(batch), protected)
        present, total = (found.sizes > 0).sum(axis=0), found.sizes.sum(axis=0)
        self.adjusted_ = found.sound & (present > 1) & (total > present + protected.shape[1])
        if len(bare := batch.cat.categories[(found.sizes[:, self.adjusted_] > 0).sum(axis=1) < 2]):
            raise InputError(
                f"MMUPHin can adjust fewer than two features in {name_some(bare)}: each must be "
                "seen in several batches and every protected group. Protect fewer columns, or "
                "collapse the table with `qiime taxa collapse`."
            )
        self.centres_ = (found.sizes * found.locations).sum(axis=0) / np.maximum(total, 1)
        variances = found.squares.sum(axis=0) / np.maximum(total - 1, 1)
        self.deviations_ = np.sqrt(np.where(variances > ROUNDING**2, variances, 1))
        self.batches_, self.slopes_ = list(batch.cat.categories), found.slopes
        maps = [self._affine_map(found, code) for code in range(len(self.batches_))]
        self.gains_, self.shifts_ = np.array(maps).transpose(1, 0, 2)

    def _affine_map(self, found: _Detections, code: int) -> tuple[np.ndarray, np.ndarray]:
        """One batch's correction, as gain * value + shift for each feature."""
        gains, shifts = np.ones(len(self.centres_)), np.zeros(len(self.centres_))
        used = self.adjusted_ & (found.sizes[code] > 0)
        if used.sum() < 2:
            return gains, shifts
        sizes, centres, deviations = (
            found.sizes[code, used],
            self.centres_[used],
            self.deviations_[used],
        )
        means = (found.locations[code, used] - centres) / deviations
        squares = found.squares[code, used] / deviations**2
        # The original puts its prior on standard deviations, where ComBat's is on variances.
        scales = np.sqrt(np.where(squares > ROUNDING**2, squares / np.maximum(sizes - 1, 1), 1))
        means, scales = shrink_parametric(means, squares, scales, sizes)
        gains[used] = scales**-0.5
        shifts[used] = centres - gains[used] * (centres + means * deviations)
        return gains, shifts

    def _transform(self, table: Table, design: Design) -> np.ndarray:
        batch, protected = design.need("batch"), _protected(design)

        def estimate(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            alone = np.zeros(len(rows), np.intp), np.empty((len(rows), 0))
            return self._affine_map(self._detections(table.values[rows], *alone), 0)

        maps = self.per_batch(batch, lambda b: (self.gains_[b], self.shifts_[b]), estimate)
        gains, shifts = np.array(maps).transpose(1, 0, 2)
        positions = codes(batch)

        def weights(rows: slice) -> np.ndarray:
            values, gain = table.values[rows], gains[positions[rows]]
            logs = gain * self._logs(values, values.sum(axis=1)) + shifts[positions[rows]]
            if len(self.slopes_):
                logs += (1 - gain) * (protected[rows] @ self.slopes_)
            return np.exp2(np.clip(logs, -300, 300, out=logs)) * (values > 0)

        return rescale(fill_rows(table.shape, weights), table)

    def notes(self) -> list[str]:
        return [
            f"MMUPHin adjusted {self.adjusted_.sum():,} of {len(self.adjusted_):,} features; the "
            "others were too rare, and only follow their samples' rescaling."
        ]


def _protected(design: Design) -> np.ndarray:
    matrix = model_matrix(design.protect, len(design.need("batch")))
    return (matrix - matrix.mean(axis=0)) / np.ptp(matrix, axis=0)
