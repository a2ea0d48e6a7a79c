"""Metadata columns and their levels, found as users type them."""

import difflib
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..runtime.errors import InputError, name_some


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
    labels = {value: _label(value) for value in column.dropna().unique()}
    text = column.astype(object).map(labels).astype(object)
    levels = pd.Series(sorted(set(labels.values())), dtype=object)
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


def prune(part: pd.Series | pd.DataFrame) -> pd.Series | pd.DataFrame:
    """Drop the levels that no sample has."""
    if isinstance(part, pd.DataFrame):
        return pd.DataFrame({name: prune(part[name]) for name in part.columns}, part.index)
    return part.cat.remove_unused_categories() if is_labels(part) else part


def control_mask(phenotype: pd.Series, control: str | None) -> np.ndarray:
    """Which samples are at the level that the user named as `control`."""
    labels = as_labels(phenotype)
    if control is None:
        raise InputError(
            f"Name the level of '{labels.name}' that marks the controls, with `control`. "
            f"It has {name_some(labels.cat.categories, 12)}."
        )
    return (labels == find_level(labels, control)).to_numpy()


def with_own_labels(labels: pd.Series, own: pd.Series | None = None) -> pd.Series:
    """Each empty cell gets a label of its own: its value in `own`, or else its sample's ID."""
    if not labels.hasnans:
        return labels
    # The tab keeps these apart from real labels, since QIIME 2 strips it from every cell.
    names = "\t" + (labels.index.to_series() if own is None else own).astype(str)
    return labels.astype(object).fillna(names).astype("category")
