"""Look through every metadata column, whether or not the user gave it a role."""

import numpy as np
import pandas as pd

from ..numerics.linear import group_residuals
from ..runtime.errors import InputError
from ..runtime.findings import Finding, note, warning
from .columns import is_labels
from .confounding import INSEPARABLE
from .encoding import codes
from .reading import AmbiguousColumn, Columns
from .study import Study

DEPTH_COLUMN = "sequencing-depth"
LEVELS_OF_AN_ID = 0.75  # As a share of the samples.


def _readings(columns: Columns, name: str) -> dict[str, pd.Series]:
    """By title. Whole numbers that may be either are read both ways."""
    try:
        return {name: columns.variable(name)}
    except AmbiguousColumn:
        return {
            f"{name} (as labels)": columns.labels(name),
            f"{name} (as numbers)": columns.numbers(name),
        }


def usable_columns(
    study: Study, depths: np.ndarray | None = None
) -> tuple[pd.DataFrame, list[Finding]]:
    """The columns that a diagnostic can relate to the data, and how each was read.

    Those with a role are always among them. So is log10 of the `depths`, if they vary.
    """
    named, usable, findings = study.named_columns, {}, study.findings()
    for name in study.columns.cells:
        if name in named:
            usable[name] = named[name]
            continue
        try:
            readings = _readings(study.columns, name)
        except InputError as error:
            findings.append(note("column-unreadable", column=name, reason=str(error)))
            continue
        if len(readings) > 1:
            findings.append(note("column-both-ways", column=name))
        for title, column in readings.items():
            if column.nunique() < 2 or column.count() < 3:
                findings.append(note("column-constant", column=title))
            elif is_labels(column) and column.nunique() > LEVELS_OF_AN_ID * column.count():
                findings.append(note("column-of-ids", column=title))
            else:
                usable[title] = column
                findings.append(study.columns.describe(column))
    if depths is not None and np.ptp(depths) > 1e-9 * depths.max():
        title = DEPTH_COLUMN if DEPTH_COLUMN not in usable else f"{DEPTH_COLUMN} (from the table)"
        usable[title] = np.log10(depths)
    return pd.DataFrame(usable, study.columns.cells.index), findings


def _share_within(column: pd.Series, groups: pd.Series) -> float:
    """A column's variance within groups over its whole variance, or NaN if too few repeat."""
    known = column.notna().to_numpy()
    column, group_of = column[known], pd.factorize(codes(groups)[known])[0]
    size, sizes = len(column), np.bincount(group_of)
    if size < 1.5 * len(sizes) or column.nunique() < 2:
        return np.nan
    if is_labels(column):  # The sums of squares of its levels' indicators.
        cells = pd.DataFrame({"group": group_of, "level": codes(column)}).value_counts()
        within = size - (cells**2 / sizes[cells.index.get_level_values("group")]).sum()
        whole = size - (column.value_counts() ** 2).sum() / size
    else:
        within = np.square(group_residuals(column.to_numpy()[:, None], group_of)).sum()
        whole = column.var() * (size - 1)
    return within / (size - len(sizes)) / (whole / (size - 1))


def determined_columns(study: Study) -> list[Finding]:
    """The other columns that the batch or a confounder determines, and whose effects go with it."""
    design = study.design
    followers: dict[str, list[str]] = {}
    factors = [column for column in design.technical if is_labels(column)]
    roles = {column.name for column in (*design.technical, *design.biological)}
    for name in study.columns.cells.columns.difference(roles, sort=False):
        try:
            readings = _readings(study.columns, name).values()
        except InputError:
            continue
        for factor in factors:
            if any(_share_within(c.where(factor.notna()), factor) < INSEPARABLE for c in readings):
                followers.setdefault(factor.name, []).append(name)
                break
    return [
        warning("columns-determined", factor=factor.name, columns=followers[factor.name])
        for factor in factors
        if factor.name in followers
    ]
