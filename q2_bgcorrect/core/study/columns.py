"""Find metadata columns and levels as users type them, and read them as labels or numbers."""

import difflib
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from ..runtime.errors import InputError, counted, name_some
from ..runtime.findings import Finding, note
from .table import locate

MOST_CODES = 50


def align(metadata: pd.DataFrame, sample_ids: pd.Index) -> pd.DataFrame:
    """The metadata of these samples, in their order."""
    way_out = "Add them to it, or remove them with `qiime feature-table filter-samples`."
    return metadata.iloc[locate(sample_ids, metadata.index, "sample", "the metadata", way_out)]


def _find(typed: str, choices: Iterable[str], missing: str) -> str:
    choices = list(choices)
    if typed in choices:
        return typed
    folded = typed.strip().casefold()
    matches = [choice for choice in choices if choice.casefold() == folded]
    if len(matches) == 1:
        return matches[0]
    by_fold = {choice.casefold(): choice for choice in choices}
    nearest = matches or [by_fold[c] for c in difflib.get_close_matches(folded, by_fold, 1, 0.5)]
    hint = f" Did you mean {name_some(nearest)}?" if nearest else ""
    raise InputError(f"{missing} '{typed}'.{hint} It has {name_some(choices, 30) or 'none'}.")


def find_column(metadata: pd.DataFrame, name: str) -> pd.Series:
    """The column of this name, in any letter case that only one column matches."""
    return metadata[_find(name, metadata.columns, "The metadata has no column")]


def find_level(column: pd.Series, level: str) -> str:
    """The level of a column of labels that the user means by `level`."""
    levels = column.cat.categories
    typed = _label(level.strip())
    if typed not in levels:  # `01` for a column that QIIME 2 read as the numbers 1, 2, ...
        same_number = levels[pd.to_numeric(levels, errors="coerce") == _as_number(typed)]
        typed = same_number[0] if len(same_number) == 1 else typed
    return _find(typed, levels, f"Column '{column.name}' has no level")


def _as_number(text: str) -> float:
    return float(pd.to_numeric(text, errors="coerce"))


def _label(value: object) -> str:
    """A value as text, such that 1 and 1.0, or two encodings of an accent, are one level."""
    text = unicodedata.normalize("NFC", str(value))
    whole, point, decimals = text.partition(".")
    return whole if point and decimals == "0" and whole.lstrip("-").isdigit() else text


def _likeness(level: str) -> str:
    return unicodedata.normalize("NFKC", level).casefold().rstrip(".")


def as_labels(column: pd.Series) -> pd.Series:
    """A categorical column with sorted levels, whatever type QIIME 2 gave it. Keeps empty cells."""
    text = column.astype(object).map(_label, na_action="ignore")
    levels = pd.Series(sorted(text.dropna().unique()), dtype=object)
    clashing = levels[levels.map(_likeness).duplicated(keep=False)]
    if len(clashing):
        raise InputError(
            f"Column '{column.name}' has levels that differ only in case, width or a final dot: "
            f"{name_some(clashing)}. Spell them alike if they are "
            "one level, or rename one if they are not."
        )
    if pd.api.types.is_numeric_dtype(column):
        levels = pd.Series(sorted(levels, key=float), dtype=object)
    return text.astype(pd.CategoricalDtype(levels))


def is_labels(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _holds_codes(column: pd.Series) -> bool:
    """Whether numbers stand for groups: 1, 2, 3, ... (or from 0), with no gap and few values."""
    values = np.unique(column.dropna())
    return bool(
        0 < len(values) <= min(MOST_CODES, column.count() // 3)
        and values[0] in (0, 1)
        and (np.diff(values) == 1).all()
    )


def as_variable(column: pd.Series, allow_codes: bool = True) -> pd.Series:
    """A column that may hold either: numbers stay numbers, unless they are codes for groups."""
    if pd.api.types.is_numeric_dtype(column) and not (allow_codes and _holds_codes(column)):
        if len(bad := column.index[np.isinf(column)]):
            raise InputError(f"Column '{column.name}' is infinite for {name_some(bad)}.")
        return column.astype(float)
    labels = as_labels(column)
    levels = labels.cat.categories
    numbers = pd.Series(pd.to_numeric(levels.str.replace(",", "."), errors="coerce"), dtype=float)
    numbers = numbers[np.isfinite(numbers)]
    words = levels[~np.isfinite(pd.to_numeric(levels, errors="coerce").astype(float))]
    measured = len(levels) > 12 or (len(levels) > 3 and (numbers % 1 != 0).any())
    if len(words) and measured and len(numbers) >= 0.75 * len(levels):
        raise InputError(
            f"Column '{column.name}' looks numeric, but was read as {len(levels)} categories "
            f"because of {name_some(words)}. Write decimals with a point, and leave unknown "
            "values empty. If these are labels, start them with a letter."
        )
    return labels


def require_complete(column: pd.Series) -> pd.Series:
    if len(empty := column.index[column.isna()]):
        raise InputError(
            f"Column '{column.name}' is empty for {counted(len(empty), 'sample')}: "
            f"{name_some(empty)}. Fill it in, or remove them with "
            "`qiime feature-table filter-samples`."
        )
    return column


def diagnostic_column(
    metadata: pd.DataFrame, name: str, read: Callable[[pd.Series], pd.Series] = as_variable
) -> pd.Series:
    """A column that the user named for a report. It may have empty cells, but must vary."""
    column = read(find_column(metadata, name))
    if column.nunique() < 2:
        raise InputError(
            f"Column '{column.name}' has {'one value only' if column.count() else 'no value'} "
            "among these samples, so there is nothing to compare. Name another column."
        )
    return column


def usable_columns(
    metadata: pd.DataFrame, named: Sequence[pd.Series] = ()
) -> tuple[pd.DataFrame, list[Finding]]:
    """The columns that a diagnostic can relate to the data, and notes on how each was used.

    Those that the user `named` are always among them.
    """
    usable, left_out = {}, {}
    for name in metadata.columns:
        try:
            column = as_variable(metadata[name])
        except InputError as error:
            left_out[name] = note("column-unreadable", column=name, reason=str(error))
            continue
        if column.nunique() < 2 or column.count() < 3:
            left_out[name] = note("column-constant", column=name)
        elif is_labels(column) and column.nunique() > 0.75 * column.count():
            left_out[name] = note("column-of-ids", column=name)
        else:
            usable[name] = column
    usable |= {column.name: column for column in named}
    partial = [
        note("column-partial", column=name, known=column.count(), samples=len(column))
        for name, column in usable.items()
        if column.hasnans
    ]
    notes = partial + [reason for name, reason in left_out.items() if name not in usable]
    return pd.DataFrame(usable, index=metadata.index), notes


def prune(part: pd.Series | pd.DataFrame) -> pd.Series | pd.DataFrame:
    """Drop the levels that no sample has."""
    if isinstance(part, pd.DataFrame):
        return pd.DataFrame({name: prune(part[name]) for name in part.columns}, part.index)
    return part.cat.remove_unused_categories() if is_labels(part) else part


def as_phenotype(column: pd.Series) -> pd.Series:
    """Two values are two classes, however they are written."""
    return as_labels(column) if column.nunique() <= 2 else as_variable(column)


def as_outcome(column: pd.Series) -> pd.Series:
    """As `as_phenotype`, but a score such as 0, 1, 2 stays a number."""
    return as_labels(column) if column.nunique() <= 2 else as_variable(column, allow_codes=False)


def control_mask(phenotype: pd.Series, control: str | None) -> np.ndarray:
    """Which samples are at the level that the user named as `control`."""
    labels = as_labels(phenotype)
    if control is None:
        raise InputError(
            f"Name the level of '{labels.name}' that marks the controls, with `control`. "
            f"It has {name_some(labels.cat.categories, 12)}."
        )
    return (labels == find_level(labels, control)).to_numpy()
