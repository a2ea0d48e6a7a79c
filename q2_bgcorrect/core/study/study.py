"""The study as it was run. Every action reads its metadata here."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..runtime.commands import Source, remove_samples, rows_with
from ..runtime.errors import InputError, counted, name_some
from ..runtime.findings import Finding, note
from .columns import as_labels, find_column, find_level, is_labels, with_own_labels
from .design import Design
from .design_checks import require_two_values
from .encoding import codes
from .matching import Samples, align
from .reading import NO_VALUE_IN_SHORT, Columns, without_missing_words
from .roles import FOR_MODELS, Demands, Roles

BLANK, STANDARD, ODD = "blank", "standard", "odd"


@dataclass(frozen=True, eq=False)
class Study:
    """The samples that take part, by their roles, and those that are set aside."""

    samples: Samples  # All of them.
    roles: Roles
    demands: Demands
    everyone: Columns
    aside: pd.Series  # For each sample that is set aside: BLANK, STANDARD or ODD.
    rows: np.ndarray  # Positions of the samples that take part.
    columns: Columns  # Of those samples, as is all that follows.
    named: dict[str, list[pd.Series]]  # By role, with their empty cells.
    design: Design
    remarks: list[Finding]  # Such as on the samples that are set aside.

    @classmethod
    def read(
        cls,
        metadata: pd.DataFrame,
        samples: Samples,
        roles: Roles,
        demands: Demands = FOR_MODELS,
        among: np.ndarray | None = None,
        known: pd.Index | None = None,
    ) -> "Study":
        """`among` is a mask of the samples that may take part. Standards whose compositions are
        `known` do, even if they are declared."""
        everyone = _declared_columns(align(metadata, samples), roles)
        aside, remarks = _declared_samples(metadata, everyone.cells.index, roles)
        if known is not None:
            aside = aside[~(aside.index.isin(known) & (aside == STANDARD))]
            demands = replace(demands, excused=tuple(known))
        taking_part = ~samples.ids.isin(aside.index) & (True if among is None else among)
        if demands.only_labelled and roles.phenotype is not None:
            phenotype = without_missing_words(find_column(everyone.cells, roles.phenotype))
            taking_part &= require_two_values(phenotype).notna().to_numpy()
        return cls._of(samples, roles, demands, everyone, aside, taking_part, remarks)

    @classmethod
    def _of(
        cls,
        samples: Samples,
        roles: Roles,
        demands: Demands,
        everyone: Columns,
        aside: pd.Series,
        taking_part: np.ndarray,
        remarks: list[Finding],
    ) -> "Study":
        if len(aside) and not taking_part.any():
            raise InputError("Every sample is a blank or a standard, so none is left to work on.")
        columns = replace(everyone, cells=everyone.cells[taking_part])
        named = _read_roles(columns, roles, demands, samples.source)
        design, rows = _design(named, samples.source), np.flatnonzero(taking_part)
        return cls(samples, roles, demands, everyone, aside, rows, columns, named, design, remarks)

    def without(self, odd: pd.Index, why: Finding) -> "Study":
        """The same study, with these samples set aside too."""
        aside = pd.concat([self.aside, pd.Series(ODD, odd)])
        rest = self.samples.ids.isin(self.sample_ids.difference(odd))
        given = self.samples, self.roles, self.demands, self.everyone
        return self._of(*given, aside, rest, [*self.remarks, why])

    @property
    def sample_ids(self) -> pd.Index:
        """Of the samples that take part."""
        return self.samples.ids[self.rows]

    @property
    def n_unlabelled(self) -> int:
        """How many samples take no part, though they are not set aside."""
        return len(self.samples.ids) - len(self.rows) - len(self.aside)

    @property
    def named_columns(self) -> dict[str, pd.Series]:
        return {c.name: c for columns in self.named.values() for c in columns}

    def findings(self) -> list[Finding]:
        """How each named column was read, and which samples were set aside."""
        readings = [
            self.columns.describe(column, role)
            for role, columns in self.named.items()
            for column in columns
        ]
        return readings + self.remarks

    def further_labels(self, name: str) -> pd.Series:
        """A column with no role of its own, which may have no empty cell."""
        return _complete(self.columns, self.columns.labels(name), self.samples.source)

    def materials(self, ids: pd.Index) -> pd.Series:
        """What some declared samples are: their type, with any name in `replicates`."""
        names = as_labels(find_column(self.everyone.cells, self.roles.sample_type or "")[ids])
        if self.roles.replicates is None:
            return names
        own = self.everyone.labels(self.roles.replicates)[ids].astype(object)
        return as_labels((names.astype(object) + ": " + own).fillna(names.astype(object)))

    def technical_design(self, ids: pd.Index) -> Design | None:
        """The batches and confounders of other samples, if the design has all of their values."""
        columns, others = [], replace(self.everyone, cells=self.everyone.cells.loc[ids])
        for known in self.design.technical:
            column = (others.labels if is_labels(known) else others.numbers)(known.name)
            if column.hasnans or (is_labels(known) and not column.isin(known).all()):
                return None
            columns.append(column)
        confounders = None
        if self.design.confounders is not None:
            confounders = pd.concat(columns, axis=1)[self.design.confounders.columns]
        return Design(columns[0], confounders=confounders)

    def require_taking_part(self, role: str, level: str | None, parameter: str) -> None:
        """Refuse, as a method's reference, a level that only samples which are set aside have."""
        if level is None or self.aside.empty:
            return
        (column,) = self.named[role]
        level = find_level(as_labels(self.everyone.cells[column.name]), level)
        if not (column == level).any():
            raise InputError(
                f"`{parameter}` is '{level}', which holds only blanks, standards or other samples "
                "that are unlike the rest. Name a level of ordinary samples, such as "
                f"{name_some(column.dropna().unique(), 3)}."
            )


def _declared_columns(cells: pd.DataFrame, roles: Roles) -> Columns:
    labels, numbers = (
        frozenset(find_column(cells, name).name for name in names)
        for names in (roles.as_labels, roles.as_numbers)
    )
    if both := sorted(labels & numbers):
        raise InputError(f"{name_some(both)} is in both `as_labels` and `as_numbers`. Choose one.")
    batch = None if roles.batch is None else find_column(cells, roles.batch).name
    return Columns(cells, labels, numbers, batch)


def _declared_samples(
    metadata: pd.DataFrame, sample_ids: pd.Index, roles: Roles
) -> tuple[pd.Series, list[Finding]]:
    """A level may be one whose samples the table no longer has."""
    kinds = pd.Series(None, sample_ids, object)
    findings: list[Finding] = []
    if (roles.sample_type is None) == bool(roles.blanks or roles.standards):
        raise InputError(
            "`sample_type` names a column, and `blanks` or `standards` the levels of it that mark "
            "such samples. Give them together."
        )
    if roles.sample_type is None:
        return kinds.dropna(), findings
    column = as_labels(find_column(metadata, roles.sample_type))
    for kind, typed in ((BLANK, roles.blanks), (STANDARD, roles.standards)):
        levels = sorted({find_level(column, level) for level in typed})
        marked = column.loc[sample_ids].isin(levels)
        if kinds[marked].notna().any():
            raise InputError("A level is in both `blanks` and `standards`. Choose one.")
        kinds[marked] = kind
        if levels:
            figures = {"column": column.name, "levels": levels, "samples": int(marked.sum())}
            findings.append(note("samples-declared", role=kind, **figures))
    return kinds.dropna(), findings


def _read_roles(
    columns: Columns, roles: Roles, demands: Demands, source: Source
) -> dict[str, list[pd.Series]]:
    readers = {
        "batch": columns.labels,
        "confounders": columns.variable,
        "phenotype": columns.labels if demands.classes else columns.variable,
        "protect": columns.variable,
        "replicates": columns.labels,
        "subject": columns.labels,
    }
    named = {}
    for role, read in readers.items():
        typed = getattr(roles, role)
        names = [typed] if isinstance(typed, str) else typed or ()
        named[role] = list({column.name: column for column in map(read, names)}.values())
        for column in named[role]:
            if role in demands.may_be_empty:
                require_two_values(column)
            elif role not in ("replicates", "subject"):
                excused = column.index.isin(demands.excused if role == "protect" else [])
                _complete(columns, column[~excused], source)
    return named


def _complete(columns: Columns, column: pd.Series, source: Source) -> pd.Series:
    if len(empty := column.index[column.isna()]):
        words = columns.missing_words(column).unique()
        marked = f", counting {name_some(words, 3)} as empty" if len(words) else ""
        marked += " (rename it if it is a real level)" * any(w in NO_VALUE_IN_SHORT for w in words)
        raise InputError(
            f"Column '{column.name}' is empty for {counted(len(empty), 'sample')}: "
            f"{name_some(empty)}{marked}. Fill it in, declare any blanks or standards with "
            f"`sample_type`, or {remove_samples(source, rows_with(column.name, words, True))}."
        )
    return column


def _design(named: dict[str, list[pd.Series]], source: Source) -> Design:
    def one(role: str) -> pd.Series | None:
        return next(iter(named[role]), None)

    def several(role: str) -> pd.DataFrame | None:
        return pd.concat(named[role], axis=1) if named[role] else None

    replicates, subject = one("replicates"), one("subject")
    if replicates is not None:
        replicates = with_own_labels(replicates)
    if subject is not None:
        subject = (
            with_own_labels(subject)
            if replicates is None
            else _subject_of_each(subject, replicates)
        )
    return Design(
        batch=one("batch"),
        replicates=replicates,
        phenotype=one("phenotype"),
        protect=several("protect"),
        confounders=several("confounders"),
        subject=subject,
        source=source,
    )


def _subject_of_each(subject: pd.Series, replicates: pd.Series) -> pd.Series:
    """Samples of one material share a subject, whether or not each of them names it."""
    by_material = subject.astype(object).groupby(codes(replicates))
    if len(torn := replicates[by_material.transform("nunique") > 1].unique()):
        raise InputError(
            f"Samples that share a value of '{replicates.name}' must be of the same material, but "
            f"{name_some(torn, 3)} each hold several values of '{subject.name}'. Give each "
            "material a name of its own, or check that `replicates` and `subject` are not swapped."
        )
    return with_own_labels(by_material.transform("first").astype("category"), replicates)
