"""The way back from corrected values to counts or proportions."""

import math

import numpy as np

from ..runtime.errors import InputError, counted, name_some
from ..runtime.parallel import fill_rows
from ..study.table import Scale, Table, close, locate
from . import registry
from .step import Transform

LARGEST_LOG_RATIO = 300.0  # Keeps exp() finite, and a present feature above zero.


def apportion(weights: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Whole counts in proportion to each row's weights that sum to its total.

    A zero weight gets no read, and every other at least one. The rest go by largest remainder.
    """
    rows, columns = np.nonzero(weights > 0)
    share = weights[rows, columns]
    free = np.ones(len(share), bool)

    def by_row(values: np.ndarray) -> np.ndarray:
        return np.bincount(rows, values, len(weights))

    # Lifting faint features to one read takes reads from the rest, which can make others faint.
    for _ in range(weights.shape[1] + 1):
        free_weight = by_row(share * free)
        rate = (totals - by_row(~free)) / np.where(free_weight > 0, free_weight, 1.0)
        expected = np.where(free, share * rate[rows], 1.0)
        if not (faint := expected < 1).any():
            break
        free &= ~faint

    whole = np.floor(expected)
    order = np.argsort(rows - 0.5 * (expected - whole), kind="stable")
    place = np.arange(len(rows)) - np.searchsorted(rows, np.arange(len(weights)))[rows]
    whole[order] += place < (totals - by_row(whole))[rows]
    counts = np.zeros(weights.shape)
    counts[rows, columns] = whole
    return counts


def whole_totals(reference: Table) -> np.ndarray:
    """Each sample's reads, rounded if the counts are fractional."""
    totals = np.rint(reference.values.sum(axis=1))
    short = reference.sample_ids[totals < np.count_nonzero(reference.values, axis=1)]
    if len(short):
        raise InputError(
            f"The table is typed Frequency, but has fewer reads than features in "
            f"{counted(len(short), 'sample')}: {name_some(short)}. If it holds proportions or "
            "percentages, import it as FeatureTable[RelativeFrequency]."
        )
    return totals


def rescale(weights: np.ndarray, reference: Table) -> np.ndarray:
    """Non-negative weights as abundances on the reference's scale, with its sample totals."""
    if reference.scale is not Scale.COUNTS:
        return close(weights)
    totals = whole_totals(reference)
    return fill_rows(reference.shape, lambda rows: apportion(weights[rows], totals[rows]))


def at_depth(table: Table, depth: int) -> Table:
    """Proportions as whole counts that sum to `depth`."""
    if depth < (richest := np.count_nonzero(table.values, axis=1).max()):
        raise InputError(f"`depth` must be at least {richest:,}, or a sample would lose features.")
    reads = table.with_values(table.values * depth, Scale.COUNTS)
    return reads.with_values(rescale(table.values, reads))


def restore(
    corrected: Table,
    transformed: np.ndarray,
    reference: Table,
    log_base: float | None,
    keep_zeros: bool = True,
) -> Table:
    """Carry a correction over to the reference: x * base^(corrected - transformed), rescaled.

    All three are aligned. Without `keep_zeros` it is the plain inverse, base^corrected, rescaled.
    """
    totals = whole_totals(reference) if reference.scale is Scale.COUNTS else None

    def abundances(rows: slice) -> np.ndarray:
        values, original = corrected.values[rows], reference.values[rows]
        if log_base is None:
            weights = np.maximum(values, 0) * (original > 0)
            weights = np.where(weights.any(axis=1, keepdims=True), weights, original)
        elif keep_zeros:
            weights = original * _ratios(values - transformed[rows], log_base)
        else:
            weights = _ratios(values, log_base)
        return close(weights) if totals is None else apportion(weights, totals[rows])

    return reference.with_values(fill_rows(reference.shape, abundances))


def _ratios(logarithms: np.ndarray, base: float) -> np.ndarray:
    natural = (logarithms - logarithms.max(axis=1, keepdims=True)) * math.log(base)
    return np.exp(np.maximum(natural, -LARGEST_LOG_RATIO, out=natural), out=natural)


def undo_transform(
    table: Table, reference: Table, named: Transform | None, scale: Scale, keep_zeros: bool = True
) -> Table:
    """Restore a stored table, by repeating its recorded (or else the named) transform."""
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
    transformed = transform.fit_transform(reference)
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
    if origin and origin.means_moved:
        shift = transformed.values.mean(axis=0) - table.values.mean(axis=0)
        table = table.with_values(table.values + shift)
    if scale is Scale.PROPORTIONS:
        reference = reference.proportions()
    return restore(table, transformed.values, reference, transform.log_base, keep_zeros)
