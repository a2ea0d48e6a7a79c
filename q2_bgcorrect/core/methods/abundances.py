"""From a weight for each detection to counts or proportions."""

import numpy as np

from ..numerics.apportion import apportion
from ..numerics.cells import Entries
from ..numerics.sparse import Sparse
from ..runtime.errors import InputError
from ..runtime.parallel import pmap
from ..study.table import Scale, Table

LARGEST_RISE = 100.0  # No correction multiplies a feature's share of a sample by more.


def rescale(weights: np.ndarray, reference: Table, bounded: bool = False) -> Sparse:
    """Abundances with the reference's sample totals, and whole if it has whole counts.

    `weights` has a number, not negative, for each of the reference's detections. It is used up.
    If `bounded`, no share rises by more than `LARGEST_RISE`.
    """
    detections = reference.detections
    totals = detections.totals if reference.scale is Scale.COUNTS else np.ones(reference.shape[0])

    def limit(rows: slice) -> None:
        cells = detections.entries(rows)
        _hold_down(weights[cells.span], cells, cells.values / cells.spread(detections.totals))

    if bounded:
        pmap(limit, detections.parts())
    return shared_out(weights, detections, totals, reference.has_whole_counts)


def _hold_down(weights: np.ndarray, cells: Entries, before: np.ndarray) -> None:
    """Lower in place each weight that would give its cell over `LARGEST_RISE` times its share."""
    most, held = LARGEST_RISE * before, np.zeros(len(weights), bool)
    while True:
        # The cells that are held take their most, and the others share what is left.
        free, left = cells.reduce(np.add, weights * ~held), 1 - cells.reduce(np.add, most * held)
        whole = np.repeat(free / left, cells.lengths)
        if not (over := ~held & (weights > most * whole) & (whole > 0)).any():
            break
        held |= over
    weights[held] = (most * np.where(whole > 0, whole, 1))[held]


def held_to(corrected: Sparse, reference: Table) -> Sparse:
    """A corrected table with the reference's sample totals, in which no count has exploded.

    A zero that was filled is measured against one read.
    """
    original, whole = reference.detections, reference.has_whole_counts
    totals = original.totals if reference.scale is Scale.COUNTS else np.ones(reference.shape[0])

    def weights(cells: Entries) -> np.ndarray:
        own, samples = cells.values.copy(), cells.spread(np.arange(len(totals)))
        before = np.asarray(original.stored[samples, cells.features]).ravel()
        shares = np.where(before > 0, before, 1) / original.totals[samples]
        _hold_down(own, cells, shares)
        if whole and (cells.lengths > totals[cells.rows]).any():  # Too few reads for every cell.
            order = np.lexsort([-own, samples])
            own[order] *= np.arange(len(own)) - np.searchsorted(samples, samples) < totals[samples]
        return own

    return shared_out(corrected.at_detections(weights), corrected, totals, whole)


def shared_out(weights: np.ndarray, detections: Sparse, totals: np.ndarray, whole: bool) -> Sparse:
    """Each sample's total, divided among its detections by their weights, which are used up."""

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
    reads = shared_out(shares.stored.data.copy(), shares, totals, whole=True)
    return table.with_values(reads, Scale.COUNTS)
