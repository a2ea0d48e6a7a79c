"""A dense feature table that knows its scale."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from ..runtime.errors import InputError, counted, name_some
from ..runtime.parallel import blocks, pmap


class Scale(Enum):
    """What the values are. Each is the name of a variant of QIIME 2's FeatureTable."""

    COUNTS = "Frequency"
    PROPORTIONS = "RelativeFrequency"
    UNCONSTRAINED = "Unconstrained"
    PERCENTILES = "PercentileNormalized"


ABUNDANCES = frozenset({Scale.COUNTS, Scale.PROPORTIONS})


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
    """Samples in rows and features in columns. Methods never change `values` in place."""

    values: np.ndarray
    sample_ids: pd.Index
    feature_ids: pd.Index
    scale: Scale
    origin: Origin | None = None
    source_depths: np.ndarray | None = None  # Reads per sample in the counts that this came from.

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, scale: Scale) -> "Table":
        values = np.ascontiguousarray(frame.to_numpy(float))
        return cls(values, frame.index, frame.columns, scale)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.values, self.sample_ids, self.feature_ids)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.sample_ids), len(self.feature_ids)

    @property
    def depths(self) -> np.ndarray | None:
        """Reads per sample, where known."""
        return self.values.sum(axis=1) if self.scale is Scale.COUNTS else self.source_depths

    def with_values(self, values: np.ndarray, scale: Scale | None = None) -> "Table":
        """The same samples and features. The origin holds only while the scale stays."""
        if scale is None or scale is self.scale:
            return replace(self, values=values)
        return replace(self, values=values, scale=scale, origin=None, source_depths=self.depths)

    def take(self, rows: np.ndarray) -> "Table":
        """The samples at these positions, or under this mask."""
        depths = None if self.source_depths is None else self.source_depths[rows]
        return replace(
            self, values=self.values[rows], sample_ids=self.sample_ids[rows], source_depths=depths
        )

    def take_features(self, columns: np.ndarray) -> "Table":
        """The features at these positions, or under this mask."""
        positions = np.arange(self.shape[1])[columns]
        if np.array_equal(positions, np.arange(self.shape[1])):
            return self
        return replace(
            self,
            values=self.values.take(positions, axis=1),
            feature_ids=self.feature_ids[positions],
        )

    def select(self, sample_ids: pd.Index, name: str) -> "Table":
        """These samples, in this order. `name` is what an error calls this table."""
        if self.sample_ids.equals(sample_ids):
            return self
        return self.take(locate(sample_ids, self.sample_ids, "sample", name))

    def proportions(self) -> "Table":
        if self.scale is Scale.PROPORTIONS:
            return self
        return self.with_values(close(self.values), Scale.PROPORTIONS)

    def presence(self, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Which features were detected. A transform turns zeros into a sample's tied minimum."""
        values = self.values[rows]
        if self.scale in ABUNDANCES:
            return values > 0
        above = values > values.min(axis=1, keepdims=True)
        above[above.sum(axis=1) == values.shape[1] - 1] = True
        return above

    def samples_where(self, test: Any) -> pd.Index:
        """IDs of the samples that hold a value for which `test(values)` is true."""
        found = pmap(lambda rows: test(self.values[rows]).any(axis=1), blocks(*self.shape))
        return self.sample_ids[np.concatenate(found)]


def close(values: np.ndarray) -> np.ndarray:
    """Scale each row to sum to 1. An empty row stays empty."""
    totals = values.sum(axis=1, keepdims=True)
    return values / np.where(totals > 0, totals, 1.0)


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
