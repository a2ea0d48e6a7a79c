"""From a weight for each detection to counts or proportions."""

import numpy as np

from ..numerics.apportion import apportion
from ..numerics.sparse import Sparse
from ..runtime.errors import InputError
from ..runtime.parallel import pmap
from ..study.table import Scale, Table


def rescale(weights: np.ndarray, reference: Table) -> Sparse:
    """Abundances with the reference's sample totals, and whole if it has whole counts.

    `weights` has a number, not negative, for each of the reference's detections. It is used up.
    """
    detections = reference.detections
    totals = detections.totals if reference.scale is Scale.COUNTS else np.ones(reference.shape[0])
    return _shared_out(weights, detections, totals, reference.has_whole_counts)


def _shared_out(weights: np.ndarray, detections: Sparse, totals: np.ndarray, whole: bool) -> Sparse:
    def share_out(rows: slice) -> None:
        cells = detections.entries(rows)
        own, samples = weights[cells.span], np.repeat(np.arange(len(cells.lengths)), cells.lengths)
        if whole:
            own[:] = apportion(samples, own, totals[rows])
        else:
            sums = cells.reduce(np.add, own)
            own /= (np.where(sums > 0, sums, 1) / totals[rows])[samples]

    pmap(share_out, detections.parts())
    return detections.with_stored(weights)


def refilled(corrected: Sparse, reference: Table) -> Sparse:
    """A sample that a correction has emptied is given back as it was."""
    emptied, original = corrected.lengths == 0, reference.detections
    if not emptied.any():
        return corrected
    weights = original.stored.data * np.repeat(emptied, original.lengths)
    return Sparse(corrected.stored + rescale(weights, reference).stored)


def at_depth(table: Table, depth: int) -> Table:
    """Proportions as whole counts that sum to `depth`."""
    if depth < (richest := table.detections.lengths.max()):
        raise InputError(f"`depth` must be at least {richest:,}, or a sample would lose features.")
    shares, totals = table.detections, np.full(table.shape[0], float(depth))
    reads = _shared_out(shares.stored.data.copy(), shares, totals, whole=True)
    return table.with_values(reads, Scale.COUNTS)
