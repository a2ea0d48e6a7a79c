"""The report of rle."""

import pandas as pd

from ..core.evaluate.rle import RleSurvey
from .page import Report, Tone, column_data
from .study import add_reading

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


def rle_report(survey: RleSurvey) -> Report:
    boxes, columns, groups = survey.boxes, survey.columns, survey.groups
    named, omegas, ncc = (
        [*([] if groups is None else [groups.name]), *survey.sources],
        survey.omegas,
        survey.ncc,
    )
    # With replicates, any column that goes with their biology would win, so only named ones count.
    suspects = ncc.loc[survey.sources] if named else ncc
    report = Report("Relative log expression", *_finding(omegas, suspects, groups))

    # Start on columns that can be read: the named ones, or else the one that the boxes follow most.
    few = [name for name, column in columns.items() if column.nunique() <= MOST_LEVELS_AT_FIRST]
    first = [name for name in named if name in few] or ncc.iloc[:, 0][few].nsmallest(1).index
    positions = [list(columns).index(name) for name in first] or [0]
    data = {
        "ids": list(columns.index),
        "columns": column_data(columns),
        "order": positions[0],
        "colour": positions[min(1, len(positions) - 1)],
        "panels": [{"title": title, "boxes": box.to_numpy().T} for title, box in boxes.items()],
    }
    report.widget(
        "rle",
        "rle",
        data,
        f"Each sample's natural-log ratios to the medians of {survey.n_features:,} common "
        "features: the median and quartiles and, where there is room, whiskers from 5% to 95%.",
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
    add_reading(report, survey.column_notes)
    return report
