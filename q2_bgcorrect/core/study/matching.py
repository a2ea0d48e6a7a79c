"""Match a table's samples with the metadata's, and say why they do not match."""

import difflib
from dataclasses import dataclass

import pandas as pd

from ..runtime.commands import TRANSPOSE, Source, remove_samples
from .table import ABUNDANCES, Scale, locate

MOST_IDS_COMPARED = 20_000
ALIKE = 0.8  # Of two IDs, by difflib's ratio.


@dataclass(frozen=True, eq=False)
class Samples:
    """Those of a table or, with no scale, of a distance matrix or an ordination."""

    ids: pd.Index
    scale: Scale | None = None
    feature_ids: pd.Index | None = None

    @property
    def source(self) -> Source:
        if self.scale is None:
            return Source.DISTANCES
        return Source.ABUNDANCES if self.scale in ABUNDANCES else Source.LOG_SCALE


def _way_out(samples: Samples, listed: pd.Index) -> str:
    missing, spare = samples.ids.difference(listed), listed.difference(samples.ids)
    none_match = len(missing) == len(samples.ids)
    if none_match and samples.feature_ids is not None and listed.isin(samples.feature_ids).any():
        cure = f"with {TRANSPOSE}" if samples.scale is Scale.COUNTS else "and import it again"
        return (
            "The metadata's IDs are those of the table's features, so the table has its samples "
            f"in rows. Transpose it {cure}."
        )
    likeness = 0 if none_match else ALIKE
    nearest = difflib.get_close_matches(missing[0], list(spare[:MOST_IDS_COMPARED]), 1, likeness)
    pair = "".join(f"The nearest to '{missing[0]}' in the metadata is '{n}'. " for n in nearest)
    if none_match:
        return (
            f"No ID matches. {pair}Look for a suffix, quotes, spaces or other punctuation, and "
            "write the IDs alike in both."
        )
    return f"{pair}Add them to the metadata, or {remove_samples(samples.source)}."


def align(metadata: pd.DataFrame, samples: Samples) -> pd.DataFrame:
    """The metadata of these samples, in their order."""
    way_out = "" if samples.ids.isin(metadata.index).all() else _way_out(samples, metadata.index)
    return metadata.iloc[locate(samples.ids, metadata.index, "sample", "the metadata", way_out)]
