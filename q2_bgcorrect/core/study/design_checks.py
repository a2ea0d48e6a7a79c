"""What a design allows: refusals that follow from the metadata alone."""

import numpy as np
import pandas as pd

from ..runtime.commands import Source, remove_samples, rows_with
from ..runtime.errors import InputError, counted, name_some
from .columns import is_labels
from .encoding import RANK_TOLERANCE, groups_and_terms, independent_columns, model_matrix


def require_several_batches(batch: pd.Series) -> None:
    if batch.nunique() < 2:
        raise InputError(
            f"Column '{batch.name}' has only one batch, '{batch.iloc[0]}', so there is no batch "
            "effect to estimate. Name a column with two or more batches."
        )


def require_two_values(column: pd.Series) -> pd.Series:
    if column.nunique() < 2:
        raise InputError(
            f"Column '{column.name}' has {'one value only' if column.count() else 'no value'} "
            "among these samples, so there is nothing to compare. Name another column."
        )
    return column


def require_no_lone_samples(
    batch: pd.Series, source: Source, way_out: str = "merge small batches"
) -> None:
    sizes = batch.value_counts(sort=False)
    if len(lone := sizes.index[sizes == 1]):
        raise InputError(
            f"In column '{batch.name}', {counted(len(lone), 'batch', 'batches')} of a single "
            f"sample cannot be corrected: {name_some(lone)} (sample "
            f"{name_some(batch.index[batch.isin(lone)], 3)}). Either {way_out}, or "
            f"{remove_samples(source, rows_with(batch.name, lone))}."
        )


def require_variation(
    confounders: pd.DataFrame, source: Source, lone_sample_advice: str | None
) -> None:
    """Refuse constant columns and, if there is advice to give on them, levels of one sample."""
    for name, column in confounders.items():
        if is_labels(column):
            require_several_batches(column)
            if lone_sample_advice:
                require_no_lone_samples(column, source, lone_sample_advice)
        elif np.ptp(column.to_numpy()) <= RANK_TOLERANCE * column.abs().max():
            raise InputError(
                f"Column '{name}' is {column.iloc[0]:g} for every sample, so it has no effect to "
                "remove. Leave it out of `confounders`."
            )


def require_separable(unwanted: pd.DataFrame, protect: pd.DataFrame | None) -> None:
    """Refuse protected columns that the unwanted ones determine, in whole or in one contrast."""
    if protect is None:
        return
    groups, removed = groups_and_terms([c for _, c in unwanted.items()], len(unwanted))

    def confounded(names: list[str]) -> bool:
        both = np.hstack([removed, model_matrix(protect[names], len(protect))])
        return not independent_columns(both, groups).all()

    everything = list(protect.columns)
    if not confounded(everything):
        return
    names = next(([name] for name in everything if confounded([name])), everything)
    raise InputError(
        f"Protected {name_some(names)} cannot be told apart from {name_some(unwanted.columns)}: "
        "no correction can remove one and keep the other. Leave it out of `protect`, or keep "
        "only batches that hold several of its values.\n\n"
        f"{cross_table(unwanted, protect[names])}"
    )


def cross_table(rows: pd.DataFrame, columns: pd.DataFrame) -> str:
    def joined(variables: pd.DataFrame) -> pd.Series:
        first, *others = (column.astype(str) for _, column in variables.items())
        return (first.str.cat(others, " / ") if others else first).rename(" / ".join(variables))

    return pd.crosstab(joined(rows), joined(columns)).to_string(max_rows=12, max_cols=8)


def require_replicates(replicates: pd.Series) -> None:
    if replicates.value_counts().max() < 2:
        raise InputError(
            f"Every group in column '{replicates.name}' has a single sample, so there are no "
            "replicates to learn from. Name a column in which samples of the same material, "
            "such as one donor's, share a value."
        )


def require_classes(labels: pd.Series) -> pd.Series:
    """Refuse a column of labels that is really a measurement or an ID."""
    if labels.nunique() > max(labels.count() // 2, 2):
        raise InputError(
            f"Column '{labels.name}' has {labels.nunique()} different values in "
            f"{labels.count()} samples, so it does not form groups. Name a categorical column."
        )
    return labels
