"""The way back from corrected values to counts or proportions."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse

from ..numerics.cells import Entries
from ..numerics.matrix import Matrix
from ..numerics.sparse import Sparse
from ..runtime.errors import InputError
from ..runtime.parallel import blocks, fill_rows, pmap
from ..study.table import Scale, Table, locate
from . import registry
from .abundances import refilled, rescale
from .step import Transform
from .transform_check import require_fitting_transform

LARGEST_LOG_RATIO = 300.0  # Keeps exp() finite, and a present feature above zero.


def restore(
    rule: Callable[[Entries], np.ndarray],
    transformed: Matrix,
    reference: Table,
    log_base: float | None,
) -> Table:
    """Carry a correction over to the reference: x * base^(corrected - transformed), rescaled.

    Zeros stay, so the `rule` is asked for corrected values only at the detections. The rise of a
    share is bounded, since a shift that suits a log scale can hand a whole sample to one read.
    """

    def weights(original: Entries) -> np.ndarray:
        cells = replace(original, values=transformed.at(original))
        if log_base is None:
            return np.maximum(rule(cells), 0)
        changes = rule(cells) - cells.values
        changes -= np.repeat(cells.reduce(np.maximum, changes), cells.lengths)
        return original.values * _ratios(changes, log_base)

    restored = rescale(reference.detections.at_detections(weights), reference, bounded=True)
    return reference.with_values(refilled(restored, reference))


def _ratios(below_largest: np.ndarray, base: float) -> np.ndarray:
    return np.exp(np.maximum(below_largest * math.log(base), -LARGEST_LOG_RATIO))


def _plain_inverse(logs: np.ndarray, shifts: np.ndarray, moved: np.ndarray, base: float) -> Sparse:
    """base^(logs + shifts, where moved) as proportions, of which none is zero."""

    def ratios(rows: slice) -> np.ndarray:
        block = logs[rows] + np.outer(moved[rows], shifts)
        return _ratios(block - block.max(axis=1, keepdims=True), base)

    size, width = logs.shape
    values = fill_rows((size, width), ratios)
    values /= values.sum(axis=1, keepdims=True)
    columns = np.tile(np.arange(width, dtype=np.int32), size)
    layout = values.ravel(), columns, width * np.arange(size + 1)
    return Sparse(scipy.sparse.csr_matrix(layout, logs.shape))


def _common_shift(corrected: Matrix, transformed: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """What brings back each feature's mean, and 1 for each sample that did not pass through."""

    def differs(rows: slice) -> np.ndarray:
        return ~np.isclose(corrected.row_block(rows), transformed.row_block(rows)).all(axis=1)

    moved = 1.0 * np.concatenate(pmap(differs, blocks(*corrected.shape)))
    return (transformed.feature_sums() - corrected.feature_sums()) / max(moved.sum(), 1), moved


def undo_transform(
    table: Table, reference: Table, named: Transform | None, scale: Scale, keep_zeros: bool = True
) -> Table:
    """Restore a stored table, by repeating its recorded (or else the named) transform.

    Without `keep_zeros`, which needs proportions, it is the plain inverse of the transform.
    """
    origin = table.origin
    if origin is not None and named is not None and named.name != origin.transform:
        raise InputError(
            f"The table records that {origin.transform} made it, not {named.name}. "
            "Leave `transform` unset."
        )
    transform = registry.transforms()[origin.transform](**origin.settings) if origin else named
    if transform is None:
        raise InputError(
            "The table has no record of the transform that made it, since it was imported or "
            "passed through another plugin. Name it with `transform`, and `pseudocount` if any."
        )
    way_out = "`reference` must be the table that was transformed."
    rows = locate(table.sample_ids, reference.sample_ids, "sample", "the reference", way_out)
    columns = locate(table.feature_ids, reference.feature_ids, "feature", "the reference", way_out)
    whole_reference, transformed = reference, transform.fit_transform(reference)
    if origin and transformed.origin:
        before, now = origin.mean_square, transformed.origin.mean_square
        if not math.isclose(before, now, rel_tol=1e-6):
            raise InputError(
                f"The reference does not give the {origin.transform} values that this table "
                f"started from. {way_out} Filter or rarefy before the transform or after this step."
            )
    if not table.sample_ids.equals(reference.sample_ids):
        reference, transformed = reference.take(rows), transformed.take(rows)
    reference, transformed = reference.take_features(columns), transformed.take_features(columns)
    if origin is None:
        require_fitting_transform(table, transformed, transform, whole_reference)
    shifts, moved = np.zeros(table.shape[1]), np.zeros(table.shape[0])
    if origin and origin.means_moved:
        shifts, moved = _common_shift(table.values, transformed.values)
    if scale is Scale.PROPORTIONS:
        reference = reference.proportions()
    if transform.log_base and not keep_zeros:
        return reference.with_values(
            _plain_inverse(table.values.dense(), shifts, moved, transform.log_base)
        )
    return restore(
        lambda cells: table.values.at(cells) + shifts[cells.features] * cells.spread(moved),
        transformed.values,
        reference,
        transform.log_base,
    )
