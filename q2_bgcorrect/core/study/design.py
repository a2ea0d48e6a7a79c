"""What is known of each sample, by the part that it plays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from ..runtime.errors import InputError
from .columns import (
    align,
    as_labels,
    as_outcome,
    as_phenotype,
    as_variable,
    diagnostic_column,
    find_column,
    prune,
    require_complete,
)


@dataclass(frozen=True, eq=False)
class Design:
    """Columns aligned with a table's samples. Labels are categorical, with no unused level."""

    batch: pd.Series | None = None
    replicates: pd.Series | None = None
    phenotype: pd.Series | None = None
    protect: pd.DataFrame | None = None
    confounders: pd.DataFrame | None = None

    @classmethod
    def from_metadata(
        cls,
        metadata: pd.DataFrame,
        sample_ids: pd.Index,
        *,
        batch: str | None = None,
        replicates: str | None = None,
        phenotype: str | None = None,
        protect: Sequence[str] | None = None,
        confounders: Sequence[str] | None = None,
    ) -> "Design":
        """Read the named columns, which must have no empty cell."""
        metadata = align(metadata, sample_ids)

        def one(name: str | None, read: Callable[[pd.Series], pd.Series]) -> pd.Series | None:
            return None if name is None else read(require_complete(find_column(metadata, name)))

        def several(names: Sequence[str] | None) -> pd.DataFrame | None:
            columns = [as_variable(require_complete(find_column(metadata, n))) for n in names or ()]
            return pd.DataFrame({column.name: column for column in columns}) if columns else None

        return cls(
            batch=one(batch, as_labels),
            replicates=one(replicates, as_labels),
            phenotype=one(phenotype, as_phenotype),
            protect=several(protect),
            confounders=several(confounders),
        )

    @classmethod
    def for_diagnostics(
        cls,
        metadata: pd.DataFrame,
        sample_ids: pd.Index,
        *,
        batch: str,
        phenotype: str | None = None,
        replicates: str | None = None,
        protect: Sequence[str] | None = None,
        confounders: Sequence[str] | None = None,
    ) -> "Design":
        """As `from_metadata`, but the phenotype may have empty cells."""
        design = cls.from_metadata(
            metadata,
            sample_ids,
            batch=batch,
            replicates=replicates,
            protect=protect,
            confounders=confounders,
        )
        if phenotype is None:
            return design
        samples = align(metadata, sample_ids)
        return replace(design, phenotype=diagnostic_column(samples, phenotype, as_outcome))

    def take(self, rows: np.ndarray) -> "Design":
        """The samples at these positions, or under this mask."""
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return Design(**{k: prune(v.iloc[rows]) for k, v in parts.items() if v is not None})

    def without_phenotype(self) -> "Design":
        return replace(self, phenotype=None)

    def blind(self) -> "Design":
        """Only what is known of a held-out sample: nothing of its biology."""
        return replace(self, phenotype=None, protect=None, replicates=None)

    def need(self, role: str) -> pd.Series | pd.DataFrame:
        """The column or columns in this role, which the caller cannot do without."""
        if (column := getattr(self, role)) is None:
            raise InputError(f"This method needs `{role}`, and none was given.")
        return column
