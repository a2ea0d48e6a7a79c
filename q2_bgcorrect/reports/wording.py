"""Sentences and phrases that several reports use."""

from collections.abc import Mapping, Sequence

import pandas as pd

from ..core.study.columns import usable_columns
from ..core.study.subsample import MOST_SAMPLES


def p_value(p: float) -> str:
    return "p < 1e-15" if p < 1e-15 else f"p = {p:.2g}"


def column_notes(metadata: pd.DataFrame, left_out: Mapping[str, str]) -> list[str]:
    """Which columns have empty cells, and which `usable_columns` left out."""
    partial = [
        f"'{name}' has a value for {count:,} of {len(metadata):,} samples; only those count for it."
        for name, count in metadata.count().items()
        if count < len(metadata)
    ]
    return partial + [f"'{name}' is left out. {reason}" for name, reason in left_out.items()]


def colouring_columns(
    samples: pd.DataFrame, named: Sequence[pd.Series] = ()
) -> tuple[pd.DataFrame, list[str]]:
    """The columns to offer in a menu, with those that the user named, and notes on them."""
    columns, left_out = usable_columns(samples)
    for column in named:
        columns[column.name] = column
        left_out.pop(column.name, None)
    return columns, column_notes(columns, left_out)


def subsample_note(measured: int, total: int) -> str:
    if measured >= total:
        return f"Measured on all {total:,} samples."
    why = "" if measured > 0.9 * MOST_SAMPLES else ", to count each subject once in its batch"
    return f"Measured on a seeded subsample of {measured:,} of the {total:,} samples{why}."
