"""A feature table that knows its scale."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from ..numerics.matrix import Dense, Matrix
from ..numerics.sparse import Sparse
from ..runtime.errors import InputError, counted, name_some


class Scale(Enum):
    """What the values are. Each is the name of a variant of QIIME 2's FeatureTable."""

    COUNTS = "Frequency"
    PROPORTIONS = "RelativeFrequency"
    UNCONSTRAINED = "Unconstrained"
    PERCENTILES = "PercentileNormalized"


ABUNDANCES = frozenset({Scale.COUNTS, Scale.PROPORTIONS})
MOST_PERCENT = 101  # What rounded percentages can sum to.


@dataclass(frozen=True)
class Origin:
    """The transform that made an unconstrained table, so that it can be undone."""

    transform: str
    settings: dict[str, Any]
    log_base: float | None
    mean_square: float  # Of the values as first transformed; tells a wrong reference table.
    means_moved: bool = False  # A correction shifted all samples alike, which the way back undoes.


@dataclass(frozen=True, eq=False)
class Table:
    """Samples in rows and features in columns. Counts and proportions are always `Sparse`."""

    values: Matrix
    sample_ids: pd.Index
    feature_ids: pd.Index
    scale: Scale
    origin: Origin | None = None
    source_depths: np.ndarray | None = None  # Reads per sample in the counts that this came from.

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, scale: Scale) -> "Table":
        values = np.ascontiguousarray(frame.to_numpy(float))
        matrix = Sparse.of(values) if scale in ABUNDANCES else Dense(values)
        return cls(matrix, frame.index, frame.columns, scale)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.values.dense(), self.sample_ids, self.feature_ids)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.sample_ids), len(self.feature_ids)

    @property
    def detections(self) -> Sparse:
        """The values of counts or proportions."""
        assert isinstance(self.values, Sparse)
        return self.values

    @property
    def prevalences(self) -> np.ndarray:
        """The share of the samples in which each feature was detected."""
        return self.values.detected() / self.shape[0]

    @property
    def has_whole_counts(self) -> bool:
        return self.scale is Scale.COUNTS and not self.detections.fractional.any()

    @property
    def holds_reads(self) -> bool:
        """Whole or estimated counts, and not percentages that were typed Frequency."""
        if self.scale is not Scale.COUNTS:
            return False
        return self.values.totals.max(initial=0) > MOST_PERCENT or self.has_whole_counts

    @property
    def depths(self) -> np.ndarray | None:
        """Reads per sample, where known."""
        return self.values.totals if self.holds_reads else self.source_depths

    def with_values(self, values: Matrix, scale: Scale | None = None) -> "Table":
        """The same samples and features. The origin holds only while the scale stays."""
        if scale is None or scale is self.scale:
            return replace(self, values=values)
        return replace(self, values=values, scale=scale, origin=None, source_depths=self.depths)

    def take(self, rows: np.ndarray) -> "Table":
        """The samples at these positions, or under this mask."""
        rows = np.arange(self.shape[0])[rows]
        depths = None if self.source_depths is None else self.source_depths[rows]
        return replace(
            self,
            values=self.values.take(rows),
            sample_ids=self.sample_ids[rows],
            source_depths=depths,
        )

    def take_features(self, columns: np.ndarray) -> "Table":
        """The features at these positions, or under this mask."""
        positions = np.arange(self.shape[1])[columns]
        if np.array_equal(positions, np.arange(self.shape[1])):
            return self
        return replace(
            self,
            values=self.values.take_features(positions),
            feature_ids=self.feature_ids[positions],
        )

    def observed(self) -> "Table":
        """Without the features that no sample has."""
        return self.take_features(self.values.detected() > 0)

    def select(self, sample_ids: pd.Index, name: str) -> "Table":
        """These samples, in this order. `name` is what an error calls this table."""
        if self.sample_ids.equals(sample_ids):
            return self
        return self.take(locate(sample_ids, self.sample_ids, "sample", name))

    def proportions(self) -> "Table":
        if self.scale is Scale.PROPORTIONS:
            return self
        return self.with_values(self.detections.closed(), Scale.PROPORTIONS)


def locate(
    wanted: pd.Index, available: pd.Index, kind: str, where: str, way_out: str = ""
) -> np.ndarray:
    """Positions of the wanted IDs, refusing any that are absent."""
    positions = available.get_indexer(wanted)
    missing = wanted[positions < 0]
    if len(missing):
        raise InputError(
            f"Missing from {where}: {counted(len(missing), kind)}, {name_some(missing)}. "
            f"{way_out or f'Check that both inputs use the same {kind} IDs.'}"
        )
    return positions
