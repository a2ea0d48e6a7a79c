"""Sentences and phrases that several reports use."""

from collections.abc import Mapping

import pandas as pd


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
