"""From QIIME 2's views to the core's arguments."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Any, Literal

import pandas as pd
from qiime2 import Metadata

from ..artifacts.biom_io import StoredTable
from ..artifacts.tables import read_table
from ..core.methods.step import Step
from ..core.runtime.errors import InputError
from ..core.runtime.parallel import using_threads
from ..core.study.design_checks import require_several_batches
from ..core.study.odd_samples import odd_samples, refuse_odd_samples
from ..core.study.roles import FOR_MODELS, Demands, Roles
from ..core.study.size import Need, Size, require_room
from ..core.study.split import Split
from ..core.study.study import Study
from ..core.study.table import Scale, Table

# What to do about a few odd samples: set them aside and report them, refuse them, or not look.
OddSamples = Literal["report", "refuse", "ignore"]


def read_study(
    table: StoredTable, arguments: Mapping[str, Any], demands: Demands = FOR_MODELS
) -> Study:
    """The study that an action's arguments, its `locals()`, describe."""
    metadata: Metadata | None = arguments.get("metadata")
    roles = Roles.among(arguments)
    if metadata is None and roles != Roles():
        raise InputError("Columns were named, so give the `metadata` that holds them.")
    frame = pd.DataFrame(index=table.sample_ids) if metadata is None else metadata.to_dataframe()
    expected: StoredTable | None = arguments.get("expected")
    known = None if expected is None else expected.sample_ids
    return Study.read(frame, table.samples, roles, demands, known=known)


def read_batches(table: StoredTable, arguments: Mapping[str, Any], demands: Demands) -> Study:
    """As `read_study`, for an action that compares batches."""
    study = read_study(table, arguments, demands)
    require_several_batches(study.design.need("batch"))
    return study


def passed_on(arguments: Mapping[str, Any], *others: str) -> dict[str, Any]:
    """A pipeline's roles, and these others of its arguments, to give to its pieces."""
    names = ("table", "metadata", "random_seed", "threads", *others)
    roles = (field.name for field in fields(Roles))
    return {name: arguments[name] for name in (*names, *roles) if name in arguments}


def admit(
    table: StoredTable,
    job: str,
    need: Need,
    study: Study | None = None,
    beside: Sequence[StoredTable | None] = (),
) -> None:
    """Refuse a job that cannot fit. `need` leaves out the table, and those read `beside` it."""
    others = sum(
        other.size.held * (1 if other.sample_ids.equals(table.sample_ids) else 2)
        for other in beside
        if other
    )
    share = others / max(table.size.held, 1)  # A filter would shrink them all alike.
    share += study is not None and len(study.rows) < len(table.sample_ids)  # For a `Split`.
    size = table.size if study is None else table.size.under(study.design)
    require_room(size, lambda size: need(size) + share * size.held, job)


@contextmanager
def opened(
    table: StoredTable,
    job: str,
    need: Need,
    threads: int,
    study: Study | None = None,
    beside: Sequence[StoredTable | None] = (),
    odd: OddSamples = "report",
) -> Iterator[Split]:
    """Read a table, if the whole job fits, and work on it with these threads."""
    with using_threads(threads):
        admit(table, job, need, study, beside)
        yield _split(read_table(table), study or read_study(table, {}), odd)


def _split(whole: Table, study: Study, odd: OddSamples) -> Split:
    split = Split.of(whole, study)
    if odd == "ignore" or not (found := odd_samples(split.table, study.design)):
        return split
    rest = study.without(*found)
    if odd == "refuse" or rest.design.need("batch").nunique() < 2:
        refuse_odd_samples(found[1], study.design.source)
    return Split.of(whole, rest)


def opened_for(step: Step, table: StoredTable, threads: int, study: Study | None = None) -> Any:
    """`opened`, for a job that is one step. A result on a log scale is stored densely."""
    dense = Scale.UNCONSTRAINED in (step.gives, table.size.scale)

    def need(size: Size) -> float:
        return step.memory(size) + dense * size.dense

    return opened(table, step.name, need, threads, study, odd="refuse")


def apply_step(step: Step, table: StoredTable, threads: int, study: Study | None = None) -> Table:
    """Fit a step to the samples that take part, and give the whole table that it makes."""
    with opened_for(step, table, threads, study) as split:
        return split.rejoined(step.fit_transform(split.table, split.design))
