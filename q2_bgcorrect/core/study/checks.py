"""Checks on a table's values and features."""

import re

import numpy as np

from ..runtime.commands import DROP_EMPTY_SAMPLES
from ..runtime.errors import InputError, counted, name_some
from .subsample import seeded_rows
from .table import ABUNDANCES, Scale, Table

# HUMAnN's rows for the reads that it could not place.
NOT_FEATURES = ("UNMAPPED", "UNINTEGRATED", "UNGROUPED")
RANK_SEPARATOR = re.compile(r"\s*[|;]")
MOST_IDS_SEARCHED, MOST_PAIRS_COMPARED, MOST_SAMPLES_COMPARED = 5000, 200, 500


def check_values(table: Table) -> None:
    """Refuse values that the table's type rules out. q2-types checks none of this."""
    kind = f"FeatureTable[{table.scale.value}]"
    if 0 in table.shape:
        raise InputError(
            f"The table has {counted(table.shape[0], 'sample')} and "
            f"{counted(table.shape[1], 'feature')}. Check the filters that made it."
        )
    with np.errstate(invalid="ignore"):
        totals = table.values.totals
    if len(bad := table.sample_ids[~np.isfinite(totals)]):
        raise InputError(
            f"The {kind} has NaN or infinite values in {counted(len(bad), 'sample')}: "
            f"{name_some(bad)}. Replace them (an absent feature is 0) and import it again."
        )
    if table.scale not in ABUNDANCES:
        return
    if len(bad := table.sample_ids[table.detections.by_sample(np.minimum) < 0]):
        raise InputError(
            f"The {kind} has negative values in {counted(len(bad), 'sample')}: {name_some(bad)}. "
            "Import values on a log scale as FeatureTable[Unconstrained]."
        )


def require_no_empty_samples(table: Table) -> Table:
    if table.scale in ABUNDANCES and len(bad := table.sample_ids[table.detections.lengths == 0]):
        raise InputError(
            f"The table has {counted(len(bad), 'empty sample')}: {name_some(bad)}. Remove every "
            f"empty sample with {DROP_EMPTY_SAMPLES}."
        )
    return table


def require_one_level(table: Table) -> None:
    """Refuse a table that counts its reads more than once, as wholes and as their parts."""
    ids = table.feature_ids
    way_out = (
        "Keep the rows of one level in the file, and import it again: for MetaPhlAn those that end "
        "at a species, and for HUMAnN those with no '|', less UNMAPPED, UNINTEGRATED and UNGROUPED."
    )
    pairs = [
        (parent, child)
        for child in ids[:: -(-len(ids) // MOST_IDS_SEARCHED)]
        for cut in RANK_SEPARATOR.finditer(child)
        if (parent := child[: cut.start()]) in ids
    ]
    if pairs := pairs[:: -(-len(pairs) // MOST_PAIRS_COMPARED) or 1]:
        # A short lineage may instead hold the reads that got no further, which need not be more.
        some = table.values.take(seeded_rows(table.sample_ids, MOST_SAMPLES_COMPARED, 0))
        parents, children = (
            some.take_features(ids.get_indexer(side)).dense() for side in zip(*pairs, strict=True)
        )
        if (parents < children).sum() < 0.01 * np.count_nonzero(children):
            raise InputError(
                f"The table holds several levels at once, so it counts its reads twice: "
                f"'{pairs[0][0]}' includes '{pairs[0][1]}'. {way_out}"
            )
    if unplaced := [name for name in NOT_FEATURES if name in ids]:
        raise InputError(
            f"The table has HUMAnN's {name_some(unplaced)}, which is no feature and would swamp "
            f"the others. {way_out}"
        )


def require_whole_counts(table: Table, method: str) -> None:
    """Count models need counts."""
    if table.scale is not Scale.COUNTS:
        raise InputError(
            f"{method} models read counts, and this table holds proportions. "
            "Give it a FeatureTable[Frequency], or choose a method that takes proportions."
        )
    if len(bad := table.sample_ids[table.detections.fractional]):
        raise InputError(
            f"{method} models whole counts, but there are fractional values in "
            f"{counted(len(bad), 'sample')}: {name_some(bad)}. Give it raw counts or, if these "
            "are proportions, import them as FeatureTable[RelativeFrequency] and use another "
            "method."
        )
