"""The boxes of a relative log expression plot, and their scores (Gandolfo and Speed 2018)."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from ..methods.controls import common_features
from ..runtime.findings import Finding
from ..study.scan import usable_columns
from ..study.study import Study
from ..study.table import Table, locate
from .replicates import natural_logs, ncc_rle, omega_rle, relative_log_expression


@dataclass(frozen=True, eq=False)
class RleSurvey:
    boxes: dict[str, pd.DataFrame]  # By panel title.
    n_features: int
    columns: pd.DataFrame
    column_notes: list[Finding]
    groups: pd.Series | None
    sources: list[str]  # The columns that the user named as unwanted.
    omegas: pd.Series  # For each panel.
    ncc: pd.DataFrame  # Columns, and all sources together, x panels.


def survey_rle(
    tables: Mapping[str, Table],
    study: Study,
    centre: bool,
    least_prevalence: float,
) -> RleSurvey:
    """On the features that are common in the first table."""
    first = next(iter(tables.values()))
    common, boxes = first.feature_ids[common_features(first, least_prevalence)], {}
    for title, table in tables.items():
        part = table.take_features(locate(common, table.feature_ids, "feature", "the second table"))
        boxes[title] = relative_log_expression(natural_logs(part, centre), first.sample_ids)

    groups, sources = study.design.replicates, study.named["confounders"]
    columns, notes = usable_columns(study, first.depths)
    sets, names = {name: [name] for name in columns}, [column.name for column in sources]
    if len(names) > 1:
        sets[" + ".join(names)] = names
    titles = [title.lower() or "value" for title in boxes]
    ncc = [
        [ncc_rle(box, columns[together]) for box in boxes.values()] for together in sets.values()
    ]
    omegas = pd.Series([omega_rle(box, groups) for box in boxes.values()], titles)
    return RleSurvey(
        boxes,
        len(common),
        columns,
        notes,
        groups,
        names,
        omegas,
        pd.DataFrame(ncc, list(sets), titles),
    )
