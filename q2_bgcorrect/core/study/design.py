"""What is known of each sample, by the part that it plays."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..runtime.commands import Source
from ..runtime.errors import InputError
from .columns import is_labels, prune, with_own_labels
from .table import Table


@dataclass(frozen=True, eq=False)
class Design:
    """Columns aligned with a table's samples. Labels are categorical, with no unused level."""

    batch: pd.Series | None = None
    replicates: pd.Series | None = None
    phenotype: pd.Series | None = None
    protect: pd.DataFrame | None = None
    confounders: pd.DataFrame | None = None
    subject: pd.Series | None = None  # No group of replicates spans two of its levels.
    expected: Table | None = None  # The true proportions of those samples that are standards.
    source: Source = Source.ABUNDANCES  # Decides how a message says to remove samples.

    @property
    def subjects(self) -> pd.Series | None:
        """The groups whose samples are not independent of each other."""
        return self.replicates if self.subject is None else self.subject

    @property
    def groupings(self) -> list[pd.Series]:
        """All such groups, the finer first."""
        return [groups for groups in (self.replicates, self.subject) if groups is not None]

    @property
    def technical(self) -> list[pd.Series]:
        """The batch, and then the confounders."""
        return _distinct(self.batch, self.confounders)

    @property
    def biological(self) -> list[pd.Series]:
        """The phenotype, and then the protected columns."""
        return _distinct(self.phenotype, self.protect)

    @property
    def protected(self) -> list[pd.Series]:
        return _distinct(None, self.protect)

    def filled(self, column: pd.Series) -> pd.Series:
        """A column to adjust for. Its empty cells become a level in each batch, or the mean."""
        if is_labels(column):
            return with_own_labels(column, self.batch)
        return column.fillna(column.mean())

    def take(self, rows: np.ndarray) -> "Design":
        """The samples at these positions, or under this mask."""
        parts = {k: v for k, v in vars(self).items() if isinstance(v, pd.Series | pd.DataFrame)}
        return replace(self, **{role: prune(part.iloc[rows]) for role, part in parts.items()})

    def without_phenotype(self) -> "Design":
        return replace(self, phenotype=None)

    def blind(self) -> "Design":
        """Only what is known of a held-out sample: nothing of its biology."""
        return Design(self.batch, confounders=self.confounders, source=self.source)

    def need(self, role: str) -> pd.Series | pd.DataFrame:
        """The column or columns in this role, which the caller cannot do without."""
        if (column := getattr(self, role)) is None:
            raise InputError(f"This method needs `{role}`, and none was given.")
        return column


def _distinct(first: pd.Series | None, others: pd.DataFrame | None) -> list[pd.Series]:
    columns = {} if first is None else {first.name: first}
    for name, column in () if others is None else others.items():
        columns.setdefault(name, column)
    return list(columns.values())
