"""From a weight for each detection to counts or proportions."""

import numpy as np

from ..numerics.apportion import apportion
from ..numerics.sparse import Sparse
from ..runtime.errors import InputError, counted, name_some
from ..runtime.parallel import pmap
from ..study.table import Scale, Table


def whole_totals(reference: Table) -> np.ndarray:
    """Each sample's reads, rounded if the counts are fractional."""
    totals = np.rint(reference.values.totals)
    short = reference.sample_ids[totals < reference.detections.lengths]
    if len(short):
        raise InputError(
            f"The table is typed Frequency, but has fewer reads than features in "
            f"{counted(len(short), 'sample')}: {name_some(short)}. If it holds proportions or "
            "percentages, import it as FeatureTable[RelativeFrequency]."
        )
    return totals


def rescale(weights: np.ndarray, reference: Table) -> Sparse:
    """Abundances on the reference's scale, with its samples' totals.

    `weights` has a number, not negative, for each of the reference's detections. It is used up.
    """
    detections = reference.detections
    totals = whole_totals(reference) if reference.scale is Scale.COUNTS else None

    def share_out(rows: slice) -> None:
        cells = detections.entries(rows)
        own, samples = weights[cells.span], np.repeat(np.arange(len(cells.lengths)), cells.lengths)
        if totals is None:
            sums = cells.reduce(np.add, own)
            own /= np.where(sums > 0, sums, 1)[samples]
        else:
            own[:] = apportion(samples, own, totals[rows])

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
    reads = table.with_values(table.values.scaled(np.full(table.shape[0], depth)), Scale.COUNTS)
    return reads.with_values(rescale(table.detections.stored.data.copy(), reads))
