"""The report of rle."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ..core.evaluate.replicates import ncc_rle, omega_rle
from ..core.study.association import with_depth
from .page import Report, Tone, column_data
from .wording import colouring_columns

NOTABLE_CHANGE = 0.1
MOST_LEVELS_AT_FIRST = 40


def _finding(omegas: pd.Series, ncc: pd.DataFrame, groups: pd.Series | None) -> tuple[str, Tone]:
    among = "Samples" if groups is None else f"Replicates of one '{groups.name}'"
    others = ncc.dropna()
    closest = ""
    if len(others):
        last = others.iloc[:, -1]
        closest = f" The boxes follow '{last.idxmin()}' most closely (NCC_RLE {last.min():.2f})."
    if omegas.isna().any():
        return "Omega_RLE is undefined, since the boxes of a table do not vary.", "neutral"
    if len(omegas) == 1:
        return f"{among} agree with an Omega_RLE of {omegas.iloc[0]:.2f}.{closest}", "neutral"
    before, after = omegas
    figures = f"Omega_RLE goes from {before:.2f} to {after:.2f}."
    if abs(after - before) < NOTABLE_CHANGE:
        return f"{among} agree about as well as before: {figures}{closest}", "neutral"
    if after > before:
        return f"{among} agree better in the second table: {figures}{closest}", "good"
    return f"{among} agree less well in the second table: {figures}{closest}", "warning"


def rle_report(
    boxes: Mapping[str, pd.DataFrame],
    samples: pd.DataFrame,
    depths: np.ndarray | None,
    groups: pd.Series | None,
    sources: Sequence[pd.Series],
    n_features: int,
) -> Report:
    named = [*([] if groups is None else [groups]), *sources]
    columns, notes = colouring_columns(samples, named)
    columns = with_depth(columns, depths)
    sets = {name: [name] for name in columns}
    if len(sources) > 1:
        sets[" + ".join(c.name for c in sources)] = [c.name for c in sources]
    titles = [title.lower() or "value" for title in boxes]
    ncc = pd.DataFrame(
        [[ncc_rle(box, columns[names]) for box in boxes.values()] for names in sets.values()],
        list(sets),
        titles,
    )
    omegas = pd.Series([omega_rle(box, groups) for box in boxes.values()], titles)
    # With replicates, any column that goes with their biology would win, so only named ones count.
    suspects = ncc.loc[[c.name for c in sources]] if named else ncc
    report = Report("Relative log expression", *_finding(omegas, suspects, groups))

    # Start on columns that can be read: the named ones, or else the one that the boxes follow most.
    few = [name for name, column in columns.items() if column.nunique() <= MOST_LEVELS_AT_FIRST]
    first = [c.name for c in named if c.name in few] or ncc.iloc[:, 0][few].nsmallest(1).index
    positions = [list(columns).index(name) for name in first] or [0]
    data = {
        "ids": list(samples.index),
        "columns": column_data(columns),
        "order": positions[0],
        "colour": positions[min(1, len(positions) - 1)],
        "panels": [{"title": title, "boxes": box.to_numpy().T} for title, box in boxes.items()],
    }
    report.widget(
        "rle",
        "rle",
        data,
        f"Each sample's natural-log ratios to the medians of {n_features:,} common features: the "
        "median and quartiles and, where there is room, whiskers from 5% to 95%.",
    )
    report.heading("Scores")
    scores = pd.concat([omegas.to_frame("Omega_RLE").T, ncc.rename("NCC_RLE: {}".format)])
    report.table(
        scores.rename_axis("measure"),
        "Omega_RLE is minus the log of the variance of the boxes' medians and heights within "
        "replicate groups. NCC_RLE is 1 less their canonical correlation with a column. Higher "
        "is better, except for a column that holds biology.",
    )
    report.download("scores.tsv", scores.rename_axis("measure"), "This table.")
    for (title, box), suffix in zip(boxes.items(), ("", "-after"), strict=False):
        report.download(
            f"rle{suffix}.tsv",
            box.rename_axis("sample-id"),
            f"The boxes {title.lower()}".strip() + ".",
        )
    report.notes(notes)
    return report
