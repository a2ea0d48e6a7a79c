"""Find blanks, mocks and the like that have a batch of their own, and were not declared."""

import numpy as np
import pandas as pd

from ..runtime.commands import Source, remove_samples, rows_with
from ..runtime.errors import InputError, name_some
from ..runtime.findings import Finding, warning
from .columns import is_labels
from .design import Design
from .encoding import islands, members
from .table import Table

FEW = 10  # Samples.
MOST_POOR_SAMPLES = 30  # A batch of this many can be odd too, if it has few features.
POOR = 0.5  # Of the other samples' richness.
MOST_ODD_SHARE = 0.15
# Odd samples share under this much with the others, of what those share among themselves.
UNLIKE = 1 / 3


def _of_own_group(design: Design, most: float) -> set[str]:
    """Batches of a few samples whose biological levels link them with no ordinary batch."""
    batch, found = design.need("batch"), set()
    for column in filter(is_labels, design.biological):
        known = column.notna().to_numpy()
        island = islands(batch, column)[known]
        sizes = np.bincount(island)
        # If the largest island has one level, these batches are the comparison.
        if column[known][island == sizes.argmax()].nunique() > 1:
            found |= set(batch[known][sizes[island] <= most])
    return found


def _unlike(own: np.ndarray, rest: np.ndarray) -> bool:
    """From two sets of prevalences, by Sørensen's similarity of random samples."""

    def similarity(first: np.ndarray, second: np.ndarray) -> float:
        return 2 * first @ second / (first.sum() + second.sum())

    return bool(rest.any()) and similarity(own, rest) < UNLIKE * similarity(rest, rest)


def _unlike_the_rest(table: Table, design: Design, small: set[str]) -> set[str]:
    """Those that are unlike all other samples, and unlike those with their protected levels."""
    size, detected, found = table.shape[0], table.values.detected(), set()
    groups = list(filter(is_labels, design.protected))
    for level, rows in members(design.need("batch")).items():
        if level not in small:
            continue
        counts = table.values.detected(rows)
        own, rest = counts / len(rows), (detected - counts) / (size - len(rows))
        if not _unlike(own, rest) or (len(rows) > FEW and own.sum() > POOR * rest.sum()):
            continue
        peers = np.all([column.isin(column.iloc[rows]) for column in groups], axis=0)
        others = np.setdiff1d(np.flatnonzero(peers), rows) if groups else rows[:0]
        if not len(others) or _unlike(own, table.values.detected(others) / len(others)):
            found.add(level)
    return found


def odd_samples(table: Table, design: Design) -> tuple[pd.Index, Finding] | None:
    """A few samples whose batch cannot be corrected, since what they are is unlike the rest."""
    if (batch := design.batch) is None:
        return None
    sizes, most = batch.value_counts(sort=False), MOST_ODD_SHARE * len(batch)
    few = min(MOST_POOR_SAMPLES, most)
    if not (small := set(sizes.index[sizes <= few])):
        return None
    levels = sorted(
        _of_own_group(design, min(FEW, most)) & small | _unlike_the_rest(table, design, small)
    )
    odd = batch.index[batch.isin(levels)]
    if not 0 < len(odd) <= most:
        return None
    figures = {"column": batch.name, "batches": levels, "samples": sorted(odd)}
    return odd, warning("odd-samples", **figures)


def odd_message(column: str, batches: list[str], samples: list[str]) -> str:
    return (
        f"In '{column}', {name_some(batches, 3)} holds only a few samples that are unlike the "
        f"rest, as blanks, mock communities or an inoculum are: {name_some(samples)}."
    )


def refuse_odd_samples(found: Finding, source: Source) -> None:
    """For an action that has no report in which to name them, or no two batches without them."""
    where = rows_with(found.figures["column"], found.figures["batches"])
    raise InputError(
        f"{odd_message(**found.figures)} They would distort the correction of the others. Declare "
        f"them with `sample_type` and `blanks` or `standards`, or {remove_samples(source, where)}."
    )
