"""Read a metadata column as labels or as numbers, with no guess."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..runtime.errors import InputError, name_some
from ..runtime.findings import Finding, note
from .columns import as_labels, find_column, is_labels

# The words that the sequence archives prescribe for no value, and the usual abbreviations.
NO_VALUE = re.compile(
    r"(?i)not[ _](applicable|collected|provided)|restricted[ _]access|missing(:.*)?"
)
NO_VALUE_IN_SHORT = frozenset({"NA", "na", "N/A", "n/a"})  # A batch may be called NA.
LEVELS_NAMED = 5


class AmbiguousColumn(InputError):
    """Whole numbers that may be codes for groups, or measurements."""


def without_missing_words(column: pd.Series, is_batch: bool = False) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column
    words = [
        value
        for value in column.dropna().unique()
        if NO_VALUE.fullmatch(str(value)) or (not is_batch and value in NO_VALUE_IN_SHORT)
    ]
    return column.mask(column.isin(words))


def _parsed(text: pd.Series) -> pd.Series:
    """NaN for any cell that is not a finite number."""
    numbers = pd.to_numeric(text.astype(object), errors="coerce").astype(float)
    return numbers.where(np.isfinite(numbers))


def as_numbers(column: pd.Series) -> pd.Series:
    numbers = _parsed(column)
    if len(words := column[numbers.isna()].dropna().unique()):
        raise InputError(
            f"Column '{column.name}' must hold only finite numbers, but has {name_some(words)}. "
            "Write decimals with a point, and leave unknown values empty."
        )
    return numbers


def _text_as_labels(column: pd.Series) -> pd.Series:
    """Refuses measurements that a few stray cells have turned into text."""
    labels = as_labels(column)
    levels = labels.cat.categories.to_series()
    numbers, words = _parsed(levels.str.replace(",", ".")).dropna(), levels[_parsed(levels).isna()]
    measured = len(levels) > 12 or (len(levels) > 3 and (numbers % 1 != 0).any())
    if len(words) and measured and len(numbers) >= 0.75 * len(levels):
        raise InputError(
            f"Column '{column.name}' looks numeric, but was read as {len(levels)} categories "
            f"because of {name_some(words)}. Write decimals with a point, and leave unknown "
            "values empty. If these are labels, name the column in `as_labels`."
        )
    return labels


def _numbers_as_variable(numbers: pd.Series) -> pd.Series:
    known = numbers.dropna()
    if known.nunique() == 2:
        return as_labels(numbers)
    mostly_shared = known.duplicated(keep=False).sum() >= len(known) / 2
    if known.nunique() > 2 and mostly_shared and (known % 1 == 0).all():
        raise AmbiguousColumn(
            f"Column '{numbers.name}' holds whole numbers, which may be codes for groups or "
            "measurements. Name it in `as_labels` if they are codes, such as plates or diagnoses, "
            "or in `as_numbers` if they are amounts, such as ages. It has "
            f"{name_some(as_labels(numbers).cat.categories)}."
        )
    return numbers


@dataclass(frozen=True, eq=False)
class Columns:
    """The metadata of some samples, and the columns whose kind the user has declared."""

    cells: pd.DataFrame
    declared_labels: frozenset[str] = frozenset()
    declared_numbers: frozenset[str] = frozenset()
    batch: str | None = None

    def _cells(self, name: str) -> pd.Series:
        column = find_column(self.cells, name)
        return without_missing_words(column, is_batch=column.name == self.batch)

    def labels(self, name: str) -> pd.Series:
        """For a role that takes only labels."""
        column = self._cells(name)
        if column.name in self.declared_numbers:
            raise InputError(
                f"Column '{column.name}' names groups of samples here, so it is always read as "
                "labels. Leave it out of `as_numbers`."
            )
        return as_labels(column)

    def numbers(self, name: str) -> pd.Series:
        return as_numbers(self._cells(name))

    def variable(self, name: str) -> pd.Series:
        """For a role that takes either."""
        column = self._cells(name)
        if column.name in self.declared_labels | {self.batch}:
            return as_labels(column)
        if column.name in self.declared_numbers:
            return as_numbers(column)
        # Words for no value make QIIME 2 load numbers as text, as a row of types can too.
        had_words = column.count() < self.cells[column.name].count()
        if pd.api.types.is_numeric_dtype(column) or (
            had_words and _parsed(column).count() == column.count()
        ):
            return _numbers_as_variable(as_numbers(column))
        return _text_as_labels(column)

    def missing_words(self, column: pd.Series) -> pd.Series:
        """The cells of a column that was read, in which a word stood for no value."""
        return self.cells[column.name][column.isna()].dropna()

    def describe(self, column: pd.Series, role: str = "") -> Finding:
        """How a column was read."""
        words = self.missing_words(column)
        figures: dict[str, Any] = {"column": column.name, "role": role}
        if is_labels(column):
            levels = column.cat.categories
            figures |= {"levels": len(levels), "examples": list(levels[:LEVELS_NAMED])}
        else:
            figures |= {"lowest": float(column.min()), "highest": float(column.max())}
        return note(
            "column-read",
            **figures,
            empty=int(column.isna().sum()),
            marked=len(words),
            words=sorted(words.unique())[:LEVELS_NAMED],
        )
